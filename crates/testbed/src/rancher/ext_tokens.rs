//! `/apis/ext.cattle.io/v1/tokens`, which follows Kubernetes conventions.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{Call, Reply};
use super::state::State;
use super::tokens::{NewToken, Token};
use super::{Generation, Switch};

const API_VERSION: &str = "ext.cattle.io/v1";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Creation {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    ttl: Option<i64>,
    description: Option<String>,
    cluster_name: Option<String>,
    #[serde(rename = "userID")]
    user_id: Option<String>,
}

/// The reply to every request, if the API is absent or down.
pub(super) fn outage(state: &State) -> Option<Reply> {
    if !state.since(Generation::V2_12) || state.is_on(Switch::NoExtTokens) {
        return Some(Reply::no_route());
    }
    state.is_on(Switch::ExtUnavailable).then(|| Reply::text(503, "service unavailable\n"))
}

pub(super) fn route(state: &mut State, call: &Call, caller: &Token, path: &[&str]) -> Reply {
    if let Some(reply) = outage(state) {
        return reply;
    }
    match (call.method(), path) {
        ("POST", []) => create(state, call, caller),
        ("GET", []) => list(state, call, caller),
        (method @ ("GET" | "DELETE"), [name]) => one(state, method, caller, name),
        _ => Reply::kubernetes_error(405, "MethodNotAllowed", "method not allowed"),
    }
}

fn create(state: &mut State, call: &Call, caller: &Token) -> Reply {
    let bad_request = |message: &str| Reply::kubernetes_error(400, "BadRequest", message);
    let Creation { metadata, spec } = match serde_json::from_slice(&call.body) {
        Ok(creation) => creation,
        Err(error) => return bad_request(&error.to_string()),
    };
    if spec.user_id.is_some_and(|id| !id.is_empty() && id != caller.user.id) {
        return bad_request("unable to create token for other user");
    }
    // 2.12 does not know the field, so it drops it and the token is unscoped.
    let cluster = spec.cluster_name.filter(|id| !id.is_empty() && state.since(Generation::V2_13));
    if let Some(id) = &cluster {
        let Some(registered) = state.clusters.get(id) else {
            return bad_request(&format!("cluster {id} not found"));
        };
        if !registered.cluster.admits(&caller.user) {
            let message = format!("user {} is not allowed to access cluster {id}", caller.user.id);
            return Reply::kubernetes_error(403, "Forbidden", &message);
        }
    }
    let new = NewToken {
        ext: true,
        kind: None,
        cluster,
        description: spec.description.unwrap_or_default(),
        ttl_ms: state.clamp_ttl(spec.ttl.unwrap_or(0).max(0)),
        labels: metadata.labels,
    };
    let token = state.issue(&caller.user, new);
    let mut body = render(state, &token, caller);
    body["status"]["value"] = token.secret.as_str().into();
    if state.since(Generation::V2_13) {
        body["status"]["bearerToken"] = token.bearer().into();
    }
    Reply::json(201, &body)
}

fn list(state: &State, call: &Call, caller: &Token) -> Reply {
    let after = call.query("continue").unwrap_or_default();
    let limit = call.query("limit").and_then(|limit| limit.parse::<usize>().ok());
    // Only a client that sets a limit gets pages, and they may be shorter than it asked.
    let limit = limit.filter(|&n| n > 0).map_or(usize::MAX, |n| n.min(state.page_size));
    let mut own = state.tokens.values().filter(|t| is_own(t, caller) && t.name > after);
    let page: Vec<_> = own.by_ref().take(limit).collect();
    let mut metadata = json!({"resourceVersion": "1"});
    if let (Some(last), Some(_more)) = (page.last(), own.next()) {
        metadata["continue"] = last.name.as_str().into();
    }
    let items: Vec<_> = page.iter().map(|token| render(state, token, caller)).collect();
    let body = json!({
        "apiVersion": API_VERSION, "kind": "TokenList", "metadata": metadata, "items": items,
    });
    Reply::json(200, &body)
}

fn one(state: &mut State, method: &str, caller: &Token, name: &str) -> Reply {
    let Some(token) = state.tokens.get(name).filter(|token| is_own(token, caller)) else {
        let message = format!("tokens.ext.cattle.io \"{name}\" not found");
        return Reply::kubernetes_error(404, "NotFound", &message);
    };
    let body = render(state, token, caller);
    if method == "DELETE" {
        state.delete_token(name);
    }
    Reply::json(200, &body)
}

fn is_own(token: &Token, caller: &Token) -> bool {
    token.ext && token.user.id == caller.user.id
}

fn render(state: &State, token: &Token, caller: &Token) -> Value {
    let mut rendered = render_object(state, token);
    rendered["status"]["current"] = (token.name == caller.name).into();
    rendered
}

/// A token without what depends on the caller.
pub(super) fn render_object(state: &State, token: &Token) -> Value {
    let mut labels = json!(token.labels);
    labels["cattle.io/user-id"] = token.user.id.as_str().into();
    let mut rendered = json!({
        "apiVersion": API_VERSION,
        "kind": "Token",
        "metadata": {
            "name": token.name,
            "uid": token.uuid(),
            "creationTimestamp": token.created(),
            "labels": labels,
        },
        "spec": {
            "userID": token.user.id,
            "userPrincipal": {"loginName": token.user.name, "provider": token.user.provider.id()},
            "ttl": if token.ttl_ms == 0 { -1 } else { token.ttl_ms },
            "enabled": token.revoked.is_none(),
        },
        "status": {
            "expired": token.is_expired(state.now()),
            "expiresAt": token.expires_text(),
        },
    });
    if !token.description.is_empty() {
        rendered["spec"]["description"] = json!(token.description);
    }
    if let Some(cluster) = &token.cluster {
        rendered["spec"]["clusterName"] = json!(cluster);
    }
    if let Some(used) = token.last_used {
        rendered["status"]["lastUsedAt"] = json!(used);
    }
    rendered
}
