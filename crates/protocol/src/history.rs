//! The record of which program got which token. It holds no secret and no argument list.

use kubecred_os::Peer;
use serde::{Deserialize, Serialize};

use crate::{CLUSTER_ID_DETAIL, CLUSTER_NAME_DETAIL, Label, Lease};

/// A longer text is cut, so that no caller can fill the record with one entry.
const MAX_TEXT_LENGTH: usize = 1024;
/// How the names of kubecred's own programs and links start.
const OWN_NAMES: [&str; 3] = ["kubecred", "kubectl-cred", "rancher"];

/// The key, in a lease's details, of the id of the parent credential that issued the lease.
pub const PARENT_TOKEN_DETAIL: &str = "parent_token";

/// One entry, apart from its time.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub result: Outcome,
    #[serde(flatten)]
    pub label: Label,
    /// The id of the one cluster that the token is for.
    pub cluster: Option<String>,
    pub cluster_name: Option<String>,
    /// The token's name on its server, or a prefix of its SHA-256. `None` if the call was denied.
    pub token: Option<String>,
    /// The token that kubecred used to create `token`, if that was a parent credential.
    pub parent_token: Option<String>,
    /// Whether the token was copied to files or variables, from which any program may have read it.
    pub exported: bool,
    #[serde(flatten)]
    pub program: Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Allowed,
    Denied,
}

/// The program on whose behalf a caller asks. A program chooses all of these texts. The fields are
/// empty if the system does not show the caller.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    #[serde(rename = "program")]
    pub name: Option<String>,
    pub pid: Option<u32>,
    /// The nearest comes first.
    pub parents: Vec<ParentProcess>,
    pub folder: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParentProcess {
    pub name: String,
    pub pid: u32,
}

impl Entry {
    /// `lease` is the one that was served, or that would have been.
    pub fn new(result: Outcome, label: &Label, lease: Option<&Lease>, program: Program) -> Self {
        let detail = |name: &str| lease?.details.get(name).map(|text| cut(text));
        let is_allowed = result == Outcome::Allowed;
        Self {
            result,
            label: Self::label_of(label),
            cluster: detail(CLUSTER_ID_DETAIL),
            cluster_name: detail(CLUSTER_NAME_DETAIL),
            token: if is_allowed { lease.map(|lease| cut(&lease.id)) } else { None },
            parent_token: if is_allowed { detail(PARENT_TOKEN_DETAIL) } else { None },
            exported: false,
            program,
        }
    }

    /// A label as an entry holds it.
    pub fn label_of(Label { source, server, account, scope }: &Label) -> Label {
        Label { source: cut(source), server: cut(server), account: cut(account), scope: cut(scope) }
    }
}

impl Program {
    /// The program that ran kubecred, such as kubectl. This reads each of the peer's ancestors.
    pub fn of(peer: &Peer) -> Self {
        let is_own = |name: &str| OWN_NAMES.iter().any(|own| name.starts_with(own));
        let mut ancestry = peer.ancestry();
        // On Windows, `kubecred-exec` hands over by starting `kubecred` as its child.
        let max_own = if cfg!(windows) { 2 } else { 1 };
        for _ in 0..max_own {
            if ancestry.len() > 1 && is_own(&ancestry[0].1) {
                ancestry.remove(0);
            }
        }
        let mut processes = ancestry.into_iter().map(|(pid, name)| ParentProcess { name, pid });
        let (name, pid) = processes.next().map(|process| (process.name, process.pid)).unzip();
        let folder = peer.folder().map(|folder| cut(&folder.to_string_lossy()));
        Self { name, pid, parents: processes.collect(), folder }
    }

    /// The program's name, then its parents'. A subshell and its shell count as one.
    pub fn names(&self) -> Vec<&str> {
        let parents = self.parents.iter().map(|parent| parent.name.as_str());
        let mut names: Vec<_> = self.name.as_deref().into_iter().chain(parents).collect();
        names.dedup();
        names
    }
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_LENGTH)].to_owned()
}
