//! A cluster that the double manages, and its authorized cluster endpoint.

use super::User;
use super::backend::Backend;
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
    pub(super) is_provisioned: bool,
    members: Option<Vec<String>>,
}

impl Cluster {
    pub fn new(id: &str, name: &str) -> Self {
        let (id, name) = (id.to_owned(), name.to_owned());
        Self { id, name, ace: None, backend: None, is_provisioned: true, members: None }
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

    /// The proxy answers 503 for the cluster.
    pub fn unprovisioned(self) -> Self {
        Self { is_provisioned: false, ..self }
    }

    pub(super) fn has_member(&self, user: &User) -> bool {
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

    pub fn host(&self) -> String {
        match self.kind {
            Ace::Fqdn => format!("localhost:{}", self.port),
            Ace::Node => format!("127.0.0.1:{}", self.port),
        }
    }
}
