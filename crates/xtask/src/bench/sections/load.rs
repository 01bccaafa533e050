//! Counts the requests and connections that one login with 40 clusters costs Rancher.

use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kubecred_testbed::Person;
use kubecred_testbed::rancher::Cluster;

use crate::bench::concurrent::{Busy, Scenario, run_scenario};
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::{Report, count};
use crate::bench::timing::{command, time};

const CLUSTERS: usize = 40;
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const POLLING_TIME: Duration = Duration::from_mins(1);
/// A lease is checked for two minutes after its last call.
const QUIET_TIME: Duration = Duration::from_secs(125);
const DELETIONS: usize = 2;

/// Which process runs the plugin. The daemon checks more often for one that calls again.
#[derive(Clone, Copy)]
enum Poller {
    /// One program that keeps running, such as a Python script.
    Program,
    /// A new process for each call, such as kubectl in a shell loop.
    ShellLoop,
}

pub fn run(builds: &Builds, report: &mut Report, busy: Option<Busy>) -> Result<()> {
    let pollers = [("one program", Poller::Program), ("a shell loop", Poller::ShellLoop)];
    for (what, offers_http2) in [("HTTP/2", true), ("HTTP/1.1", false)] {
        let scenario = move |it: &Installation| connections(it, offers_http2);
        let made = run_scenario(builds, scenario)?;
        let what = format!("connections for 40 new clusters at once, {what}");
        report.beside_baseline(&what, made, 16.0, "");
    }
    let start = Instant::now();
    thread::scope(|scope| {
        let counting = pollers
            .map(|(_, poller)| Scenario::start(scope, builds, move |it| requests(it, poller)));
        let deleting = pollers
            .map(|(_, poller)| Scenario::start(scope, builds, move |it| replacement(it, poller)));
        let [program, shell_loop] = deleting.map(Scenario::finish);
        let replacements = [program?, shell_loop?];
        // Once the counted polling has ended too, this section only sleeps.
        sleep(POLLING_TIME.saturating_sub(start.elapsed()) + POLL_INTERVAL);
        drop(busy);
        for (((name, _), counting), seconds) in pollers.iter().zip(counting).zip(replacements) {
            let counts = counting.finish()?;
            let what = format!("requests a minute while {name} polls 40 clusters");
            report.beside_baseline(&what, counts.map(|(during, _)| during), 20.0, "");
            let after = counts.map(|(_, after)| after);
            report.beside_baseline("  requests after the polling stops", after, 10.0, "");
            report.beside_baseline("  a deleted token is replaced within", seconds, 35.0, " s");
        }
        Ok(())
    })
}

/// Logs in and asks for all clusters' tokens at once. The double forgets the login's traffic.
fn open_clusters(installation: &Installation) -> Result<Person> {
    let ids = (0..CLUSTERS).map(|index| format!("c-{index}"));
    for id in ids.clone() {
        installation.rancher.add_cluster(Cluster::new(&id, &id));
    }
    let person = installation.logged_in();
    // A new daemon has no connection left from the login.
    person.kubecred(&["daemon", "stop"]).success();
    person.kubecred(&["daemon", "start"]).success();
    installation.rancher.clear_requests();
    let calls = ids.map(|id| installation.token_call(&person, &["--cluster", &id]).spawn());
    for call in calls.collect::<Vec<_>>() {
        ensure!(call?.wait()?.success(), "a call for a new cluster failed");
    }
    Ok(person)
}

fn connections(installation: &Installation, offers_http2: bool) -> Result<f64> {
    installation.rancher.set_http2(offers_http2);
    open_clusters(installation)?;
    Ok(count(installation.rancher.connections().len()))
}

/// Asks for each cluster's token, and waits for the rest of the interval.
fn poll(installation: &Installation, person: &Person, poller: Poller) -> Result<()> {
    let start = Instant::now();
    for index in 0..CLUSTERS {
        let mut call = installation.token_call(person, &[&format!("--cluster=c-{index}")]);
        if let Poller::ShellLoop = poller {
            // With a command after it, the plugin cannot replace the shell.
            let mut shell = command(person, Path::new("/bin/sh"), &["-c", r#""$0" "$@" && :"#]);
            shell.arg(call.get_program()).args(call.get_args());
            call = shell;
        }
        time(&mut call)?;
    }
    sleep(POLL_INTERVAL.saturating_sub(start.elapsed()));
    Ok(())
}

/// The requests a minute during the polling, and all requests after it.
fn requests(installation: &Installation, poller: Poller) -> Result<(f64, f64)> {
    let (rancher, person) = (&installation.rancher, open_clusters(installation)?);
    rancher.clear_requests();
    let start = Instant::now();
    while start.elapsed() < POLLING_TIME {
        poll(installation, &person, poller)?;
    }
    let a_minute = count(rancher.requests().len()) * 60.0 / start.elapsed().as_secs_f64();
    rancher.clear_requests();
    sleep(QUIET_TIME);
    Ok((a_minute, count(rancher.requests().len())))
}

/// The most seconds until a deleted token had a successor. Each deletion closely follows the check
/// that found the one before, which is the worst moment.
fn replacement(installation: &Installation, poller: Poller) -> Result<f64> {
    let (rancher, person) = (&installation.rancher, open_clusters(installation)?);
    let mut longest = Duration::ZERO;
    // The oldest token is the login's.
    for token in rancher.tokens().iter().skip(1).take(DELETIONS) {
        let (start, created) = (Instant::now(), rancher.tokens_created());
        rancher.delete_token(&token.name);
        while rancher.tokens_created() == created && start.elapsed() < POLLING_TIME {
            poll(installation, &person, poller)?;
        }
        longest = longest.max(start.elapsed());
    }
    Ok(longest.as_secs_f64())
}
