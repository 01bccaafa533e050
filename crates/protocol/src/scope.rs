//! Whether a lease's token is confined to one cluster.

use crate::Details;

/// The key, in a lease's details, of the id of the cluster that the token names.
pub const CLUSTER_ID_DETAIL: &str = "cluster";
/// The key, in a lease's details, of that cluster's name when the token was made.
pub const CLUSTER_NAME_DETAIL: &str = "cluster_name";
/// The key in a lease's details. It and the values are in the store and in `status -o json`.
const DETAIL: &str = "scope";

/// Whether a token's scope holds, and why not. Its source decides that when it issues the token.
/// Whatever shows a scope, or relies on one, goes by this and not by the cluster that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The token works only in its cluster, and cannot get another token.
    Holds,
    /// No cluster was asked for.
    Unscoped,
    /// The token is for the cluster that its server runs in, and has no scope.
    LocalCluster,
    /// The server does not enforce the scope of this kind of token.
    NotEnforced,
    /// The server enforces the scope, but puts new tokens in the kubeconfigs that it generates.
    KubeconfigTokens,
    /// The server enforces the scope, but its settings could not be read.
    Unknown,
}

impl Scope {
    const ALL: [Self; 6] = [
        Self::Holds,
        Self::Unscoped,
        Self::LocalCluster,
        Self::NotEnforced,
        Self::KubeconfigTokens,
        Self::Unknown,
    ];

    /// The scope in a lease's details. It is `Unknown` if the source did not say.
    pub fn of(details: &Details) -> Self {
        let name = details.get(DETAIL).map(String::as_str);
        Self::ALL.into_iter().find(|scope| Some(scope.name()) == name).unwrap_or(Self::Unknown)
    }

    pub fn add_to(self, details: &mut Details) {
        details.insert(DETAIL.into(), self.name().into());
    }

    /// Whether the token itself is accepted outside one cluster.
    pub fn works_everywhere(self) -> bool {
        matches!(self, Self::Unscoped | Self::LocalCluster | Self::NotEnforced)
    }

    /// Why the scope does not hold, to follow a token's name. `None` if it holds.
    pub fn weakness(self) -> Option<&'static str> {
        Some(match self {
            Self::Holds => return None,
            Self::Unscoped => "it is not limited to a cluster",
            Self::LocalCluster => "it is not limited to a cluster, as no token for `local` can be",
            Self::NotEnforced => {
                "it is not limited to its cluster: this Rancher cannot limit an ext login's tokens"
            }
            Self::KubeconfigTokens => {
                "kubecred does not count on its scope while kubeconfig-generate-token is true"
            }
            Self::Unknown => "kubecred does not count on its scope, as it cannot read the settings",
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Unscoped => "unscoped",
            Self::LocalCluster => "local-cluster",
            Self::NotEnforced => "not-enforced",
            Self::KubeconfigTokens => "kubeconfig-tokens",
            Self::Unknown => "unknown",
        }
    }
}
