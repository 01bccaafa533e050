//! Renewing a rolling login or a rotating API key: the current token creates its replacement.

use std::time::Duration;

use async_trait::async_trait;
use kubecred_protocol::{Login, Result, Timestamp};

use super::login_token::{LoginTokenRequest, lost_reply};
use super::stored_login::StoredRancherLogin;
use crate::{Feature, Policy, RenewLogin, TaskContext, to_json};

/// The new token's lifetime if the server does not limit sessions. The token must still expire.
const TTL_WITHOUT_SESSION_LIMIT: Duration = Duration::from_hours(30 * 24);

pub struct RancherRenewer;

#[async_trait]
impl RenewLogin for RancherRenewer {
    async fn renew(&self, context: &TaskContext) -> Result<Login> {
        let (mut stored, client) = StoredRancherLogin::load(context)?;
        let login = context.login()?.clone();
        let feature = if stored.rotation_ttl.is_some() {
            Feature::KeyRotation
        } else {
            Feature::RollingLogin
        };
        if let Err(refusal) = Policy::load()?.check(feature, "renewing this login") {
            let expires_at = Timestamp::earliest(login.expires_at, context.login_ends_at);
            let note = Some(refusal.message);
            return Ok(Login { renewal: None, expires_at, note, ..login });
        }
        let time_left = context.login_ends_at.map(|end| end.since(Timestamp::now()));
        let ttl = stored.rotation_ttl.or(time_left).unwrap_or(TTL_WITHOUT_SESSION_LIMIT);
        let request = LoginTokenRequest {
            first_token_id: &stored.first_token_id,
            chain_id: &context.chain_id,
            ttl,
        };
        let on_lost = |description| context.revocations.add(lost_reply(&login, description));
        let token = request.send(&client, on_lost).await?;
        stored.bearer = Some(token.bearer);
        stored.created_by_kubecred = true;
        // The old `Login` still has `undeleted_token_id`, so revoking it deletes that token.
        stored.undeleted_token_id = None;
        Ok(Login {
            source_data: to_json(&stored),
            id: token.record.id,
            issued_at: token.issued_at,
            expires_at: token.expires_at,
            ..login
        })
    }
}
