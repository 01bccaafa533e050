//! Times every command with 100 contexts, with 1,000, and with 100 and a distant Rancher.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubecred_testbed::rancher::{ApiKey, crds};
use kubecred_testbed::sshd::Sshd;
use kubecred_testbed::{Lab, Terminal, Tool, tools};
use serde_json::json;

use crate::bench::fleet::Fleet;
use crate::bench::installation::{Builds, LATENCY};
use crate::bench::report::Report;
use crate::bench::timing::{median, time};

/// Linear growth is 10 and quadratic growth 100. The margin is for the noise of few rounds.
const MAX_GROWTH: f64 = 15.0;
const MAX_ROUNDS: usize = 7;
/// A command gets no further round after this long.
const TIME_PER_COMMAND: Duration = Duration::from_millis(300);

/// A row of the table.
struct Row {
    name: &'static str,
    /// With 100 contexts. The limit allows for some noise.
    max_round_trips: f64,
    max_rounds: usize,
    /// Does what must precede each round, and returns the command's seconds.
    measure: fn(&Subject) -> Result<f64>,
}

const fn row(
    name: &'static str,
    max_round_trips: f64,
    measure: fn(&Subject) -> Result<f64>,
) -> Row {
    Row { name, max_round_trips, max_rounds: MAX_ROUNDS, measure }
}

impl Row {
    /// For a command whose first run leaves a second with less to do.
    const fn once(self) -> Self {
        Self { max_rounds: 1, ..self }
    }
}

/// The first row leaves the daemon with a token for each context, and the last ones take them away.
const ROWS: &[Row] = &[
    row("doctor --all", 60.0, |it| it.time("doctor --all")).once(),
    row("doctor", 9.0, |it| it.time("doctor")),
    row("status", 1.0, |it| it.time("status")),
    row("status --check", 2.0, |it| it.time("status --check")),
    row("clusters", 2.0, |it| it.time("clusters")),
    row("whoami", 5.0, |it| it.time("whoami")),
    row("tokens list", 3.0, |it| it.time("tokens list")),
    row("tokens prune --dry-run", 3.0, |it| it.time("tokens prune --dry-run")),
    row("tokens delete", 10.0, Subject::delete_tokens),
    row("settings", 2.0, |it| it.time("settings")),
    row("completing a context", 1.0, Subject::complete),
    row("shim install", 1.0, |it| it.time("shim install --dir=bin")),
    row("sync with no change", 2.0, |it| it.time("kubeconfig sync")),
    row("sync that adds all", 2.0, Subject::first_sync),
    row("convert", 2.0, Subject::convert),
    row("restore", 1.0, Subject::restore),
    row("run", 8.0, Subject::job),
    row("export", 28.0, |it| it.time("export --context=* -- true")),
    row("ssh", 28.0, Subject::ssh),
    row("export --once", 12.0, |it| it.time("export --context=* --once")),
    row("daemon status", 1.0, |it| it.time("daemon status")),
    row("history", 1.0, |it| it.time("history")),
    row("lock", 1.0, |it| it.time("lock")),
    row("approve", 1.0, |it| it.time_with_question("approve")),
    row("unlock", 1.0, |it| it.time_with_question("unlock")),
    row("login", 11.0, Subject::login),
    row("daemon restart", 1.0, |it| it.time("daemon restart")),
    row("logout", 35.0, |it| it.time("logout")).once(),
];

/// The commands that need a real API server, which they reach as the cluster `local`.
const API_SERVER_ROWS: &[Row] = &[
    row("keys status", 6.0, |it| it.time("keys status --context=local")),
    row("admin tokens", 8.0, |it| it.time("admin tokens")),
    row("admin revoke --dry-run", 8.0, |it| it.time("admin revoke --lasts-over=1s --dry-run")),
    row("admin set --dry-run", 5.0, |it| it.time("admin set token-hashing true --dry-run")),
];

/// The number of contexts, and the latency, of each time that a row needs.
const CASES: [(usize, Duration); 3] =
    [(100, Duration::ZERO), (1000, Duration::ZERO), (100, LATENCY)];

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let sshd = Sshd::start("dash");
    let ssh_config = sshd.as_ref().map(Sshd::client_config);
    let rows: Vec<_> = ROWS.iter().filter(|row| row.name != "ssh" || sshd.is_some()).collect();
    measure_rows(&rows, report, |size| {
        Subject::new(Fleet::start(&builds.current, size)?, ssh_config.clone())
    })?;

    tools::install(&[Tool::KubeApiserver, Tool::Etcd]);
    let Some(lab) = Lab::start() else { return Ok(()) };
    crds::install(&lab);
    let account = json!({"metadata": {"name": "default"}});
    lab.create("/api/v1/namespaces/default/serviceaccounts", &account);
    lab.grant_cluster_admin(&builds.current.user.id);
    measure_rows(&API_SERVER_ROWS.iter().collect::<Vec<_>>(), report, |size| {
        lab.etcd().delete_group(crds::MANAGEMENT_GROUP);
        let fleet = Fleet::start(&builds.current, size)?;
        fleet.rancher().run_in(&lab);
        fleet.person.kubecred(&["kubeconfig", "sync"]).success();
        // The double reads all its objects back to make a token, which no row should pay for.
        fleet.person.kubecred(&["whoami", "--context=local"]).success();
        Subject::new(fleet, None)
    })
}

/// `start` makes a subject with that many contexts.
fn measure_rows(
    rows: &[&Row],
    report: &mut Report,
    start: impl Fn(usize) -> Result<Subject>,
) -> Result<()> {
    let [small, large, distant] = CASES.map(|(size, latency)| -> Result<Vec<f64>> {
        let subject = start(size)?;
        subject.fleet.rancher().set_latency(latency);
        rows.iter().map(|row| seconds(row, &subject).with_context(|| row.name)).collect()
    });
    let (small, large, distant) = (small?, large?, distant?);
    for (index, row) in rows.iter().enumerate() {
        let (small, large, distant) = (small[index], large[index], distant[index]);
        let what = format!("{}, 1,000 contexts / 100", row.name);
        let detail = format!("{:.1} ms / {:.1} ms", large * 1e3, small * 1e3);
        report.figure(&what, large / small, MAX_GROWTH, "x", &detail);
        let round_trips = (distant - small).max(0.0) / LATENCY.as_secs_f64();
        let detail = format!("{:.0} ms with latency", distant * 1e3);
        report.figure("  its round trips with 100", round_trips, row.max_round_trips, "", &detail);
    }
    Ok(())
}

/// The median of as many rounds as there is time for.
fn seconds(row: &Row, subject: &Subject) -> Result<f64> {
    let (start, mut seconds) = (Instant::now(), Vec::new());
    for _ in 0..row.max_rounds {
        subject.fleet.person.write_kubeconfig(&subject.synced);
        seconds.push((row.measure)(subject)?);
        if start.elapsed() > TIME_PER_COMMAND {
            break;
        }
    }
    Ok(median(&seconds))
}

struct Subject {
    fleet: Fleet,
    /// The kubeconfig that each round starts with.
    synced: String,
    ssh_config: Option<String>,
}

impl Subject {
    fn new(fleet: Fleet, ssh_config: Option<String>) -> Result<Self> {
        Ok(Self { synced: fs::read_to_string(fleet.person.kubeconfig())?, fleet, ssh_config })
    }

    fn command(&self, line: &str) -> Command {
        self.fleet.kubecred(&line.split(' ').collect::<Vec<_>>())
    }

    fn time(&self, line: &str) -> Result<f64> {
        time(&mut self.command(line))
    }

    /// Locks, and then times a command that asks the person, who agrees at once.
    fn time_with_question(&self, name: &str) -> Result<f64> {
        self.time("lock")?;
        let start = Instant::now();
        let mut terminal = Terminal::start(self.fleet.person.on_terminal("kubecred", &[name]));
        terminal.expect("[y/N]");
        terminal.send_line("y");
        terminal.wait_success();
        Ok(start.elapsed().as_secs_f64())
    }

    fn complete(&self) -> Result<f64> {
        let mut command = self.command("complete --");
        command.args(["kubecred doctor --context site", "site"]);
        time(&mut command)
    }

    /// One token for each context, as `convert` suggests.
    fn delete_tokens(&self) -> Result<f64> {
        let (rancher, user) = (self.fleet.rancher(), &self.fleet.installation.user);
        let mut command = self.command("tokens delete");
        command
            .args((0..self.fleet.size).map(|_| rancher.create_key(user, &ApiKey::default()).name));
        time(&mut command)
    }

    fn first_sync(&self) -> Result<f64> {
        self.fleet.person.write_kubeconfig("");
        self.time("kubeconfig sync")
    }

    /// Each context has a user with a token, as in a merge of downloaded kubeconfigs.
    fn convert(&self) -> Result<f64> {
        let (url, user) = (self.fleet.rancher().url(), &self.fleet.installation.user.id);
        let [mut clusters, mut contexts, mut users] = [(); 3].map(|()| String::new());
        for n in 0..self.fleet.size {
            writeln!(clusters, "- name: c-{n}\n  cluster:\n    server: {url}/k8s/clusters/c-{n}")?;
            writeln!(contexts, "- name: c-{n}\n  context:\n    cluster: c-{n}\n    user: c-{n}")?;
            writeln!(users, "- name: c-{n}\n  user:\n    token: kubeconfig-{user}{n:05}:secret")?;
        }
        // The record of earlier rounds would grow.
        self.fleet.person.kubecred(&["kubeconfig", "restore", "--forget"]);
        let text = format!("clusters:\n{clusters}contexts:\n{contexts}users:\n{users}");
        self.fleet.person.write_kubeconfig(&text);
        self.time("kubeconfig convert")
    }

    fn restore(&self) -> Result<f64> {
        self.convert()?;
        let converted = fs::read_to_string(self.fleet.person.kubeconfig())?;
        ensure!(!converted.contains(":secret"), "convert left a token");
        self.time("kubeconfig restore")
    }

    /// A job with an API key and a kubeconfig for one cluster.
    fn job(&self) -> Result<f64> {
        let rancher = self.fleet.rancher();
        let key = rancher.create_key(&self.fleet.installation.user, &ApiKey::default());
        let mut command = self.command("run --cluster=site-0 true");
        command.env("KUBECRED_RANCHER_SERVER", rancher.host());
        command.env("KUBECRED_RANCHER_CACERTS", rancher.ca_file());
        command.env("KUBECRED_RANCHER_TOKEN", key.bearer);
        time(&mut command)
    }

    fn ssh(&self) -> Result<f64> {
        let mut command = self.command("ssh --context=* -F");
        command.args(&self.ssh_config).args(["host", "true"]);
        time(&mut command)
    }

    /// The same user logs in again.
    fn login(&self) -> Result<f64> {
        let (rancher, user) = (self.fleet.rancher(), &self.fleet.installation.user);
        let password = File::open(self.fleet.person.write("password", &user.password))?;
        let mut command = self.command("login --password-stdin --username");
        command.args([&user.name, &rancher.host()]).stdin(Stdio::from(password));
        time(&mut command)
    }
}
