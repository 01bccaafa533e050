//! Reading a cluster's signing keys, and finding the tokens that they signed.

use std::collections::BTreeSet;

use kubecred_api::kubernetes::{
    BoundToken, KubeClient, LegacySecret, MIN_TOKEN_TTL, NamespacedName, TokenSpec,
};
use kubecred_console::runtime::block_on;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Details, Error, Label, LoginState, Result, Timestamp};
use kubecred_sources::service_account::{
    ClusterFlags, EARLIER_SIGNING_KEY, KubeconfigCache, NAME, SIGNING_KEY, UserCredential,
};
use kubecred_sources::{ParseContext, Sources};

use super::history::KeyHistory;
use super::rotation::Rotation;
use crate::api::{list_legacy_secrets, require_namespace};
use crate::services::Services;

#[derive(clap::Args)]
pub struct SnapshotFlags {
    /// The account for which to make a throwaway token, which shows the signing key [default: one
    /// that you may make tokens for]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<NamespacedName>,
    /// List only this namespace's Secrets
    #[arg(short, long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster_flags: ClusterFlags,
}

pub struct ClusterKeyState {
    pub client: KubeClient,
    pub rotation: Rotation,
    pub stored_tokens: Vec<StoredToken>,
    /// The legacy Secrets that hold a usable token. `None` if Secrets were not listed.
    pub secrets: Option<Vec<LegacySecret>>,
    /// The names of the legacy Secrets that have no token.
    pub empty_secrets: Vec<String>,
    /// Set if only this namespace's Secrets were listed.
    pub namespace: Option<String>,
}

/// A service account lease or login in kubecred's store.
pub struct StoredToken {
    pub label: Label,
    pub id: String,
    pub details: Details,
    /// `None` for a login.
    pub last_used: Option<Timestamp>,
}

impl ClusterKeyState {
    pub fn empty_secrets_warning(&self) -> Option<String> {
        let names = Some(self.empty_secrets.join(", ")).filter(|names| !names.is_empty())?;
        Some(format!(
            "Legacy Secrets with no token: {names}. Check that kube-controller-manager runs."
        ))
    }
}

impl SnapshotFlags {
    pub fn read_key_state(
        &self,
        services: &dyn Services,
        list_secrets: bool,
        old_key_prefix: Option<String>,
    ) -> Result<ClusterKeyState> {
        let (client, mut stored_tokens) = (self.connect(services)?, stored_tokens(services)?);
        let (server, namespace) = (client.endpoint.address(), self.namespace.clone());
        let (signer, accepted, mut secrets) = block_on(async {
            let listing = async {
                if list_secrets {
                    list_legacy_secrets(&client, namespace.as_deref()).await
                } else {
                    Ok(None)
                }
            };
            let (keys, secrets) = tokio::join!(self.read_keys(&client, &stored_tokens), listing);
            let (signer, accepted) = keys?;
            Ok((signer, accepted, secrets?))
        })?;
        let empty_secrets = secrets.iter().flatten().filter(|secret| secret.token.is_none());
        let empty_secrets = empty_secrets.map(|secret| secret.name.to_string()).collect();
        if let Some(secrets) = &mut secrets {
            secrets.retain(|secret| secret.token.is_some() && !secret.is_invalidated);
        }
        // A cluster may have several addresses, so its tokens are also recognised by their key.
        let mut rotation = Rotation {
            signer,
            accepted,
            history: KeyHistory::load(services, server),
            old_key_prefix,
        };
        stored_tokens.retain(|token| {
            let key = token.details.get(SIGNING_KEY);
            token.label.server == server || rotation.known_keys().any(|known| Some(known) == key)
        });
        let mut signers = BTreeSet::from([rotation.signer.clone()]);
        signers.extend(secrets.iter().flatten().filter_map(|secret| secret.claims.key_id.clone()));
        for name in [SIGNING_KEY, EARLIER_SIGNING_KEY] {
            signers
                .extend(stored_tokens.iter().filter_map(|token| token.details.get(name).cloned()));
        }
        rotation.history.update(services, server, rotation.accepted.as_deref(), signers);
        rotation.require_known_old_key()?;
        Ok(ClusterKeyState { client, rotation, stored_tokens, secrets, empty_secrets, namespace })
    }

    fn connect(&self, services: &dyn Services) -> Result<KubeClient> {
        // Using the `service-account` invocation shares that command's cached credential for a
        // wrapped plugin.
        let (sources, invocation) = (Sources::new(), current_invocation(&[NAME.to_owned()]));
        let context = ParseContext { invocation: &invocation, visited: &[], parser: &sources };
        let user = self.cluster_flags.user(&context, &KubeconfigCache::default())?;
        let credential = match user.credential {
            UserCredential::Static(credential) => credential?,
            UserCredential::Parent(parent) => services.credential(&parent.invocation)?,
        };
        Ok(KubeClient::new(&sources.http, user.cluster, credential).described_as(user.description))
    }

    /// The id of the signing key, and the ids of the accepted keys if they can be read.
    async fn read_keys(
        &self,
        client: &KubeClient,
        stored_tokens: &[StoredToken],
    ) -> Result<(String, Option<Vec<String>>)> {
        if let Some(namespace) = &self.namespace {
            require_namespace(client, namespace).await?;
        }
        let BoundToken { token, claims, .. } = self.throwaway_token(client, stored_tokens).await?;
        let signer = claims.key_id.ok_or_else(|| {
            Error::permanent("this cluster's tokens do not name their signing key")
        })?;
        match client.accepted_key_ids().await? {
            // By default only service accounts may read the key set.
            None => Ok((signer, client.with_token(&token).accepted_key_ids().await?)),
            accepted => Ok((signer, accepted)),
        }
    }

    /// A new token for `--service-account`, or else for the first account that the user may use.
    async fn throwaway_token(
        &self,
        client: &KubeClient,
        stored_tokens: &[StoredToken],
    ) -> Result<BoundToken> {
        let request = async |account: &NamespacedName| -> Result<_> {
            Ok(client
                .request_token(&TokenSpec::for_api_server(account.clone(), MIN_TOKEN_TTL))
                .await?)
        };
        if let Some(account) = &self.service_account {
            return request(account).await;
        }
        let default =
            NamespacedName::new(self.namespace.as_deref().unwrap_or("default"), "default");
        let stored = stored_tokens.iter().filter(|it| it.label.server == client.endpoint.address());
        let stored = stored.filter_map(|token| token.label.account.parse().ok());
        let (mut tried, mut first_error) = (Vec::new(), None);
        for account in client.service_account().into_iter().chain(default).chain(stored) {
            if tried.contains(&account) {
                continue;
            }
            match request(&account).await {
                Err(error) if !error.is_transient() => first_error = first_error.or(Some(error)),
                result => return result,
            }
            tried.push(account);
        }
        let error = first_error.unwrap_or_else(|| Error::permanent("there is no account to try"));
        Err(error.context("cannot see which key signs").hint(
            "only a new token shows that: use a --context and --service-account that can make one",
        ))
    }
}

/// " in namespace NAME", or nothing if all namespaces were listed.
pub fn namespace_suffix(namespace: Option<&str>) -> String {
    namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default()
}

fn stored_tokens(services: &dyn Services) -> Result<Vec<StoredToken>> {
    let status = services.status()?;
    let token = |label, id, details, last_used| StoredToken { label, id, details, last_used };
    let logins = status.logins.into_iter().filter(|login| login.state == LoginState::Active);
    let logins = logins.map(|it| token(it.label, it.id.unwrap_or_default(), it.details, None));
    let leases = status.leases.into_iter();
    let leases = leases.map(|it| token(it.label, it.id, it.details, Some(it.last_used)));
    Ok(logins.chain(leases).filter(|token| token.label.source == NAME).collect())
}

fn parse_namespace(text: &str) -> Result<String, String> {
    let name = NamespacedName::new(text.trim(), "default");
    name.map(|it| it.namespace).ok_or_else(|| "use lower-case letters, digits and `-`".into())
}
