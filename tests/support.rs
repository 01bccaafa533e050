//! What most tests start from.

use std::path::{Path, PathBuf};
use std::process::Command;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{Cluster, Switch, User};
use kubecred_testbed::{Generation, Outcome, PATIENCE, Person, Rancher, Running, wait_until};
use serde_json::Value;

pub const CLUSTER: &str = "c-m-abc123";

/// A new user of the binaries under test.
pub fn person() -> Person {
    Person::new(Path::new(env!("CARGO_BIN_EXE_kubecred")).parent().unwrap())
}

/// A Rancher with one user and one cluster, and a person. The person's daemon stops first.
pub struct Scene {
    pub person: Person,
    pub rancher: Rancher,
    pub ann: User,
}

impl Scene {
    pub fn new() -> Self {
        Self::of(Generation::V2_12)
    }

    pub fn of(generation: Generation) -> Self {
        let rancher = Rancher::start(generation);
        let ann = rancher.add_user("ann");
        rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
        Self { person: person(), rancher, ann }
    }

    /// The server keeps only a hash of each token made from here on.
    pub fn hashing(self) -> Self {
        self.rancher.switch_on(Switch::TokenHashing);
        self
    }

    pub fn logged_in(self) -> Self {
        self.person.login(&self.rancher, &self.ann);
        self
    }

    /// `token --server=HOST`, followed by `more`. A cluster that `--cluster=ID` makes up is added to
    /// the server, so that a test can get any number of leases.
    pub fn arguments(&self, more: &[&str]) -> Vec<String> {
        let ids = more.iter().filter_map(|word| word.strip_prefix("--cluster="));
        ids.filter(|id| *id != CLUSTER).for_each(|id| self.rancher.ensure_cluster(id));
        let start = ["token".to_owned(), format!("--server={}", self.rancher.host())];
        start.into_iter().chain(more.iter().map(|&word| word.to_owned())).collect()
    }

    /// Calls the plugin as a downloaded kubeconfig would.
    pub fn call(&self, more: &[&str]) -> Outcome {
        self.person.plugin(&borrowed(&self.arguments(more)))
    }

    pub fn token(&self, more: &[&str]) -> String {
        self.call(more).success().token()
    }

    /// Starts `count` calls at once, and returns their tokens.
    pub fn crowd(&self, count: usize, more: impl Fn(usize) -> Vec<String>) -> Vec<String> {
        let start = |index| {
            let arguments = self.arguments(&borrowed(&more(index)));
            self.person.spawn("kubecred-exec", &borrowed(&arguments))
        };
        let calls: Vec<_> = (0..count).map(start).collect();
        calls.into_iter().map(|call| call.wait().success().token()).collect()
    }

    pub fn stop_daemon(&self) {
        self.person.kubecred(&["daemon", "stop"]).success();
    }

    pub fn log(&self) -> String {
        self.person.kubecred(&["daemon", "logs"]).success().stdout
    }

    pub fn status(&self) -> Value {
        self.person.kubecred(&["status", "-o", "json"]).success().json()
    }
}

pub fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

pub fn distinct(tokens: &[String]) -> usize {
    tokens.iter().collect::<std::collections::BTreeSet<_>>().len()
}

/// Signals a daemon that the test's own commands started.
pub fn signal(process: u32, signal: Signal) {
    let process = rustix::process::Pid::from_raw(process.try_into().unwrap()).unwrap();
    rustix::process::kill_process(process, signal).unwrap();
}

/// Waits until this many callers are connected to the person's daemon. It needs Linux's `/proc`.
#[track_caller]
pub fn wait_for_callers(person: &Person, count: usize) {
    let status = person.kubecred(&["daemon", "status", "-o", "json"]).success().json();
    let socket = status["socket"].as_str().unwrap();
    wait_until("the callers' connections", PATIENCE, || {
        let sockets = std::fs::read("/proc/net/unix").unwrap();
        let sockets = String::from_utf8_lossy(&sockets);
        // The daemon's end of each connection has the socket's path, and so has the listener.
        let lines = sockets.lines().filter(|line| line.ends_with(socket));
        lines.collect::<std::collections::BTreeSet<_>>().len() > count
    });
}

/// Whether a server has confirmed one of the daemon's leases. It needs `KUBECRED_LOG=debug`.
pub fn has_passed_a_check(person: &Person) -> bool {
    let log = std::fs::read_to_string(person.kubecred_home().join("logs/daemon.log"));
    log.unwrap().contains("the token is valid")
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A copy written by this process could be held open by another test's fork, and so not run.
#[track_caller]
pub fn copy_programs(programs: &[&str], to: &Path) {
    Running::start(Command::new("cp").args(programs).arg(to)).wait().success();
}

/// The flags that have `unshare` make the namespaces of `letters`. `None` if it may not, and the
/// test is then skipped. Root does without a user namespace, which a chroot forbids.
#[cfg(target_os = "linux")]
pub fn unshare_flags(letters: &str) -> Option<String> {
    let as_root = if is_root() { "" } else { "r" };
    let flags = format!("-{as_root}{letters}");
    if person().run("sh", &["-c", &format!("unshare {flags} true")]).code != 0 {
        kubecred_testbed::tools::skip(&format!("leave to run `unshare {flags}`"));
        return None;
    }
    Some(flags)
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

/// Every regular file below a folder.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let expand = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(expand).collect()
}
