//! Real clients, against a real API server behind the Rancher double.

mod deleted_tokens;
mod every_client;
mod libraries;
mod long_waits;
mod pipelines;
pub mod terraform;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Lab, Tool, tools};

use crate::support::{CLUSTER, Scene};

const LIFE: Duration = Duration::from_secs(15);
const SHORT: &str = "--ttl=15s";

/// Puts a real cluster behind the scene's Rancher. Tests that run together share one, so each
/// names its objects differently.
pub fn back(scene: &Scene, needed: &[Tool]) -> Option<Arc<Lab>> {
    static SHARED: Mutex<Weak<Lab>> = Mutex::new(Weak::new());
    for tool in [Tool::Kubectl].iter().chain(needed) {
        tools::require(*tool)?;
    }
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let lab = shared.upgrade().or_else(|| Lab::start().map(Arc::new))?;
    *shared = Arc::downgrade(&lab);
    drop(shared);
    scene.rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&lab));
    lab.grant_cluster_admin(&scene.ann.id);
    Some(lab)
}

/// Installs the shim and a downloaded kubeconfig, whose call also gets `flags`.
pub fn download_kubeconfig(scene: &Scene, flags: &[&str]) {
    let bin = scene.person.bin();
    scene.person.kubecred(&["shim", "install", "--dir", bin.to_str().unwrap()]).success();
    let call = [&["- token"], flags].concat().join("\n        - ");
    scene
        .person
        .write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER).replace("- token", &call));
}

/// `None`, announced as a skip, if the example has not been built.
fn kube_rs_client() -> Option<PathBuf> {
    let client = Path::new(env!("CARGO_BIN_EXE_kubecred")).with_file_name("examples/kube_client");
    if !client.exists() {
        tools::skip("`cargo build --workspace --examples`");
        return None;
    }
    Some(client)
}

/// The token of each request to the cluster, in order.
pub fn cluster_requests(scene: &Scene) -> Vec<String> {
    let requests = scene.rancher.requests().into_iter();
    let proxied = requests.filter(|request| request.path.starts_with("/k8s/"));
    proxied.map(|request| request.token.expect("no request is anonymous")).collect()
}

/// How many tokens the clients have used, all of which must be short-lived.
fn short_tokens_used(scene: &Scene) -> usize {
    let used = BTreeSet::from_iter(cluster_requests(scene));
    for name in &used {
        assert_eq!(scene.rancher.token(name).unwrap().ttl, Some(LIFE));
    }
    used.len()
}

fn config_map_exists(lab: &Lab, name: &str) -> bool {
    lab.request("GET", &format!("/api/v1/namespaces/default/configmaps/{name}"), None).0 == 200
}
