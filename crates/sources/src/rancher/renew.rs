//! Replacing a login's token with one that it creates.
//!
//! That renews a rolling login or a rotating API key. It also replaces the token of Rancher's login
//! call, which has no description, so that an administrator can find every login.

use std::time::Duration;

use async_trait::async_trait;
use kubecred_protocol::{Login, NewRevocation, Result, RevocationReason, RollingLimits, Timestamp};

use super::login_token::LoginTokenRequest;
use super::stored_login::StoredRancherLogin;
use crate::{Feature, Policy, RenewLogin, TaskContext, to_json};

/// The new token's lifetime if the server does not limit the login. The token must still expire.
const TTL_WITHOUT_LIMIT: Duration = Duration::from_hours(30 * 24);

pub struct RancherRenewer;

#[async_trait]
impl RenewLogin for RancherRenewer {
    async fn renew(&self, context: &TaskContext) -> Result<Login> {
        let (mut stored, client) = StoredRancherLogin::load(context)?;
        let mut login = context.login()?.clone();
        let feature = if stored.rotation_ttl.is_some() {
            Feature::KeyRotation
        } else {
            Feature::RollingLogin
        };
        let refusal = Policy::load()?.check(feature, "renewing this login").err();
        // The policy makes a rolling login stop rolling. Any other login may still replace its
        // first token, because that does not make it last longer.
        if let Some(refusal) = &refusal
            && login.renewal.take().is_some()
        {
            login.expires_at = Timestamp::earliest(login.expires_at, context.login_ends_at);
            login.note = Some(refusal.message.clone());
            return Ok(login);
        }
        let now = Timestamp::now();
        let end = Timestamp::earliest(context.login_ends_at, replacement_expiry(&login, now));
        let time_left = end.map(|end| end.since(now));
        let request = LoginTokenRequest {
            first_token_id: &stored.first_token_id,
            job: context.caller.as_ref().and_then(|caller| caller.job.as_deref()),
            chain_id: &context.chain_id,
            ttl: stored.rotation_ttl.or(time_left).unwrap_or(TTL_WITHOUT_LIMIT),
        };
        let on_lost = |description| {
            let reason = RevocationReason::RepliesLost(vec![description]);
            let lost = NewRevocation { login: login.clone(), reason, tokens: Vec::new() };
            context.revocations.add(lost);
        };
        let token = request.send(&client, on_lost).await?;
        // `auth-token-max-ttl-minutes` may be shorter than the first token's life. The login then
        // rolls until it would have ended.
        let is_shortened = token.record.ttl.is_some_and(|granted| {
            time_left.is_none_or(|asked| granted.as_secs() < asked.as_secs())
        });
        if is_shortened && refusal.is_none() {
            login.renewal.get_or_insert(RollingLimits { until: end, ..RollingLimits::default() });
        }
        stored.bearer = Some(token.bearer);
        stored.created_by_kubecred = true;
        // The old `Login` still has `undeleted_token_id`, so revoking it deletes that token.
        stored.undeleted_token_id = None;
        Ok(Login {
            source_data: to_json(&stored),
            id: token.record.id,
            issued_at: token.issued_at,
            expires_at: token.expires_at,
            replacement: None,
            ..login
        })
    }
}

/// When the replacement of a first token must expire: with that token. `None` if the login's token
/// is no first token, or if only the login's end limits the replacement.
fn replacement_expiry(login: &Login, now: Timestamp) -> Option<Timestamp> {
    login.replacement?;
    // Late in the first token's life, what is left would give a rolling login no time to renew.
    let is_late =
        |expiry: Timestamp| now.since(login.issued_at) > expiry.since(login.issued_at) / 4;
    login.expires_at.filter(|expiry| login.renewal.is_none() || !is_late(*expiry))
}
