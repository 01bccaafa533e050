//! Starting a login at a Rancher whose users come from GitHub.

use kubecred_testbed::rancher::{AtLoginPage, Cluster, Provider};
use kubecred_testbed::{Generation, Outcome, Rancher, Running, Terminal};

use crate::support::{CLUSTER, Scene, borrowed, person};

impl Scene {
    /// As on a real server, the local provider is enabled too. Ann logs in when she sees the page.
    pub fn with_github(generation: Generation) -> Self {
        Self::with_provider(Rancher::start(generation), Provider::GitHub)
    }

    pub fn with_provider(rancher: Rancher, provider: Provider) -> Self {
        let ann = rancher.add_user_with("ann", "password of ann", provider);
        rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
        rancher.set_at_login_page(AtLoginPage::LogsIn);
        Self { person: person(), rancher, ann }
    }

    /// Starts `kubecred login` with no terminal.
    pub fn start_login(&self, more: &[&str]) -> Running {
        self.person.spawn("kubecred", &borrowed(&self.login_arguments(more)))
    }

    pub fn run_login(&self, more: &[&str]) -> Outcome {
        self.start_login(more).wait()
    }

    pub fn login_on_terminal(&self, more: &[&str]) -> Terminal {
        Terminal::start(self.person.on_terminal("kubecred", &borrowed(&self.login_arguments(more))))
    }

    /// The flow that `status` gives for the only login.
    pub fn flow(&self) -> serde_json::Value {
        self.status()["logins"][0]["details"]["flow"].clone()
    }

    fn login_arguments(&self, more: &[&str]) -> Vec<String> {
        let (host, ca) = (self.rancher.host(), self.rancher.ca_file());
        ["login", &host, "--cacerts", &ca].iter().chain(more).map(|&it| it.to_owned()).collect()
    }
}
