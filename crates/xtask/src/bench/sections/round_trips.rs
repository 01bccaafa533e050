//! Times what a caller waits for: a new token, a login and a whole job.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use kubecred_testbed::Person;
use kubecred_testbed::rancher::{ApiKey, Cluster};

use crate::bench::concurrent::run_scenario;
use crate::bench::installation::{Builds, Installation, LATENCY};
use crate::bench::report::{Report, count};
use crate::bench::timing::{command, median, time};

const ROUNDS: usize = 5;

/// The medians of an action's rounds.
struct Cost {
    milliseconds: f64,
    round_trips: f64,
    requests: f64,
}

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let round_trips = run_scenario(builds, new_cluster)?.map(|cost| cost.round_trips);
    report.beside_baseline("round trips for a new cluster's token", round_trips, 1.3, "");
    // A limit on round trips is the count that the code needs, and a half for noise.
    for (what, costs, max_round_trips, max_requests) in [
        ("a login", run_scenario(builds, login)?, 10.5, 6.0),
        ("a job with a password", run_scenario(builds, password_job)?, 10.5, 11.0),
        ("a job with an API key", run_scenario(builds, key_job)?, 5.5, 6.0),
    ] {
        let each = |figure: fn(&Cost) -> f64| costs.as_ref().map(figure);
        let (round_trips, requests) = (each(|it| it.round_trips), each(|it| it.requests));
        report.beside_baseline(&format!("round trips of {what}"), round_trips, max_round_trips, "");
        report.beside_baseline("  its requests", requests, max_requests, "");
        Report::note_beside_baseline("  its time", each(|it| it.milliseconds), " ms");
    }
    Ok(())
}

/// Runs `action`, which returns its seconds, with and without latency in turn. The difference is
/// the time spent on round trips.
fn cost(installation: &Installation, mut action: impl FnMut() -> Result<f64>) -> Result<Cost> {
    let rancher = &installation.rancher;
    let (mut near, mut distant, mut requests) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        rancher.set_latency(Duration::ZERO);
        near.push(action()?);
        rancher.set_latency(LATENCY);
        rancher.clear_requests();
        distant.push(action()?);
        requests.push(count(rancher.requests().len()));
    }
    Ok(Cost {
        milliseconds: median(&distant) * 1e3,
        round_trips: (median(&distant) - median(&near)) / LATENCY.as_secs_f64(),
        requests: median(&requests),
    })
}

fn new_cluster(installation: &Installation) -> Result<Cost> {
    let mut ids: Vec<_> = (0..2 * ROUNDS).map(|index| format!("c-{index}")).collect();
    for id in &ids {
        installation.rancher.add_cluster(Cluster::new(id, id));
    }
    let person = installation.logged_in();
    cost(installation, || {
        let id = ids.pop().expect("a cluster for each call");
        time(&mut installation.token_call(&person, &["--cluster", &id]))
    })
}

fn login(installation: &Installation) -> Result<Cost> {
    let Installation { binaries, rancher, user, .. } = installation;
    let (host, ca) = (rancher.host(), rancher.ca_file());
    let flags = ["login", &host, "--username", &user.name, "--password-stdin", "--cacerts", &ca];
    cost(installation, || {
        let person = Person::new(binaries);
        let password = File::open(person.write("password", &user.password))?;
        let mut login = command(&person, &binaries.join("kubecred"), &flags);
        time(login.stdin(password).stderr(Stdio::null()))
    })
}

fn password_job(installation: &Installation) -> Result<Cost> {
    let user = &installation.user;
    job(installation, &[("USERNAME", &user.name), ("PASSWORD", &user.password)])
}

fn key_job(installation: &Installation) -> Result<Cost> {
    let key = installation.rancher.create_key(&installation.user, &ApiKey::default());
    job(installation, &[("TOKEN", &key.bearer)])
}

/// A job that logs in, asks for one cluster's token, and revokes what it made.
fn job(installation: &Installation, secrets: &[(&str, &str)]) -> Result<Cost> {
    let Installation { binaries, rancher, .. } = installation;
    rancher.add_cluster(Cluster::new("c-0", "prod"));
    let mut person = Person::new(binaries);
    person.set_env("KUBECRED_RANCHER_SERVER", rancher.host());
    person.set_env("KUBECRED_RANCHER_CACERTS", rancher.ca_file());
    for (name, value) in secrets {
        person.set_env(&format!("KUBECRED_RANCHER_{name}"), value);
    }
    let flags = ["run", "kubecred-exec", "token", &installation.server_flag(), "--cluster=c-0"];
    let mut job = command(&person, &binaries.join("kubecred"), &flags);
    cost(installation, || time(&mut job))
}
