//! The two ways into a cluster: Rancher's proxy, and the authorized cluster endpoint.

use axum::Router;
use axum::extract::Request;
use serde_json::json;

use super::backend::GROUPS;
use super::http::{Call, Reply};
use super::state::{Shared, State};
use super::tokens::{Token, name_of};
use super::{Cluster, Generation, User, clusters};

/// `/k8s/clusters/<id>/...`
pub(super) async fn proxy(shared: &Shared, call: &Call, id: &str) -> Reply {
    let target = call.target().strip_prefix(&format!("/k8s/clusters/{id}")).unwrap_or("/");
    let (caller, found) = {
        let mut state = shared.lock();
        let Some(caller) = state.authenticate(call) else {
            return refusal(&state, id).with_header("x-api-cattle-auth", "false");
        };
        let found = clusters::find(&state, id, &caller.user).map(|entry| entry.cluster.clone());
        (caller, found)
    };
    let reply = match found {
        Err((status, code, message)) => Reply::proxy_error(status, code, &message),
        Ok(cluster) if !cluster.is_provisioned => {
            Reply::proxy_error(503, "ClusterUnavailable", "cluster not provisioned")
        }
        Ok(cluster) => answer(&cluster, call, target, &caller.user).await,
    };
    reply.with_header("x-api-cattle-auth", "true")
}

/// The authorized endpoint of one cluster.
pub(super) fn endpoint_router(shared: Shared, id: String) -> Router {
    Router::new().fallback(move |request: Request| {
        let (shared, id) = (shared.clone(), id.clone());
        async move {
            let call = Call::read(request).await;
            let admitted = {
                let state = shared.lock();
                let user = copied_token(&state, &call, &id).map(|token| token.user.clone());
                user.zip(state.clusters.get(&id).map(|entry| entry.cluster.clone()))
            };
            match admitted {
                Some((user, cluster)) => answer(&cluster, &call, call.target(), &user).await.0,
                None => unauthorized().0,
            }
        }
    })
}

/// The caller's token, if the cluster's lagging copy of it is good.
fn copied_token<'a>(state: &'a State, call: &Call, cluster_id: &str) -> Option<&'a Token> {
    let bearer = call.bearer()?;
    let name = name_of(&bearer);
    let token = state.tokens.get(name).or_else(|| state.deleted_tokens.get(name))?;
    let copied_up_to = state.now() - state.ace_delay;
    let accepted = token.matches(&bearer)
        && token.cluster.as_deref() == Some(cluster_id)
        && (!token.ext || state.since(Generation::V2_13))
        && token.issued <= copied_up_to
        && token.revoked.is_none_or(|revoked| revoked > copied_up_to)
        && !token.is_expired(state.now())
        && !state.deactivated.contains(&token.user.id);
    accepted.then_some(token)
}

fn refusal(state: &State, id: &str) -> Reply {
    if state.generation == Generation::V2_8 {
        Reply::must_authenticate()
    } else {
        Reply::proxy_error(403, "Forbidden", &clusters::forbidden(id, "system:unauthenticated"))
    }
}

pub(super) fn unauthorized() -> Reply {
    Reply::kubernetes_error(401, "Unauthorized", "Unauthorized")
}

pub(super) async fn answer(cluster: &Cluster, call: &Call, target: &str, user: &User) -> Reply {
    if let Some(backend) = &cluster.backend {
        return backend.forward(call, target, user).await;
    }
    let path = target.split_once('?').map_or(target, |(path, _query)| path);
    match (call.method(), path.trim_end_matches('/')) {
        ("GET", "/version") => {
            Reply::json(200, &json!({"major": "1", "minor": "34", "gitVersion": "v1.34.3"}))
        }
        ("GET", "/api") => Reply::json(200, &json!({"kind": "APIVersions", "versions": ["v1"]})),
        ("GET", "/apis") => {
            Reply::json(200, &json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": []}))
        }
        ("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews") => {
            let review = json!({
                "apiVersion": "authentication.k8s.io/v1",
                "kind": "SelfSubjectReview",
                "metadata": {},
                "status": {"userInfo": {"username": user.id, "groups": GROUPS}},
            });
            Reply::json(201, &review)
        }
        _ => {
            let message = "the server could not find the requested resource";
            Reply::kubernetes_error(404, "NotFound", message)
        }
    }
}
