//! Selecting which clusters to sync.

use crate::glob::Patterns;

#[derive(Default, clap::Args)]
pub struct FilterFlags {
    /// Only clusters with this name or id; `*` and `?` are wildcards. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub cluster: Vec<String>,
    /// Leave clusters with this name or id as they are. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
}

pub struct ClusterFilter {
    pub cluster: Patterns,
    pub exclude: Patterns,
}

impl ClusterFilter {
    pub fn new(cluster: Vec<String>, exclude: Vec<String>) -> Self {
        Self { cluster: Patterns::new(cluster), exclude: Patterns::new(exclude) }
    }

    pub fn selects(&self, id: &str, name: &str) -> bool {
        (self.cluster.list().is_empty() || matches_any(&self.cluster, id, name))
            && !self.excludes(id, name)
    }

    pub fn excludes(&self, id: &str, name: &str) -> bool {
        matches_any(&self.exclude, id, name)
    }
}

impl From<&FilterFlags> for ClusterFilter {
    fn from(flags: &FilterFlags) -> Self {
        Self::new(flags.cluster.clone(), flags.exclude.clone())
    }
}

/// Whether one of the patterns matches a cluster's id or name.
pub fn matches_any(patterns: &Patterns, id: &str, name: &str) -> bool {
    patterns.matching(id).chain(patterns.matching(name)).next().is_some()
}
