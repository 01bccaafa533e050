//! The clusters that Rancher manages, and `/v3/clusters`.

use serde_json::{Value, json};

use super::cluster_api::Backend;
use super::http::{Call, Reply};
use super::state::State;
use super::tokens::Token;
use super::{User, kubeconfig};
use crate::Lab;

/// How a kubeconfig names an authorized cluster endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ace {
    /// Context `NAME-fqdn`, at `https://localhost:PORT`.
    Fqdn,
    /// Context `NAME-node1`, at `https://127.0.0.1:PORT`.
    Node,
}

/// A cluster that every user may reach. Until it is [backed](Self::backed_by) by a real API
/// server it answers only `/version`, discovery and `selfsubjectreviews`.
#[derive(Clone)]
pub struct Cluster {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) ace: Option<Ace>,
    pub(super) backend: Option<Backend>,
    members: Option<Vec<String>>,
}

impl Cluster {
    pub fn new(id: &str, name: &str) -> Self {
        let (id, name) = (id.to_owned(), name.to_owned());
        Self { id, name, ace: None, backend: None, members: None }
    }

    /// Requests go on to `lab` as the caller's user id.
    pub fn backed_by(self, lab: &Lab) -> Self {
        Self { backend: Some(Backend::new(lab)), ..self }
    }

    pub fn with_ace(self, ace: Ace) -> Self {
        Self { ace: Some(ace), ..self }
    }

    /// Other users do not see the cluster, and get 403 from it.
    pub fn only_for(self, users: &[&User]) -> Self {
        Self { members: Some(users.iter().map(|user| user.id.clone()).collect()), ..self }
    }

    pub(super) fn admits(&self, user: &User) -> bool {
        self.members.as_ref().is_none_or(|members| members.contains(&user.id))
    }
}

pub(super) struct Registered {
    pub cluster: Cluster,
    pub endpoint: Option<Endpoint>,
}

pub(super) struct Endpoint {
    pub kind: Ace,
    pub port: u16,
    pub ca_pem: String,
}

impl Endpoint {
    pub fn url(&self) -> String {
        format!("https://{}", self.host())
    }

    fn host(&self) -> String {
        match self.kind {
            Ace::Fqdn => format!("localhost:{}", self.port),
            Ace::Node => format!("127.0.0.1:{}", self.port),
        }
    }
}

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
