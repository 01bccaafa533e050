//! Issuing leases.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use kubecred_api::rancher::settings::LeaseSettings;
use kubecred_api::rancher::{RancherClient, Token, TokenKind, TokenRecord};
use kubecred_protocol::requests::LoginWarning;
use kubecred_protocol::{
    CLUSTER_ID_DETAIL, CLUSTER_NAME_DETAIL, Credential, Details, Error, Issued, Lease, Result,
    Scope, Timestamp, TokenToRevoke,
};

use super::cluster_name::{find_by_name, has_id_form, removal_advice};
use super::endpoints::{ClusterFacts, EndpointCache, wait_until_accepted};
use super::lease_limit::LeaseLimitCache;
use super::revoke::export_mark;
use super::scope::{LOCAL_CLUSTER, scope_of};
use super::stored_login::{SCOPED_KEY_NOTE, StoredRancherLogin};
use crate::{ASSUMED_EXPIRY_DETAIL, IssueLease, RUN_TOKEN_LIFETIME, TaskContext};

/// How long to wait for authorized endpoints to accept a new token, when there is no old token to
/// serve.
const MIN_ENDPOINT_WAIT: Duration = Duration::from_secs(20);
/// How long to wait for them if the old token can be served meanwhile.
const MAX_ENDPOINT_WAIT: Duration = Duration::from_secs(90);
/// How long a scoped API key is served after Rancher last accepted it.
const SCOPED_KEY_TTL: Duration = Duration::from_mins(1);

const CONVERT_NOTE: &str = "`kubecred kubeconfig convert` gives each cluster its own";
const EXPORT_NOTE: &str = "it belongs to a `kubecred export` or `kubecred ssh`";

pub struct RancherIssuer {
    /// The id or name of the cluster to scope the token to.
    pub cluster: Option<String>,
    /// The Rancher user whose login alone may be used.
    pub user_id: Option<String>,
    pub ttl: Duration,
    /// The export that alone gets these tokens.
    pub export_id: Option<String>,
    pub endpoints: Arc<EndpointCache>,
    pub lease_limits: Arc<LeaseLimitCache>,
}

#[async_trait]
impl IssueLease for RancherIssuer {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        let logged_in = &context.login()?.identity;
        if let Some(required) = self.user_id.as_ref().filter(|id| *id != logged_in) {
            let message =
                format!("this entry is for user {required}, but {logged_in} is logged in");
            return Err(Error::permanent(message).hint(
                "log in as that user, give the entry its own --account, or remove its --user-id",
            ));
        }
        let (stored, client) = StoredRancherLogin::load(context)?;
        let lease = match &stored.only_cluster {
            Some(key_cluster) if self.export_id.is_some() => Err(Error::permanent(format!(
                "the login is an API key for cluster {key_cluster} only, which cannot create \
                 short-lived tokens"
            ))
            .hint("log in with a password, or with a key that has no scope")),
            Some(key_cluster) => self.serve_scoped_key(&client, key_cluster).await,
            None => self.create_lease(&stored, &client, context).await,
        };
        lease.map(Issued::from)
    }

    fn is_safe_to_interrupt(&self) -> bool {
        true
    }
}

/// A token that was created for a lease.
struct NewToken {
    token: Token,
    /// The token's expiry, or the one that was asked for if Rancher set none.
    expires_at: Timestamp,
    scope: Scope,
    /// Set if the token was made for a cluster that Rancher does not show.
    warning: Option<String>,
}

impl RancherIssuer {
    async fn create_lease(
        &self,
        stored: &StoredRancherLogin,
        client: &RancherClient,
        context: &TaskContext,
    ) -> Result<Lease> {
        let (new, facts) = Box::pin(self.create_for_cluster(stored, client, context)).await?;
        let NewToken { token, expires_at, scope, warning } = new;
        let credential = Credential::bearer(token.bearer.secret().clone());
        let mut details = Details::new();
        scope.add_to(&mut details);
        details.extend(warning.map(|text| (LoginWarning::LEASE_DETAIL.into(), text)));
        // An authorized endpoint accepts only a token that names its cluster.
        if let Some(cluster) = token.record.cluster {
            details.insert(CLUSTER_ID_DETAIL.into(), cluster);
            details.extend(facts.name.map(|name| (CLUSTER_NAME_DETAIL.into(), name)));
            let deadline = endpoint_deadline(context.old_lease_until, expires_at);
            let waits = facts.endpoints.iter().map(|endpoint| {
                wait_until_accepted(&context.http, &stored.network, endpoint, &credential, deadline)
            });
            join_all(waits).await;
        }
        Ok(Lease {
            credential,
            id: token.record.id,
            issued_at: token.issued_at,
            expires_at,
            details,
            note: self.note(scope),
        })
    }

    fn note(&self, scope: Scope) -> Option<String> {
        let advice = match (&self.export_id, scope) {
            (Some(_), _) => Some(EXPORT_NOTE),
            (None, Scope::Unscoped) => Some(CONVERT_NOTE),
            (None, _) => None,
        };
        let parts: Vec<_> = scope.weakness().into_iter().chain(advice).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// Creates a token, and returns it with the cluster's facts. To save a round trip, the
    /// token is created while the cluster is looked up, on the assumption that `self.cluster` is an
    /// id. If no cluster has that id, the token is discarded.
    async fn create_for_cluster(
        &self,
        stored: &StoredRancherLogin,
        client: &RancherClient,
        context: &TaskContext,
    ) -> Result<(NewToken, ClusterFacts)> {
        let cluster = self.cluster.as_deref();
        let Some(given) = cluster.filter(|id| *id != LOCAL_CLUSTER) else {
            let new = self.create_within_limits(cluster, stored, client, context).await?;
            return Ok((new, ClusterFacts::default()));
        };
        let create = |id: String| async move {
            tokio::join!(
                self.create_within_limits(Some(&id), stored, client, context),
                self.endpoints.get(client, &id, context)
            )
        };
        let (created, lookup) = create(given.to_owned()).await;
        let named = match lookup {
            Ok(Ok(facts)) => return Ok((created?, facts)),
            Ok(Err(absence)) => find_by_name(client, given, absence).await.transpose(),
            // `given` looks like a name, and no cluster accepts a token that is scoped to a name.
            Err(error) if created.is_ok() && !has_id_form(given) => Some(Err(error)),
            // Failing to find the endpoints only skips the wait. Rancher's proxy needs no wait.
            Err(_) => return Ok((created?, ClusterFacts::default())),
        };
        let Some(named) = named else {
            // Only an administrator learns that a cluster is gone. A cluster that is merely hidden
            // may accept the token at its authorized endpoint.
            let advice = removal_advice(&client.server);
            let warning = Some(format!("Rancher does not show you cluster {given}; {advice}"));
            return Ok((NewToken { warning, ..created? }, ClusterFacts::default()));
        };
        if let Ok(new) = created {
            context.discard(TokenToRevoke::new(new.token.record.id, new.token.expires_at));
        }
        let (created, facts) = create(named?).await;
        Ok((created?, facts.ok().and_then(Result::ok).unwrap_or_default()))
    }

    /// To save a round trip, the token is created while the server's limit is read, and is
    /// discarded if that limit has been lowered.
    async fn create_within_limits(
        &self,
        cluster: Option<&str>,
        stored: &StoredRancherLogin,
        client: &RancherClient,
        context: &TaskContext,
    ) -> Result<NewToken> {
        let mark = self.export_id.as_deref().map(export_mark).unwrap_or_default();
        let origin = format!("{}{mark}", stored.first_token_id);
        let job = context.caller.as_ref().and_then(|caller| caller.job.as_deref());
        let description = TokenKind::KubecredLease.description(&origin, job, &context.chain_id);
        let token_cluster = cluster.filter(|id| *id != LOCAL_CLUSTER);
        let create = |ttl| client.create_v3_token_if_possible(ttl, token_cluster, &description);
        let limits = [
            self.lease_limits.expected(client, stored.lease_limit),
            context.login_ends_at.map(|end| end.since(Timestamp::now())),
            context.is_job_daemon.then_some(RUN_TOKEN_LIFETIME),
        ];
        let expected_ttl = limits.into_iter().flatten().fold(self.ttl, Duration::min);
        let (token, settings) = tokio::join!(
            create(expected_ttl),
            self.lease_limits.current(client, stored.lease_limit, context)
        );
        let mut token = token?;
        let server_limit = settings.as_ref().ok().and_then(|settings| settings.shortest_ttl);
        let ttl = server_limit.map_or(expected_ttl, |limit| limit.min(expected_ttl));
        if settings.is_err() || ttl < expected_ttl {
            context.discard(TokenToRevoke::new(&token.record.id, token.expires_at));
        }
        let settings = settings?;
        if ttl < expected_ttl {
            token = create(ttl).await?;
        }
        Ok(NewToken {
            expires_at: token.expires_at.unwrap_or(token.issued_at + ttl),
            warning: None,
            scope: scope_of(&token.record, cluster, settings),
            token,
        })
    }

    /// The token API refuses a scoped API key, so kubecred cannot create tokens with it or read its
    /// expiry. The key itself is the lease, for a short time after each check that it still works.
    async fn serve_scoped_key(&self, client: &RancherClient, key_cluster: &str) -> Result<Lease> {
        if let Some(other) = self.cluster.as_ref().filter(|id| *id != key_cluster) {
            let message = format!("the API key is for cluster {key_cluster}, not {other}");
            let hint =
                "log in with a key that has no scope, or keep this one under another --account";
            return Err(Error::permanent(message).hint(hint));
        }
        let issued_at = Timestamp::now();
        client.check_cluster_access(key_cluster).await?;
        let key = client.bearer.as_ref().expect("a login's client has a bearer");
        let mut record = TokenRecord::placeholder(key.id(), TokenKind::ApiKey);
        record.cluster = Some(key_cluster.into());
        let mut details = Details::from([(CLUSTER_ID_DETAIL.into(), key_cluster.into())]);
        details.insert(ASSUMED_EXPIRY_DETAIL.into(), "assumed".into());
        // A scoped key may not read the server's settings.
        scope_of(&record, Some(key_cluster), LeaseSettings::default()).add_to(&mut details);
        Ok(Lease {
            credential: Credential::bearer(key.secret().clone()),
            id: key.id().into(),
            issued_at,
            expires_at: issued_at + self.ttl.min(SCOPED_KEY_TTL),
            details,
            note: Some(SCOPED_KEY_NOTE.into()),
        })
    }
}

/// When to stop waiting for authorized endpoints. The wait uses at most half of the new token's
/// life.
fn endpoint_deadline(old_lease_until: Option<Timestamp>, expires_at: Timestamp) -> Timestamp {
    let now = Timestamp::now();
    let old_lease_left = old_lease_until.map_or(Duration::ZERO, |until| until.since(now));
    now + old_lease_left.clamp(MIN_ENDPOINT_WAIT, MAX_ENDPOINT_WAIT).min(expires_at.since(now) / 2)
}
