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
        let matches = |glob: &String| matches_glob(glob, id) || matches_glob(glob, name);
        (self.cluster.is_empty() || self.cluster.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }
}
