//! `/v3/tokens`.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Number, Value, json};

use super::http::{Call, Reply, collection};
use super::state::State;
use super::tokens::{NewToken, Token};
use super::{Generation, Switch};

/// How long after creation the controller has filled in `expiresAt`.
const CONTROLLER_LAG: SignedDuration = SignedDuration::from_secs(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Creation {
    ttl: Option<Number>,
    description: Option<String>,
    cluster_id: Option<String>,
}

pub(super) fn route(state: &mut State, call: &Call, caller: &Token, path: &[&str]) -> Reply {
    if state.is_on(Switch::NoV3Tokens) {
        return Reply::api_error(404, "NotFound", "failed to find schema tokens");
    }
    // This API looks the bearer up again, and so knows no OIDC access token.
    let is_access_token = !call.bearer().is_some_and(|bearer| caller.matches(&bearer));
    if is_access_token || (caller.ext && !state.since(Generation::V2_15)) {
        return Reply::api_error(401, "Unauthorized", "failed to retrieve auth token");
    }
    if state.is_on(Switch::ApiServerDown) {
        let cause = "dial tcp 10.43.0.1:443: connect: connection refused";
        return match path {
            [] => Reply::api_error(500, "ServerError", cause),
            _ => Reply::api_error(404, "NotFound", cause),
        };
    }
    match (call.method(), path) {
        ("POST", []) if call.is_action("logout") || call.is_action("logoutAll") => {
            log_out(state, caller)
        }
        ("POST", []) => create(state, call, caller),
        ("GET", []) => {
            let own = state.tokens.values().filter(|t| !t.ext && t.user.id == caller.user.id);
            let data: Vec<_> = own.map(|token| render_for(state, token, caller)).collect();
            Reply::json(200, &collection(&state.url, "token", data))
        }
        (method @ ("GET" | "DELETE"), [name]) => one(state, method, caller, name),
        _ => Reply::api_error(404, "NotFound", ""),
    }
}

/// Rancher looks for the caller among v3 tokens only, and takes a miss for success.
pub(super) fn log_out(state: &mut State, caller: &Token) -> Reply {
    if state.is_on(Switch::ApiServerDown) {
        return Reply::api_error(500, "ServerError", "failed to delete token");
    }
    if !caller.ext {
        state.delete_token(&caller.name);
    }
    Reply::empty(200)
}

/// A token without its secret, as it reads at the time `now`.
pub(super) fn render(state: &State, token: &Token, now: Timestamp) -> Value {
    let own = format!("{}/v3/tokens/{}", state.url, token.name);
    let (user, provider) = (&token.user, token.user.provider.id());
    let has_expiry = token.is_kind("kubeconfig") || now >= token.issued + CONTROLLER_LAG;
    let mut labels = json!({"authn.management.cattle.io/token-userId": user.id});
    if let Some(kind) = &token.kind {
        labels["authn.management.cattle.io/kind"] = kind.as_str().into();
    }
    if !token.is_kind("kubeconfig") && !state.since(Generation::V2_15) {
        labels["cattle.io/creator"] = "norman".into();
    }
    let creation = if state.since(Generation::V2_15) { "" } else { "creationTimestamp:<nil> " };
    let principal = format!(
        "map[displayName:{} loginName:{} me:true metadata:map[{creation}name:{}] \
         principalType:user provider:{provider}]",
        user.display_name,
        user.name,
        user.principal_id(),
    );
    let mut rendered = json!({
        "id": token.name,
        "name": token.name,
        "uuid": token.uuid(),
        "type": "token",
        "baseType": "token",
        "links": {"self": own, "update": own, "remove": own},
        "labels": labels,
        "userId": user.id,
        "userPrincipal": principal,
        "authProvider": provider,
        "creatorId": null,
        "clusterId": token.cluster,
        "description": token.description,
        "ttl": token.ttl_ms,
        "created": token.created(),
        "createdTS": token.created().as_millisecond(),
        "expiresAt": if has_expiry { token.expires_text() } else { String::new() },
        "expired": token.is_expired(now),
        "enabled": token.revoked.is_none(),
        "current": false,
        "isDerived": !token.is_kind("session"),
    });
    token.add_ownership(&mut rendered);
    if let Some(used) = token.last_used.filter(|_| state.since(Generation::V2_12)) {
        rendered["lastUsedAt"] = json!(used);
        rendered["lastUsedAtTS"] = used.as_millisecond().into();
    }
    rendered
}

fn render_for(state: &State, token: &Token, caller: &Token) -> Value {
    let mut rendered = render(state, token, state.now());
    rendered["current"] = is_current_session(token, caller).into();
    rendered
}

fn is_current_session(token: &Token, caller: &Token) -> bool {
    token.name == caller.name && token.is_kind("session")
}

fn create(state: &mut State, call: &Call, caller: &Token) -> Reply {
    let creation: Creation = match serde_json::from_slice(&call.body) {
        Ok(creation) => creation,
        Err(error) => return Reply::api_error(422, "InvalidFormat", &error.to_string()),
    };
    let ttl = creation.ttl.unwrap_or_else(|| 0.into());
    let Some(ttl) = ttl.as_i64() else {
        let message = format!(
            "json: cannot unmarshal number {ttl} into Go struct field Token.ttl of type int64"
        );
        return Reply::api_error(422, "InvalidFormat", &message);
    };
    let new = NewToken {
        cluster: creation.cluster_id,
        description: creation.description.unwrap_or_default(),
        ttl_ms: state.clamp_ttl(ttl),
        ..NewToken::default()
    };
    let token = state.issue(&caller.user, new);
    let mut body = render(state, &token, token.issued);
    body["token"] = token.bearer().into();
    // This reply never judges the token, even one that was born expired.
    body["expired"] = false.into();
    Reply::json(201, &body)
}

fn one(state: &mut State, method: &str, caller: &Token, name: &str) -> Reply {
    let Some(token) = state.tokens.get(name).filter(|token| !token.ext) else {
        return Reply::missing_object("tokens", name);
    };
    if token.user.id != caller.user.id {
        return Reply::api_error(404, "NotFound", &format!("{name} not found"));
    }
    if method == "GET" {
        return Reply::json(200, &render_for(state, token, caller));
    }
    if is_current_session(token, caller) {
        let message = "Cannot delete token for current session. Use logout instead";
        return Reply::api_error(400, "ServerError", message);
    }
    state.delete_token(name);
    Reply::empty(204)
}
