//! The smoke test of an installation: log in, serve and renew tokens, restart and log out.
//! A failed step panics.

use std::thread::sleep;
use std::time::{Duration, Instant};

use kubecred_testbed::rancher::{Cluster, User};
use kubecred_testbed::{Generation, Outcome, Person, Rancher, Tool, tools};

const CLUSTER: &str = "c-m-abc123";
const SHORT_TTL: Duration = Duration::from_secs(8);

/// Fields drop in order, so the user's daemon stops before the Rancher double does.
pub struct SmokeTest {
    pub person: Person,
    pub rancher: Rancher,
    pub user: User,
}

impl SmokeTest {
    pub fn new(person: Person) -> Self {
        let rancher = Rancher::start(Generation::V2_12);
        let user = rancher.add_user("ann");
        rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
        Self { person, rancher, user }
    }

    /// Runs every step, with `while_logged_in` just before the logout.
    pub fn run(&self, while_logged_in: impl FnOnce()) {
        step("a login starts the daemon", || self.log_in());
        step("kubectl authenticates", || self.use_kubectl("kubecred-exec"));
        step("warm calls share one token", || self.call_warm());
        step("a short lease is renewed before it expires", || self.check_renewal());
        step("a restart keeps the login", || self.restart());
        while_logged_in();
        step("a logout revokes every token", || self.log_out());
    }

    /// The flag by which a kubeconfig names the server.
    pub fn server_flag(&self) -> String {
        format!("--server={}", self.rancher.host())
    }

    pub fn call(&self, more: &[&str]) -> Outcome {
        self.person.plugin(&[&["token", &self.server_flag()], more].concat())
    }

    /// Has kubectl use a downloaded kubeconfig whose plugin is `command`.
    pub fn use_kubectl(&self, command: &str) {
        if tools::require(Tool::Kubectl).is_none() {
            return;
        }
        let downloaded = self.rancher.exec_kubeconfig(CLUSTER);
        let kubeconfig = downloaded.replace("command: rancher", &format!("command: {command}"));
        self.person.write_kubeconfig(&kubeconfig);
        let review = self.person.kubectl(&["auth", "whoami", "-o", "json"]).success().json();
        assert_eq!(review["status"]["userInfo"]["username"], self.user.id);
    }

    fn log_in(&self) {
        assert_eq!(self.person.daemon_pid(), None);
        self.person.login(&self.rancher, &self.user);
        assert!(self.person.daemon_pid().is_some(), "no daemon runs");
        let status = self.person.kubecred(&["status", "-o", "json"]).success().json();
        assert_eq!(status["logins"][0]["state"], "active", "{status}");
    }

    fn call_warm(&self) {
        let token = self.call(&[]).success().token();
        let created = self.rancher.tokens_created();
        for _ in 0..5 {
            assert!(self.call(&[]).success().token() == token, "a warm call gave another token");
        }
        assert_eq!(self.rancher.tokens_created(), created);
        assert!(self.rancher.remaining_life(&token) > Duration::from_mins(50));
    }

    fn check_renewal(&self) {
        let life = format!("--ttl={}s", SHORT_TTL.as_secs());
        let call = || self.call(&["--cluster", CLUSTER, &life]).success().token();
        let first = call();
        let began = Instant::now();
        while began.elapsed() <= SHORT_TTL {
            sleep(Duration::from_millis(500));
            let asked = Instant::now();
            let left = self.rancher.remaining_life(&call()) + asked.elapsed();
            assert!(left >= SHORT_TTL / 4, "a token was served with {left:?} left");
        }
        assert_eq!(self.rancher.remaining_life(&first), Duration::ZERO, "--ttl had no effect");
    }

    fn restart(&self) {
        let token = self.call(&[]).success().token();
        self.person.kubecred(&["daemon", "stop"]).success();
        assert_eq!(self.person.daemon_pid(), None);
        // This returns only once the plugin's output has closed, so the daemon did not keep it.
        assert!(self.call(&[]).success().token() == token, "the lease was lost");
        assert!(self.person.daemon_pid().is_some(), "the plugin started no daemon");
        let fresh = self.call(&["--cluster", CLUSTER]).success().token();
        assert!(fresh != token && self.rancher.remaining_life(&fresh) > Duration::ZERO);
        assert_eq!(self.rancher.login_attempts(), 1);
    }

    fn log_out(&self) {
        self.person.kubecred(&["logout", "--all"]).success();
        assert_eq!(self.rancher.live_tokens().len(), 0);
        let refusal = self.call(&[]).failure();
        assert!(refusal.stderr.contains("kubecred login"), "{refusal}");
    }
}

pub fn step(description: &str, check: impl FnOnce()) {
    println!("  {description}");
    check();
}
