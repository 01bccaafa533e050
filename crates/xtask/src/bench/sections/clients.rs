//! Deletes the tokens of clients that keep running, and times the libraries that run the plugin
//! for every request.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubecred_testbed::kubectl_proxy::KubectlProxy;
use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Lab, Person, Tool, k9s, tools};
use serde_json::json;

use crate::bench::concurrent::{Scenario, run_scenario};
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::Report;
use crate::bench::timing::median;
use crate::workspace;

const CLUSTER: &str = "c-m-bench";
const CONFIG_MAP: &str = "shown-by-k9s";
const K9S_DELETIONS: u32 = 10;
/// How often k9s checks its connection. The deletions are spread evenly over this time.
const K9S_CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// The time between two starts of k9s, each of which keeps a processor busy for a moment.
const K9S_START_INTERVAL: Duration = Duration::from_secs(1);
const PROXY_DELETIONS: u32 = 6;
/// How often the daemon checks a running client's token. The deletions are spread over this too.
const DAEMON_CHECK_INTERVAL: Duration = Duration::from_secs(4);
/// A client that has not recovered by now has failed. k9s may wait 23 s after one failed check.
const DEADLINE: Duration = Duration::from_secs(35);
const LIBRARY_ROUNDS: usize = 21;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let needed = [Tool::KubeApiserver, Tool::Etcd, Tool::Kubectl, Tool::K9s, Tool::PythonClient];
    tools::install(&needed);
    let [Some(_), Some(_), Some(_), Some(_), Some(python)] = needed.map(tools::require) else {
        return Ok(());
    };
    let (kube_client, lab) = (kube_client(builds)?, &Lab::start().context("no API server")?);
    lab.create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": CONFIG_MAP}}));
    thread::scope(|scope| {
        let proxy = Scenario::start(scope, builds, proxy_recovery);
        let start = |trial| Scenario::start(scope, builds, move |it| k9s_survives(it, lab, trial));
        let trials: Vec<_> = (0..K9S_DELETIONS).map(start).collect();
        let mut quit = builds.each().map(|_| 0.0);
        for trial in trials {
            for (quit, survived) in quit.as_mut().zip(trial.finish()?) {
                *quit += f64::from(!survived);
            }
        }
        report.beside_baseline("deletions of ten that k9s does not survive", quit, 0.0, "");
        let seconds = proxy.finish()?;
        report.beside_baseline("kubectl proxy works after a deletion within", seconds, 10.0, " s");
        anyhow::Ok(())
    })?;
    let script = workspace::root().join("tests/clients/python_client.py");
    for (name, words) in [("Python", vec![python, script]), ("kube-rs", vec![kube_client])] {
        let scenario = |it: &Installation| added_milliseconds(it, &words);
        let added = run_scenario(builds, scenario)?;
        Report::note_beside_baseline(&format!("time added to each {name} request"), added, " ms");
    }
    Ok(())
}

/// The test bed's kube-rs client, which is built unless `--binaries` has it.
fn kube_client(builds: &Builds) -> Result<PathBuf> {
    let given = builds.current.binaries.join("examples/kube_client");
    if given.is_file() {
        return Ok(given);
    }
    let build = ["build", "--locked", "--workspace", "--example", "kube_client"];
    workspace::run(&mut workspace::cargo(&build))?;
    Ok(workspace::target().join("debug/examples/kube_client"))
}

/// A logged-in user whose kubeconfig runs the plugin for `cluster`.
fn user_of(installation: &Installation, cluster: Cluster) -> Person {
    installation.rancher.add_cluster(cluster);
    let person = installation.logged_in();
    person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    person.write_kubeconfig(&installation.rancher.exec_kubeconfig(CLUSTER));
    person
}

fn k9s_survives(installation: &Installation, lab: &Lab, trial: u32) -> Result<bool> {
    sleep(K9S_START_INTERVAL * trial);
    lab.grant_cluster_admin(&installation.user.id);
    let person = user_of(installation, Cluster::new(CLUSTER, "prod").backed_by(lab));
    let mut k9s = k9s::start(&person, "prod", &["--command", "configmaps"]).context("no k9s")?;
    k9s.expect(CONFIG_MAP);
    sleep(K9S_CHECK_INTERVAL * (K9S_DELETIONS - trial) / K9S_DELETIONS);
    ensure!(k9s.process().is_running(), "k9s quit before its token was deleted");
    Ok(k9s::survives_deletion(&mut k9s, &installation.rancher, DEADLINE))
}

/// The most seconds for which requests failed, or infinity if the proxy did not recover.
fn proxy_recovery(installation: &Installation) -> Result<f64> {
    let person = user_of(installation, Cluster::new(CLUSTER, "prod"));
    let proxy = KubectlProxy::start(&person, "prod").context("no kubectl")?;
    let mut longest = Duration::ZERO;
    for deletion in 0..PROXY_DELETIONS {
        sleep(DAEMON_CHECK_INTERVAL * deletion / PROXY_DELETIONS);
        match proxy.time_to_recover(&installation.rancher, DEADLINE) {
            Some(time) => longest = longest.max(time),
            None => return Ok(f64::INFINITY),
        }
    }
    Ok(longest.as_secs_f64())
}

/// How much longer a request takes with the plugin than with a static token. `words` start a
/// client that answers each line of input with one request and one line.
fn added_milliseconds(installation: &Installation, words: &[PathBuf]) -> Result<f64> {
    let person = user_of(installation, Cluster::new(CLUSTER, "prod"));
    let with_token = installation.rancher.kubeconfig(&installation.user, CLUSTER);
    let start = |kubeconfig: PathBuf| {
        let mut client = Command::new(&words[0]);
        client.args(&words[1..]).env_clear().envs(person.environment());
        client.env("KUBECONFIG", kubeconfig).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
    };
    let (mut plugin, mut token) =
        (start(person.kubeconfig())?, start(person.write("static-token", with_token))?);
    let differences =
        (0..LIBRARY_ROUNDS).map(|_| Ok(time_request(&mut plugin)? - time_request(&mut token)?));
    let differences = differences.collect::<Result<Vec<_>>>()?;
    // Waiting closes a client's input, which ends it.
    ensure!(plugin.wait()?.success() && token.wait()?.success(), "a client failed");
    Ok(median(&differences) * 1e3)
}

fn time_request(client: &mut Child) -> Result<f64> {
    let (start, mut answer) = (Instant::now(), String::new());
    client.stdin.as_mut().context("no input pipe")?.write_all(b"\n")?;
    BufReader::new(client.stdout.as_mut().context("no output pipe")?).read_line(&mut answer)?;
    ensure!(!answer.is_empty(), "the client ended without an answer");
    Ok(start.elapsed().as_secs_f64())
}
