//! `/v3/clusters`.

use serde_json::{Value, json};

use super::cluster::{Ace, Registered};
use super::http::{Call, Reply};
use super::kubeconfig;
use super::state::State;
use super::tokens::Token;

pub(super) fn list(state: &State, call: &Call, caller: &Token) -> Reply {
    let visible: Vec<_> =
        state.clusters.values().filter(|c| c.cluster.admits(&caller.user)).collect();
    let limit = call.query("limit").and_then(|limit| limit.parse::<usize>().ok());
    let limit = limit.filter(|&n| n > 0).map_or(state.page_size, |n| n.min(state.page_size));
    let marker = call.query("marker").unwrap_or_default();
    let mut rest = visible.iter().filter(|entry| entry.cluster.id >= marker);
    let data: Vec<_> = rest.by_ref().take(limit).map(|entry| render(state, entry)).collect();
    let mut pagination = json!({"limit": limit, "total": visible.len()});
    if let Some(next) = rest.next() {
        let url = format!("{}/v3/clusters?limit={limit}&marker={}", state.url, next.cluster.id);
        pagination["next"] = url.into();
        pagination["partial"] = true.into();
    }
    let body = json!({
        "type": "collection", "resourceType": "cluster", "pagination": pagination, "data": data,
    });
    Reply::json(200, &body)
}

pub(super) fn one(state: &mut State, call: &Call, caller: &Token, id: &str) -> Reply {
    let Some(entry) = state.clusters.get(id) else { return Reply::missing_object("clusters", id) };
    if !entry.cluster.admits(&caller.user) {
        return Reply::api_error(403, "Forbidden", &forbidden(id, &caller.user.id));
    }
    match call.method() {
        "GET" => Reply::json(200, &render(state, entry)),
        "POST" if call.is_action("generateKubeconfig") => {
            let config = kubeconfig::generate(state, &caller.user, id);
            Reply::json(200, &json!({"type": "generateKubeconfigOutput", "config": config}))
        }
        _ => Reply::api_error(405, "MethodNotAllow", "Method not supported"),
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
    let mut ace = json!({"enabled": endpoint.is_some()});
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
