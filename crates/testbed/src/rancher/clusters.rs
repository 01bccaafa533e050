//! `/v3/clusters`.

use serde_json::{Value, json};

use super::cluster::{Ace, Registered};
use super::http::{Call, Reply, collection};
use super::state::State;
use super::tokens::Token;
use super::{User, kubeconfig};

pub(super) fn list(state: &State, call: &Call, caller: &Token) -> Reply {
    let visible: Vec<_> = state
        .clusters
        .values()
        .filter(|entry| state.admits(&entry.cluster, &caller.user))
        .collect();
    let limit = call.query("limit").and_then(|limit| limit.parse::<usize>().ok());
    let limit = limit.filter(|&n| n > 0).map_or(state.page_size, |n| n.min(state.page_size));
    let marker = call.query("marker").unwrap_or_default();
    let mut rest = visible.iter().filter(|entry| entry.cluster.id >= marker);
    let data: Vec<_> = rest.by_ref().take(limit).map(|entry| render(state, entry)).collect();
    let link = |entry: &Registered| {
        format!("{}/v3/clusters?limit={limit}&marker={}", state.url, entry.cluster.id)
    };
    let mut body = collection(&state.url, "cluster", data);
    body["actions"]["createFromTemplate"] =
        format!("{}/v3/clusters?action=createFromTemplate", state.url).into();
    body["pagination"] = json!({"limit": limit, "total": visible.len()});
    if let Some(next) = rest.next() {
        let pagination = &mut body["pagination"];
        pagination["first"] = link(visible[0]).into();
        pagination["next"] = link(next).into();
        pagination["last"] = link(visible[(visible.len() - 1) / limit * limit]).into();
        pagination["partial"] = true.into();
    }
    Reply::json(200, &body)
}

pub(super) fn one(state: &mut State, call: &Call, caller: &Token, id: &str) -> Reply {
    let entry = match find(state, id, &caller.user) {
        Ok(entry) => entry,
        Err((status, code, message)) => return Reply::api_error(status, code, &message),
    };
    match call.method() {
        "GET" => Reply::json(200, &render(state, entry)),
        "POST" if call.is_action("generateKubeconfig") => {
            let config = kubeconfig::generate(state, &caller.user, id);
            let output = "generateKubeConfigOutput";
            Reply::json(200, &json!({"type": output, "baseType": output, "config": config}))
        }
        _ => Reply::api_error(405, "MethodNotAllow", "Method not supported"),
    }
}

/// The error is a status, a code and a message. Only an administrator learns that a cluster does
/// not exist.
pub(super) fn find<'a>(
    state: &'a State,
    id: &str,
    user: &User,
) -> Result<&'a Registered, (u16, &'static str, String)> {
    match state.clusters.get(id) {
        Some(entry) if state.admits(&entry.cluster, user) => Ok(entry),
        None if state.is_administrator(user) => {
            Err((404, "NotFound", format!("clusters.management.cattle.io \"{id}\" not found")))
        }
        _ => Err((403, "Forbidden", forbidden(id, &user.id))),
    }
}

pub(super) fn forbidden(cluster_id: &str, user: &str) -> String {
    format!(
        "clusters.management.cattle.io \"{cluster_id}\" is forbidden: User \"{user}\" cannot get \
         resource \"clusters\" in API group \"management.cattle.io\" at the cluster scope"
    )
}

fn render(state: &State, Registered { cluster, endpoint }: &Registered) -> Value {
    let own = format!("{}/v3/clusters/{}", state.url, cluster.id);
    let mut ace =
        json!({"enabled": endpoint.is_some(), "type": "/v3/schemas/localClusterAuthEndpoint"});
    if let Some(endpoint) = endpoint.as_ref().filter(|endpoint| endpoint.kind == Ace::Fqdn) {
        ace["fqdn"] = endpoint.host().into();
        ace["caCerts"] = endpoint.ca_pem.as_str().into();
    }
    json!({
        "id": cluster.id,
        "name": cluster.name,
        "type": "cluster",
        "baseType": "cluster",
        "state": "active",
        "localClusterAuthEndpoint": ace,
        "links": {"self": own},
        "actions": {"generateKubeconfig": format!("{own}?action=generateKubeconfig")},
    })
}
