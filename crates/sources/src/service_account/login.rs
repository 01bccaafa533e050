//! The login of a service account that renews itself. The login is a bound token that requests its
//! own successor, so it keeps working after the account's first token has expired.
//!
//! Where the account may create and delete a Secret, the login's tokens are bound to one, so that
//! a logout can revoke them.

use std::time::Duration;

use async_trait::async_trait;
use kubecred_api::http::retry;
use kubecred_api::kubernetes::{
    BoundObjectReference, BoundToken, ClusterEndpoint, KubeClient, NamespacedName,
    TokenRequestError, TokenSpec,
};
use kubecred_api::oauth::random_string;
use kubecred_protocol::{
    Credential, Error, ErrorKind, Key, Login, Result, Revocation, RevocationAttempt, RollingLimits,
    Secret,
};
use serde::{Deserialize, Serialize};

use super::signing_keys::SigningKeys;
use crate::{
    Feature, Policy, RUN_TOKEN_LIFETIME, RenewLogin, RevokeLogin, TaskContext, to_json, token_id,
};

/// During a key rotation, a login that is not renewed while both keys are accepted is locked out.
const RENEWAL_INTERVAL: Duration = Duration::from_mins(4);
/// The lifetime of a login's token. The login is lost if the daemon is stopped for longer.
const LOGIN_TTL: Duration = Duration::from_hours(7 * 24);
/// An API server also answers 401 when it fails to look an account up. An ended login may be
/// impossible to make again, so a 401 counts only if it is repeated after this delay.
const UNAUTHENTICATED_RETRY_DELAY: Duration = Duration::from_secs(2);

/// A login's `source_data`. Its serialised names never change.
#[derive(Serialize, Deserialize)]
struct StoredAccountLogin {
    cluster: ClusterEndpoint,
    account: NamespacedName,
    token: Secret,
    /// The Secret to which `token` is bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    binding: Option<NamespacedName>,
}

/// Makes, uses and renews these logins.
#[derive(Clone, Default)]
pub struct ServiceAccountLogins {
    pub signing_keys: SigningKeys,
}

impl ServiceAccountLogins {
    /// Makes a login, with a client that has the account's first token.
    pub async fn create(
        &self,
        context: &TaskContext,
        client: &KubeClient,
        account: &NamespacedName,
    ) -> Result<Login> {
        let random_id = Key::builder("binding").part(random_string()).finish().prefix();
        let name = format!("kubecred-login-{random_id}");
        let secret = NamespacedName { namespace: account.namespace.clone(), name };
        let binding = client.create_binding_secret(&secret).await?.then_some(secret);
        let token =
            client.request_token(&login_token_spec(context, account, binding.as_ref())).await;
        if token.is_err()
            && let Some(secret) = &binding
        {
            // Nothing is bound to the Secret, so a failed deletion is harmless.
            let _ = client.delete_secret(secret).await;
        }
        let cluster = client.endpoint.without_impersonation();
        Ok(self.new_login(context, cluster, account, binding, token?))
    }

    /// Requests a token, authenticating with the token of `context.login`.
    pub async fn request_token(
        &self,
        context: &TaskContext,
        spec: &TokenSpec,
    ) -> Result<BoundToken, TokenRequestError> {
        let StoredAccountLogin { cluster, account, token, .. } = stored_login(context)?;
        self.signing_keys.restore(cluster.address(), &context.login()?.details);
        let client = KubeClient::new(&context.http, cluster, Credential::bearer(token))
            .described_as(format!("the account {account}"));
        let is_refusal = |error: &_| matches!(error, TokenRequestError::Unauthenticated(_));
        let attempt = || client.request_token(spec);
        let result = retry(&[UNAUTHENTICATED_RETRY_DELAY], is_refusal, attempt).await;
        if let Err(TokenRequestError::Unauthenticated(_)) = result {
            let cause = "the cluster refuses its token: the account or its signing key is gone";
            return Err(Error::new(ErrorKind::LoginEnded, cause).into());
        }
        result
    }

    fn new_login(
        &self,
        context: &TaskContext,
        cluster: ClusterEndpoint,
        account: &NamespacedName,
        binding: Option<NamespacedName>,
        BoundToken { token, claims, issued_at, expires_at, .. }: BoundToken,
    ) -> Login {
        let mut details = self.signing_keys.record(cluster.address(), &claims);
        details.insert("username".into(), account.to_string());
        let idle_limit = context.is_job_daemon.then_some(RUN_TOKEN_LIFETIME);
        Login {
            id: token_id(token.expose()),
            identity: account.to_string(),
            trust: cluster.connection.trust.canonical().into(),
            source_data: to_json(&StoredAccountLogin {
                cluster,
                account: account.clone(),
                token,
                binding,
            }),
            issued_at,
            expires_at: Some(expires_at),
            renewal: Some(RollingLimits {
                until: None,
                idle_limit,
                interval: Some(RENEWAL_INTERVAL),
            }),
            replacement: None,
            details,
            note: None,
        }
    }
}

#[async_trait]
impl RenewLogin for ServiceAccountLogins {
    async fn renew(&self, context: &TaskContext) -> Result<Login> {
        if let Err(refusal) = Policy::load()?.check(Feature::RollingLogin, "renewing this login") {
            let note = Some(refusal.message);
            return Ok(Login { renewal: None, note, ..context.login()?.clone() });
        }
        let StoredAccountLogin { cluster, account, binding, .. } = stored_login(context)?;
        let spec = login_token_spec(context, &account, binding.as_ref());
        let token = self.request_token(context, &spec).await?;
        Ok(self.new_login(context, cluster, &account, binding, token))
    }
}

#[async_trait]
impl RevokeLogin for ServiceAccountLogins {
    async fn revoke(
        &self,
        context: &TaskContext,
        attempt: &mut RevocationAttempt,
    ) -> Result<Revocation> {
        let StoredAccountLogin { cluster, token, binding, .. } = stored_login(context)?;
        let current = attempt.current_login.as_ref().and_then(|login| {
            serde_json::from_str::<StoredAccountLogin>(login.source_data.expose()).ok()
        });
        // A renewed login's token is bound to the same Secret as the token that it replaced.
        let is_still_needed = current.as_ref().is_some_and(|current| current.binding == binding);
        if is_still_needed {
            return Ok(Revocation::Unsupported);
        }
        let Some(secret) = binding else { return Ok(Revocation::Unsupported) };
        let token = current.map_or(token, |current| current.token);
        let client = KubeClient::new(&context.http, cluster, Credential::bearer(token));
        client.delete_secret(&secret).await?;
        let remainder = "The tokens that clients already have work until they expire.".into();
        Ok(Revocation::Partial { count: 1, remainder })
    }
}

/// The data of `context.login`, with the latest caller's proxy.
fn stored_login(context: &TaskContext) -> Result<StoredAccountLogin> {
    let mut login: StoredAccountLogin = context.source_data()?;
    login.cluster.connection.network = context.network(login.cluster.connection.network);
    Ok(login)
}

fn login_token_spec(
    context: &TaskContext,
    account: &NamespacedName,
    binding: Option<&NamespacedName>,
) -> TokenSpec {
    let ttl = if context.is_job_daemon { RUN_TOKEN_LIFETIME } else { LOGIN_TTL };
    let bound_object = binding.map(|secret| BoundObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Secret".into()),
        name: Some(secret.name.clone()),
        uid: None,
    });
    TokenSpec { bound_object, ..TokenSpec::for_api_server(account.clone(), ttl) }
}
