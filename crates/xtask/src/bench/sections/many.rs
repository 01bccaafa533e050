//! Measures warm calls and peak memory while a daemon holds and renews 5,000 leases.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubecred_testbed::{Person, Running, desktop};

use crate::bench::daemon::Daemon;
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::{NOISY_TOLERANCE, Report};
use crate::bench::timing::{Series, WARM_ROUNDS, interleave, time};

const FEW_LEASES: usize = 10;
const MANY_LEASES: usize = 5000;
const TTL_FLAG: &str = "--ttl=3m";
/// A lease is renewed after about three fifths of its lifetime.
const RENEWALS_BEGUN: Duration = Duration::from_secs(115);
/// With fewer renewals during the timed calls, the figures would describe an idle daemon.
const MIN_RENEWALS: usize = 50;

pub fn run_with_file_store(builds: &Builds, report: &mut Report) -> Result<()> {
    let people = builds.both().map(Installation::logged_in);
    measure(builds, people.each_ref(), "file store", report)
}

pub fn run_with_sealed_store(builds: &Builds, report: &mut Report) -> Result<()> {
    let [Some(current), Some(baseline)] = builds.both().map(Desktop::start) else { return Ok(()) };
    measure(builds, [&current.person, &baseline.person], "sealed store", report)
}

/// A logged-in user with a keyring. Fields drop in order, so the daemon stops first.
struct Desktop {
    person: Person,
    _keyring: Running,
    _bus: Running,
}

impl Desktop {
    fn start(installation: &Installation) -> Option<Self> {
        let mut person = Person::new(&installation.binaries);
        let bus = desktop::start_bus(&mut person)?;
        let keyring = desktop::start_keyring(&person, Some("open sesame"));
        person.set_env("KUBECRED_STORE", "keyring");
        Some(Self { person: installation.log_in(person), _keyring: keyring, _bus: bus })
    }
}

/// `people` are logged in with the current build and with the baseline.
fn measure(builds: &Builds, people: [&Person; 2], store: &str, report: &mut Report) -> Result<()> {
    let large = [(&builds.current, people[0]), (&builds.baseline, people[1])];
    let small = (&builds.current, &builds.current.logged_in());
    let start = Instant::now();
    create_leases(&[small], FEW_LEASES)?;
    create_leases(&large, MANY_LEASES)?;
    sleep(RENEWALS_BEGUN.saturating_sub(start.elapsed()));

    let tokens_created = || builds.both().map(|it| it.rancher.tokens_created());
    let mut series = [large[0], large[1], small].map(|(installation, person)| {
        Series::new(installation.token_call(person, &["--cluster=c-0"]))
    });
    let before = tokens_created();
    interleave(WARM_ROUNDS, &mut series)?;
    let after = tokens_created();
    // Read before `status`, whose long reply would raise the peak.
    let peaks =
        [Daemon::of(people[0])?.peak_megabytes()?, Daemon::of(people[1])?.peak_megabytes()?];
    for (build, name) in ["current build", "baseline"].iter().enumerate() {
        let (leases, renewals) = (count_leases(people[build])?, after[build] - before[build]);
        ensure!(
            leases >= MANY_LEASES && renewals > MIN_RENEWALS,
            "the {name} held only {leases} leases and renewed {renewals}; is the machine busy?"
        );
    }

    let [many, baseline, few] = &series;
    report.ratio(&format!("warm call with 5,000 leases / with 10, {store}"), many, few, 1.2);
    report.paired_ratio("warm call with 5,000 leases / baseline", many, baseline, NOISY_TOLERANCE);
    report.memory(&format!("peak resident memory with 5,000 leases, {store}"), peaks, 40.0);
    Ok(())
}

/// Alternates between the daemons, so that their leases fall due for renewal at the same times.
fn create_leases(daemons: &[(&Installation, &Person)], count: usize) -> Result<()> {
    for index in 0..count {
        let cluster = format!("--cluster=c-{index}");
        for (installation, person) in daemons {
            installation.rancher.ensure_cluster(&format!("c-{index}"));
            time(&mut installation.token_call(person, &[TTL_FLAG, &cluster]))?;
        }
    }
    Ok(())
}

fn count_leases(person: &Person) -> Result<usize> {
    let status = person.kubecred(&["status", "-o", "json"]).success().json();
    Ok(status["leases"].as_array().context("status has no leases")?.len())
}
