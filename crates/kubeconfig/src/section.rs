//! The three lists of named entries in a kubeconfig.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One of a kubeconfig's lists of named entries. Displays as the name of one entry, `cluster`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    Clusters,
    Users,
    Contexts,
}

impl Section {
    pub const ALL: [Self; 3] = [Self::Clusters, Self::Users, Self::Contexts];

    pub(crate) fn list_key(self) -> &'static str {
        match self {
            Self::Clusters => "clusters",
            Self::Users => "users",
            Self::Contexts => "contexts",
        }
    }

    /// The key beside `name` that holds an entry's fields.
    pub(crate) fn body_key(self) -> &'static str {
        match self {
            Self::Clusters => "cluster",
            Self::Users => "user",
            Self::Contexts => "context",
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.body_key())
    }
}
