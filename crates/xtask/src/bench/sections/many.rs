//! Measures warm calls and peak memory while a daemon holds and renews 5,000 leases.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubecred_testbed::{Person, Running, desktop};

use crate::bench::compared::Compared;
use crate::bench::daemon::Daemon;
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::{NOISY_TOLERANCE, Report};
use crate::bench::timing::{Series, WARM_ROUNDS, interleave, time};

const FEW_LEASES: usize = 10;
const MANY_LEASES: usize = 5000;
/// The time to create one build's leases before the first is renewed. With a baseline, leases last
/// twice as long.
const TTL_PER_BUILD: Duration = Duration::from_mins(1);
/// When this share of a lease's life has passed, renewals have begun.
const SHARE_BEFORE_RENEWALS: f64 = 0.65;
/// With fewer renewals during the timed calls, the figures would describe an idle daemon.
const MIN_RENEWALS: usize = 50;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let ttl = TTL_PER_BUILD * if builds.baseline.is_some() { 2 } else { 1 };
    let mut stores = vec![("file store", builds.each().try_map(|it| Holder::start(it, ttl))?)];
    let sealed = builds.each().try_map(|build| Holder::start_sealed(build, ttl))?;
    if let Compared { current: Some(current), baseline } = sealed {
        stores.push(("sealed store", Compared { current, baseline: baseline.flatten() }));
    }
    let large: Vec<_> = stores.iter().flat_map(|(_, holders)| holders.as_ref()).collect();
    let (small, start) = (Holder::start(&builds.current, ttl)?, Instant::now());
    create_leases(&[&small], FEW_LEASES)?;
    create_leases(&large, MANY_LEASES)?;
    sleep(ttl.mul_f64(SHARE_BEFORE_RENEWALS).saturating_sub(start.elapsed()));

    let mut few = small.warm_calls();
    let mut many: Vec<_> =
        stores.iter().map(|(_, holders)| holders.as_ref().map(Holder::warm_calls)).collect();
    let before: Vec<_> = large.iter().map(|holder| holder.tokens_created()).collect();
    interleave(WARM_ROUNDS, many.iter_mut().flat_map(Compared::as_mut).chain([&mut few]))?;
    for (holder, before) in large.iter().zip(before) {
        let renewals = holder.tokens_created() - before;
        ensure!(
            renewals > MIN_RENEWALS,
            "only {renewals} leases were renewed; is the machine busy?"
        );
    }

    for ((store, holders), many) in stores.iter().zip(&many) {
        let peaks = holders.as_ref().try_map(Holder::peak_megabytes)?;
        let what = format!("warm call with 5,000 leases / with 10, {store}");
        report.ratio(&what, &many.current, &few, 1.2);
        report.ratio_to_baseline("warm call with 5,000 leases", many.as_ref(), NOISY_TOLERANCE);
        report.memory(&format!("peak resident memory with 5,000 leases, {store}"), peaks, 40.0);
    }
    Ok(())
}

/// A logged-in user with a double of their own. Fields drop in order, so the daemon stops first.
struct Holder {
    person: Person,
    installation: Installation,
    ttl_flag: String,
    /// The keyring and the bus of a sealed store.
    _services: Vec<Running>,
}

impl Holder {
    fn start(build: &Installation, ttl: Duration) -> Result<Self> {
        Self::log_in(build, Person::new(&build.binaries), ttl, Vec::new())
    }

    /// `None` if this machine has no keyring.
    fn start_sealed(build: &Installation, ttl: Duration) -> Result<Option<Self>> {
        let mut person = Person::new(&build.binaries);
        let Some(bus) = desktop::start_bus(&mut person) else { return Ok(None) };
        let keyring = desktop::start_keyring(&person, Some("open sesame"));
        person.set_env("KUBECRED_STORE", "keyring");
        Self::log_in(build, person, ttl, vec![keyring, bus]).map(Some)
    }

    fn log_in(
        build: &Installation,
        person: Person,
        ttl: Duration,
        services: Vec<Running>,
    ) -> Result<Self> {
        let installation = Installation::start(&build.binaries)?;
        let (person, ttl_flag) = (installation.log_in(person), format!("--ttl={}s", ttl.as_secs()));
        Ok(Self { person, installation, ttl_flag, _services: services })
    }

    fn warm_calls(&self) -> Series {
        Series::new(self.installation.token_call(&self.person, &["--cluster=c-0"]))
    }

    fn tokens_created(&self) -> usize {
        self.installation.rancher.tokens_created()
    }

    /// Fails unless the daemon holds all its leases.
    fn peak_megabytes(&self) -> Result<f64> {
        // Read before `status`, whose long reply would raise the peak.
        let peak = Daemon::of(&self.person)?.peak_megabytes()?;
        let leases = count_leases(&self.person)?;
        ensure!(leases >= MANY_LEASES, "a daemon held only {leases} leases; is the machine busy?");
        Ok(peak)
    }
}

/// Alternates between the daemons, so that their leases fall due for renewal at the same times.
fn create_leases(holders: &[&Holder], count: usize) -> Result<()> {
    for index in 0..count {
        let cluster = format!("--cluster=c-{index}");
        for Holder { person, installation, ttl_flag, .. } in holders {
            installation.rancher.ensure_cluster(&format!("c-{index}"));
            time(&mut installation.token_call(person, &[ttl_flag, &cluster]))?;
        }
    }
    Ok(())
}

fn count_leases(person: &Person) -> Result<usize> {
    let status = person.kubecred(&["status", "-o", "json"]).success().json();
    Ok(status["leases"].as_array().context("status has no leases")?.len())
}
