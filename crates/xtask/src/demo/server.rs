//! The demo's servers: a Rancher double with one user and two clusters.

use kubecred_testbed::rancher::{Cluster, Provider, User, settings};
use kubecred_testbed::{Generation, Lab, Rancher, Tool, tools};

pub const PROD: &str = "c-m-prod";
const STAGING: &str = "c-m-staging";

pub struct DemoServer {
    pub rancher: Rancher,
    pub user: User,
    /// The real API server behind both clusters, if it could be installed.
    pub lab: Option<Lab>,
}

impl DemoServer {
    pub fn start() -> Self {
        let real = [Tool::KubeApiserver, Tool::Etcd, Tool::Kubectl];
        tools::install(&real);
        let lab = real.iter().all(|tool| tools::find(*tool).is_some()).then(Lab::start).flatten();
        let rancher = Rancher::start(Generation::V2_12);
        rancher.set_setting(settings::GENERATE_TOKEN, false);
        let user = rancher.add_user_with("ann", "demo-password", Provider::Local);
        for (id, name) in [(PROD, "prod"), (STAGING, "staging")] {
            rancher.add_cluster(lab.iter().fold(Cluster::new(id, name), Cluster::backed_by));
        }
        let behind = match &lab {
            Some(lab) => {
                lab.grant_cluster_admin(&user.id);
                "a real kube-apiserver"
            }
            None => "no cluster (kube-apiserver was not found)",
        };
        println!("A simulated Rancher listens on {}, in front of {behind}.", rancher.host());
        Self { rancher, user, lab }
    }
}
