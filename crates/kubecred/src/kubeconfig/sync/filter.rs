//! The flags that select which clusters to sync.

use crate::glob::matches_glob;

#[derive(Clone, Default, clap::Args)]
pub struct ClusterFilter {
    /// Only clusters with this name or id; `*` and `?` are wildcards. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub cluster: Vec<String>,
    /// Leave clusters with this name or id as they are. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
}

impl ClusterFilter {
    pub fn selects(&self, id: &str, name: &str) -> bool {
        (self.cluster.is_empty() || matches_any(&self.cluster, id, name))
            && !self.excludes(id, name)
    }

    pub fn excludes(&self, id: &str, name: &str) -> bool {
        matches_any(&self.exclude, id, name)
    }
}

/// Whether one of the patterns matches a cluster's id or name.
pub fn matches_any(patterns: &[String], id: &str, name: &str) -> bool {
    patterns.iter().any(|pattern| matches_glob(pattern, id) || matches_glob(pattern, name))
}
