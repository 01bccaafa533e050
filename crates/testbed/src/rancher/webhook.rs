//! The rules of Rancher's admission webhook for the session settings.

use jiff::SignedDuration;
use serde_json::Value;

use super::http::Reply;
use super::settings::{
    DELETE_INACTIVE_AFTER, DISABLE_INACTIVE_AFTER, SESSION_IDLE_TTL, SESSION_TTL,
};
use super::state::State;

/// The refusal of `body`, an update or a merge patch of the setting `name`, if there is one.
pub(super) fn review_setting(state: &State, name: &str, body: &[u8]) -> Option<Reply> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let minutes: i64 = body["value"].as_str()?.parse().ok()?;
    let exceeds = |limit: &&str| {
        let limit = state.setting(limit).parse().unwrap_or(SignedDuration::ZERO);
        limit.is_positive() && minutes > limit.as_mins()
    };
    let reason = match name {
        SESSION_IDLE_TTL if minutes < 1 => "negative value or less than 1 minute".to_owned(),
        SESSION_IDLE_TTL if minutes > state.setting(SESSION_TTL).parse().ok()? => {
            format!("can't be greater than {SESSION_TTL}")
        }
        SESSION_TTL => {
            let limit =
                [DISABLE_INACTIVE_AFTER, DELETE_INACTIVE_AFTER].into_iter().find(exceeds)?;
            format!("can't be greater than {limit}")
        }
        _ => return None,
    };
    let message = format!(
        "admission webhook \"rancher.cattle.io.settings.management.cattle.io\" denied the request: \
         value: Forbidden: {reason}"
    );
    Some(Reply::kubernetes_error(400, "BadRequest", &message))
}
