//! A logged-in user whose kubeconfig has a context for each of many clusters.

use std::process::{Command, Stdio};

use anyhow::Result;
use kubecred_testbed::rancher::{Cluster, settings};
use kubecred_testbed::{Person, Rancher};

use super::installation::Installation;
use super::timing;

/// Fields drop in order, so the daemon stops first.
pub struct Fleet {
    pub person: Person,
    pub installation: Installation,
    pub size: usize,
}

impl Fleet {
    /// The double is new, offers HTTP/2 and has no latency.
    pub fn start(build: &Installation, size: usize) -> Result<Self> {
        let installation = Installation::start(&build.binaries)?;
        let rancher = &installation.rancher;
        rancher.set_http2(true);
        // This makes scopes hold, so that an export asks no question.
        rancher.set_setting(settings::GENERATE_TOKEN, false);
        for index in 0..size {
            rancher.add_cluster(Cluster::new(&format!("c-{index}"), &Self::cluster_name(index)));
        }
        let person = installation.logged_in();
        person.kubecred(&["kubeconfig", "sync"]).success();
        Ok(Self { person, installation, size })
    }

    /// Also the name of the cluster's context.
    pub fn cluster_name(index: usize) -> String {
        format!("site-{index}")
    }

    pub fn rancher(&self) -> &Rancher {
        &self.installation.rancher
    }

    /// `kubecred`, with its output discarded.
    pub fn kubecred(&self, arguments: &[&str]) -> Command {
        let program = self.installation.binaries.join("kubecred");
        let mut command = timing::command(&self.person, &program, arguments);
        command.current_dir(self.person.home()).stderr(Stdio::null());
        command
    }
}
