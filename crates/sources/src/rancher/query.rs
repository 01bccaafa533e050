//! The Rancher operations that the daemon runs for a command, with a stored login. No response
//! contains a secret.

use kubecred_api::http::Trust;
use kubecred_api::rancher::settings::Setting;
use kubecred_api::rancher::{Cluster, Endpoint, Server, TokenRecord, is_token_id};
use kubecred_protocol::{Error, Invocation, Line, ResponseEnvelope, Result, TokenToRevoke};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::flags::{LoginFlags, ProviderFlags, TokenFlags};
use super::login::LoginOptions;
use super::request::{Caches, query_request};
use super::stored_login::StoredRancherLogin;
use crate::{CredentialRequest, TaskContext};

/// An operation, and the login to run it with.
#[derive(Serialize, Deserialize)]
pub struct Query<O> {
    pub server: Server,
    pub account: String,
    /// Supplies the caller's proxy, and a job's secret, which is used instead of the account. If it
    /// is a `token` command, as from a kubeconfig's exec entry, its flags apply too.
    pub invocation: Invocation,
    pub operation: O,
}

pub trait Operation {
    type Response: Serialize + DeserializeOwned;

    fn into_any(self) -> AnyOperation;
}

macro_rules! operations {
    ($($operation:ident => $response:ty;)*) => {
        /// Any operation, as it is sent to the daemon.
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum AnyOperation {
            $($operation($operation),)*
        }

        $(impl Operation for $operation {
            type Response = $response;

            fn into_any(self) -> AnyOperation {
                AnyOperation::$operation(self)
            }
        })*
    };
}

operations! {
    CheckLogin => ();
    GetSettings => Vec<Setting>;
    GetTrust => Trust;
    ListClusters => ClusterList;
    ListEndpoints => Vec<Endpoint>;
    ListTokens => TokenList;
    DeleteTokens => usize;
}

/// Checks that Rancher accepts the login that `kubecred token` would use with these flags. The
/// flags matter because a job's login key includes the CA and the provider.
#[derive(Serialize, Deserialize)]
pub struct CheckLogin(pub LoginFlags, pub ProviderFlags);

#[derive(Serialize, Deserialize)]
pub struct GetSettings;

/// Reads the login's trust settings, with no request to Rancher.
#[derive(Serialize, Deserialize)]
pub struct GetTrust;

#[derive(Serialize, Deserialize)]
pub struct ListClusters;

/// Lists the authorized endpoints of the cluster with this id.
#[derive(Serialize, Deserialize)]
pub struct ListEndpoints(pub String);

#[derive(Serialize, Deserialize)]
pub struct ListTokens;

/// Deletes the tokens with these ids. The response is how many of them existed.
#[derive(Serialize, Deserialize)]
pub struct DeleteTokens(pub Vec<String>);

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterList {
    pub clusters: Vec<Cluster>,
    /// The login's trust settings, which kubeconfig entries for this server should copy.
    pub trust: Trust,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenList {
    pub tokens: Vec<TokenRecord>,
    /// The id of the login's token.
    pub login_id: String,
    /// Identifies the tokens that were created from this login: see [`TokenRecord::belongs_to_chain`].
    pub chain_id: String,
    /// Set if the ext API is down, so that `tokens` has only the v3 tokens.
    #[serde(default)]
    pub ext_error: Option<Error>,
}

impl<O: Operation> Query<O> {
    pub(crate) fn into_any(self) -> Query<AnyOperation> {
        let Self { server, account, invocation, operation } = self;
        Query { server, account, invocation, operation: operation.into_any() }
    }
}

impl Query<AnyOperation> {
    pub(crate) fn login_request(&self, caches: &Caches) -> Result<CredentialRequest> {
        let (flags, provider_flags) = match &self.operation {
            AnyOperation::CheckLogin(CheckLogin(flags, provider)) => {
                (flags.clone(), provider.clone())
            }
            _ => TokenFlags::of(&self.invocation)
                .map(|parsed| (parsed.flags, parsed.provider_flags))
                .unwrap_or_default(),
        };
        let flags = LoginFlags { account: self.account.clone(), ..flags };
        let options = LoginOptions::new(self.server.clone(), flags, provider_flags);
        query_request(options, caches, &self.invocation)
    }

    pub(crate) fn guarded_action(&self) -> Option<&'static str> {
        match self.operation {
            AnyOperation::DeleteTokens(_) => Some("delete tokens"),
            AnyOperation::CheckLogin(_)
            | AnyOperation::GetSettings(_)
            | AnyOperation::GetTrust(_)
            | AnyOperation::ListClusters(_)
            | AnyOperation::ListEndpoints(_)
            | AnyOperation::ListTokens(_) => None,
        }
    }

    pub(crate) async fn run(&self, context: &TaskContext) -> Result<Line> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        let login = context.login()?;
        let asks_rancher = !matches!(self.operation, AnyOperation::GetTrust(_));
        if asks_rancher && let Some(cluster) = stored.only_cluster {
            let hint =
                format!("log in to {} with a password or a key that has no scope", self.server);
            let error =
                Error::permanent(format!("the API key works only inside cluster {cluster}"));
            return Err(error.hint(hint));
        }
        Ok(match &self.operation {
            AnyOperation::CheckLogin(_) => {
                encode::<CheckLogin>(client.kubeconfig_ttl().await.map(drop)?)
            }
            AnyOperation::GetSettings(_) => encode::<GetSettings>(client.settings().await?),
            AnyOperation::GetTrust(_) => encode::<GetTrust>(client.connection.trust),
            AnyOperation::ListClusters(_) => encode::<ListClusters>(ClusterList {
                clusters: client.clusters().await?,
                trust: client.connection.trust,
            }),
            AnyOperation::ListEndpoints(ListEndpoints(cluster)) => {
                let discard = |id: &str| context.discard(TokenToRevoke::new(id, None));
                encode::<ListEndpoints>(client.endpoints(cluster, discard).await?)
            }
            AnyOperation::ListTokens(_) => {
                let (tokens, ext_error) = client.list_tokens(&login.identity).await?;
                encode::<ListTokens>(TokenList {
                    tokens,
                    login_id: login.id.clone(),
                    chain_id: context.chain_id.clone(),
                    ext_error,
                })
            }
            AnyOperation::DeleteTokens(DeleteTokens(ids)) => {
                if !ids.iter().all(|id| is_token_id(id)) {
                    return Err(Error::permanent("that is not a token's name"));
                }
                let deleted = client.delete_tokens(ids.clone()).await;
                deleted.result?;
                encode::<DeleteTokens>(deleted.count)
            }
        })
    }
}

fn encode<O: Operation>(response: O::Response) -> Line {
    ResponseEnvelope::Ok(response).encode()
}
