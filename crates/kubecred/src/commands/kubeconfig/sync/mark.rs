//! The kubeconfig extension that says an entry is sync's. kubectl keeps it through its own edits.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const EXTENSION: &str = "kubecred";

#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    pub server: String,
    pub account: String,
    pub cluster: String,
    /// The cluster's name in Rancher at the last sync.
    #[serde(rename = "cluster-name")]
    pub cluster_name: String,
    /// Set for an authorized endpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The name that sync gave a context. If it has another, the user chose that.
    #[serde(default, rename = "given-name", skip_serializing_if = "Option::is_none")]
    pub given_name: Option<String>,
}

impl Mark {
    pub fn read(entry: &Value) -> Option<Self> {
        let own = entry["extensions"].as_array()?.iter().find(|it| it["name"] == EXTENSION)?;
        Self::deserialize(&own["extension"]).ok()
    }

    /// Other extensions stay.
    pub fn write(&self, entry: &mut Value) {
        let mut all = entry["extensions"].as_array().cloned().unwrap_or_default();
        let own = json!({"name": EXTENSION, "extension": self});
        match all.iter_mut().find(|it| it["name"] == EXTENSION) {
            Some(old) => *old = own,
            None => all.push(own),
        }
        entry["extensions"] = all.into();
    }

    pub fn is_for_same_target(&self, other: &Self) -> bool {
        self.cluster == other.cluster && self.endpoint == other.endpoint
    }
}
