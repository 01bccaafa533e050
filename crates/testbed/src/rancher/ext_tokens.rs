//! `/apis/ext.cattle.io/v1/tokens`, which follows Kubernetes conventions.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::crds::EXT_GROUP;
use super::http::{Call, Reply};
use super::settings::{MAX_TTL, clamp};
use super::state::State;
use super::tokens::{NewToken, Token, whole_seconds};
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
        ("PATCH", [name]) => patch(state, call, caller, name),
        _ => Reply::kubernetes_error(405, "MethodNotAllowed", "method not allowed"),
    }
}

fn create(state: &mut State, call: &Call, caller: &Token) -> Reply {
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
        if !state.admits(&registered.cluster, &caller.user) {
            let user = &caller.user.id;
            return forbidden(&format!("user {user} is not allowed to access cluster {id}"));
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
    body["status"].as_object_mut().expect("a status is an object").remove("hash");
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
    let mut own = state
        .tokens
        .values()
        .filter(|token| is_visible(state, token, caller) && token.name > after);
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
    let Some(token) = find(state, caller, name) else { return not_found(name) };
    let body = render(state, token, caller);
    if method == "DELETE" {
        state.delete_token(name);
    }
    Reply::json(200, &body)
}

fn patch(state: &mut State, call: &Call, caller: &Token, name: &str) -> Reply {
    let Some(mut token) = find(state, caller, name).cloned() else { return not_found(name) };
    let patch: Value = match serde_json::from_slice(&call.body) {
        Ok(patch) => patch,
        Err(error) => return bad_request(&error.to_string()),
    };
    if let Some(ttl) = patch["spec"]["ttl"].as_i64() {
        if token.ttl_ms != 0 && !(1..=token.ttl_ms).contains(&ttl) {
            return bad_request("forbidden to extend time-to-live");
        }
        token.ttl_ms = ttl.max(0);
    }
    match patch["spec"]["enabled"].as_bool() {
        Some(true) => token.revoked = None,
        Some(false) => token.revoked = Some(state.now()),
        None => {}
    }
    state.tokens.insert(name.to_owned(), token);
    record_update(state, name);
    Reply::json(200, &render(state, &state.tokens[name], caller))
}

/// Every update of an ext token clamps its ttl to today's maximum, counted from its creation.
pub(super) fn record_update(state: &mut State, name: &str) {
    let (now, maximum) = (state.now(), state.ttl_setting(MAX_TTL));
    if let Some(token) = state.tokens.get_mut(name).filter(|token| token.ext) {
        token.ttl_ms = clamp(token.ttl_ms, maximum);
        token.updated = Some(whole_seconds(now));
    }
}

/// Adds the same clamp to a patch of `stored`, an ext token that a lab holds.
pub(super) fn clamp_in_patch(state: &State, stored: &Value, patch: &mut Value) {
    let ttl = stored["spec"]["ttl"].as_i64().unwrap_or(0).max(0);
    let clamped = clamp(ttl, state.ttl_setting(MAX_TTL));
    if clamped != ttl {
        let created = stored["metadata"]["creationTimestamp"].as_str().unwrap_or_default();
        let created: Timestamp = created.parse().expect("the lab sets the creation time");
        let expires = created + SignedDuration::from_millis(clamped);
        patch["spec"]["ttl"] = clamped.into();
        patch["status"]["expiresAt"] = json!(expires);
        patch["status"]["expired"] = (expires <= state.now()).into();
    }
}

fn find<'a>(state: &'a State, caller: &Token, name: &str) -> Option<&'a Token> {
    state.tokens.get(name).filter(|token| is_visible(state, token, caller))
}

fn is_visible(state: &State, token: &Token, caller: &Token) -> bool {
    token.ext && (token.user.id == caller.user.id || state.is_administrator(&caller.user))
}

fn bad_request(message: &str) -> Reply {
    Reply::kubernetes_error(400, "BadRequest", message)
}

pub(super) fn forbidden(reason: &str) -> Reply {
    let message = format!("tokens.ext.cattle.io is forbidden: {reason}");
    Reply::resource_error(403, "Forbidden", &message, json!({"group": EXT_GROUP, "kind": "tokens"}))
}

pub(super) fn not_found(name: &str) -> Reply {
    let message = format!("tokens.ext.cattle.io \"{name}\" not found");
    let details = json!({"name": name, "group": EXT_GROUP, "kind": "tokens"});
    Reply::resource_error(404, "NotFound", &message, details)
}

fn render(state: &State, token: &Token, caller: &Token) -> Value {
    let mut rendered = render_object(state, token);
    rendered["status"]["current"] = (token.name == caller.name).into();
    rendered["metadata"]["resourceVersion"] = json!("1");
    if token.updated.is_none() {
        rendered["metadata"]["generateName"] = json!("token-");
    }
    rendered
}

/// A token without what depends on the caller.
pub(super) fn render_object(state: &State, token: &Token) -> Value {
    let mut labels = json!(token.labels);
    labels["cattle.io/user-id"] = token.user.id.as_str().into();
    let kind = token.kind.as_deref().unwrap_or_default();
    labels["authn.management.cattle.io/kind"] = kind.into();
    let mut principal = token.user.principal();
    principal["name"] = token.user.principal_id().into();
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
            "userPrincipal": principal,
            "kind": kind,
            "ttl": if token.ttl_ms == 0 { -1 } else { token.ttl_ms },
            "enabled": token.revoked.is_none(),
        },
        "status": {
            "expired": token.is_expired(state.now()),
            "expiresAt": token.expires_text(),
            "hash": token.hash.as_ref().map(hex::encode),
            "lastUpdateTime": token.updated.unwrap_or(token.created()),
        },
    });
    token.add_ownership(&mut rendered["metadata"]);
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
