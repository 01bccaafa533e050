//! The kubeconfig extension that marks an entry as written by `sync`. kubectl preserves it.

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::Result;
use kubecred_sources::kube_context::kubeconfig_error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const EXTENSION_NAME: &str = "kubecred";

/// Markers are stored in users' kubeconfigs, so their serialised names never change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Marker {
    pub server: String,
    pub account: String,
    #[serde(rename = "cluster")]
    pub cluster_id: String,
    /// The cluster's name in Rancher at the last sync.
    #[serde(rename = "cluster-name")]
    pub cluster_name: String,
    /// The suffix of the authorized endpoint, for an entry that bypasses Rancher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The name that `sync` chose for a context. A context with another name was renamed by hand.
    #[serde(default, rename = "given-name", skip_serializing_if = "Option::is_none")]
    pub generated_name: Option<String>,
    /// Set for a context that `sync` found and did not add.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Adoption>,
}

/// A context as it was when `sync` adopted it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Adoption {
    pub name: String,
    pub cluster: String,
    pub user: String,
}

pub struct MarkedEntry {
    pub section: Section,
    pub name: String,
    pub marker: Marker,
}

/// The entries that have a wanted marker, contexts first.
pub fn marked_entries(edit: &Transaction, is_wanted: impl Fn(&Marker) -> bool) -> Vec<MarkedEntry> {
    let mut entries = Vec::new();
    for section in [Section::Contexts, Section::Clusters, Section::Users] {
        entries.extend(edit.names(section).into_iter().filter_map(|name| {
            let marker = Marker::read(edit.get(section, &name)?).filter(&is_wanted)?;
            Some(MarkedEntry { section, name, marker })
        }));
    }
    entries
}

impl Marker {
    pub fn read(entry: &Value) -> Option<Self> {
        let item =
            entry["extensions"].as_array()?.iter().find(|it| it["name"] == EXTENSION_NAME)?;
        Self::deserialize(&item["extension"]).ok()
    }

    /// Adds or replaces the marker, and keeps the entry's other extensions.
    pub fn write(&self, entry: &mut Value) {
        let mut extensions = entry["extensions"].as_array().cloned().unwrap_or_default();
        let item = json!({"name": EXTENSION_NAME, "extension": self});
        match extensions.iter_mut().find(|it| it["name"] == EXTENSION_NAME) {
            Some(old) => *old = item,
            None => extensions.push(item),
        }
        entry["extensions"] = extensions.into();
    }

    pub fn write_to_context(&self, edit: &mut Transaction, name: &str) -> Result<()> {
        let mut context = edit.get(Section::Contexts, name).cloned().unwrap_or_default();
        self.write(&mut context);
        edit.set(Section::Contexts, name, context).map_err(kubeconfig_error)
    }

    /// Removes the marker, and the list of extensions if that is then empty.
    pub fn remove(entry: &mut Value) {
        let Some(fields) = entry.as_object_mut() else { return };
        let Some(Value::Array(extensions)) = fields.get_mut("extensions") else { return };
        extensions.retain(|it| it["name"] != EXTENSION_NAME);
        if extensions.is_empty() {
            fields.remove("extensions");
        }
    }

    /// The cluster id and the endpoint that the entry leads to.
    pub fn target(&self) -> (String, Option<String>) {
        (self.cluster_id.clone(), self.endpoint.clone())
    }
}
