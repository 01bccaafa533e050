//! The double on a real API server, which is then its cluster `local`.

use std::sync::Arc;

use super::object_store::ObjectStore;
use super::{Cluster, Rancher};
use crate::Lab;

impl Rancher {
    /// From now on, the double's tokens, users and settings are objects in `lab`, which must have
    /// the [CRDs](super::crds::install). The API server sets each `creationTimestamp`, so the
    /// double's clock must not be moved.
    pub fn run_in(&self, lab: &Lab) {
        self.add_cluster(Cluster::new("local", "local").backed_by(lab));
        self.state().object_store = Some(Arc::new(ObjectStore::new(lab)));
        self.sync_objects();
    }

    /// Makes the double and its API server agree, as a request to the double does. A test needs
    /// this between changing one of them and looking at the other.
    pub fn sync_objects(&self) {
        let store = self.state().object_store.clone();
        store.expect("a double that runs in a lab").sync(&self.state, |_| true);
    }
}
