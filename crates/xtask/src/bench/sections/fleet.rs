//! Measures how `export`, `doctor --all` and `sync` grow with the number of contexts.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, Running, wait_until};

use crate::bench::daemon::{Daemon, cpu_seconds_of};
use crate::bench::fleet::Fleet;
use crate::bench::installation::Builds;
use crate::bench::report::{Report, count};
use crate::bench::timing::{Series, time};

/// Linear growth is 10 and quadratic growth 100.
const MAX_GROWTH: f64 = 12.0;
const MAX_EXPORT_ROUND_TRIPS: f64 = 20.0;
/// Long enough that the noise in an export's other work is a small part of one round trip.
const LATENCY: Duration = Duration::from_millis(250);
const SYNC_ROUNDS: usize = 7;
/// An exported token of this life is replaced about every 9 s.
const SHORT_TTL_FLAG: &str = "--ttl=75s";
const RENEWALS_PER_CONTEXT: usize = 4;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    for (protocol, offers_http2) in [("HTTP/2", true), ("HTTP/1.1", false)] {
        let round_trips = export_round_trips(&Fleet::start(&builds.current, 100)?, offers_http2)?;
        let what = format!("round trips to start an export of 100 contexts, {protocol}");
        report.figure(&what, round_trips, MAX_EXPORT_ROUND_TRIPS, "", "");
    }

    let (large, small) =
        (Fleet::start(&builds.current, 1000)?, Fleet::start(&builds.current, 100)?);
    let [mut large_sync, mut small_sync] = [&large, &small].map(sync_with_patterns);
    for _ in 0..SYNC_ROUNDS {
        large_sync.run_once()?;
        small_sync.run_once()?;
    }
    let what = "sync with a pattern for each cluster, 1,000 / 100";
    report.ratio(what, &large_sync, &small_sync, MAX_GROWTH);

    let seconds = [doctor_cpu_seconds(&large)?, doctor_cpu_seconds(&small)?];
    report_growth(report, "daemon's CPU for doctor --all, 1,000 contexts / 100", seconds);
    Ok(())
}

/// CPU time depends little on what else is running, so this may run beside other sections.
pub fn run_renewals(builds: &Builds, report: &mut Report) -> Result<()> {
    let (large, small) = (Fleet::start(&builds.current, 400)?, Fleet::start(&builds.current, 40)?);
    let mut exports = [Export::start(&large)?, Export::start(&small)?];
    let start = Instant::now();
    while exports.iter().any(|export| export.cpu_seconds.is_none()) {
        ensure!(start.elapsed() < Duration::from_mins(3), "the exports renewed too few tokens");
        sleep(Duration::from_millis(200));
        exports.iter_mut().try_for_each(Export::poll)?;
    }
    let seconds = exports.map(Export::end);
    report_growth(report, "CPU for an export's renewals, 400 contexts / 40", seconds);
    Ok(())
}

fn report_growth(report: &mut Report, what: &str, [large, small]: [f64; 2]) {
    let detail = format!("{:.0} ms / {:.0} ms", large * 1e3, small * 1e3);
    report.figure(what, large / small, MAX_GROWTH, "x", &detail);
}

/// How much later the command starts with latency than without, in round trips. Each export has a
/// new daemon, which must connect and list the clusters.
fn export_round_trips(fleet: &Fleet, offers_http2: bool) -> Result<f64> {
    fleet.rancher().set_http2(offers_http2);
    let seconds_to_start = |latency| {
        fleet.person.kubecred(&["daemon", "stop"]).success();
        fleet.rancher().set_latency(latency);
        let (start, mark) = (SystemTime::now(), fleet.person.home().join("started"));
        time(fleet.kubecred(&["export", "--context=*", "--", "touch"]).arg(&mark))?;
        anyhow::Ok(fs::metadata(mark)?.modified()?.duration_since(start)?.as_secs_f64())
    };
    let near = seconds_to_start(Duration::ZERO)?;
    Ok((seconds_to_start(LATENCY)? - near) / LATENCY.as_secs_f64())
}

fn sync_with_patterns(fleet: &Fleet) -> Series {
    let mut command = fleet.kubecred(&["kubeconfig", "sync"]);
    command.args((0..fleet.size).map(|index| format!("--cluster={}", Fleet::cluster_name(index))));
    Series::new(command)
}

fn doctor_cpu_seconds(fleet: &Fleet) -> Result<f64> {
    let daemon = Daemon::of(&fleet.person)?;
    let before = daemon.cpu_seconds()?;
    time(&mut fleet.kubecred(&["doctor", "--all"]))?;
    Ok(daemon.cpu_seconds()? - before)
}

/// A running export of all of a fleet's contexts.
struct Export<'a> {
    fleet: &'a Fleet,
    process: Running,
    daemon: Daemon,
    tokens_at_start: usize,
    cpu_seconds_at_start: f64,
    /// What the export and its daemon used for [`RENEWALS_PER_CONTEXT`], once those are done.
    cpu_seconds: Option<f64>,
}

impl<'a> Export<'a> {
    fn start(fleet: &'a Fleet) -> Result<Self> {
        let arguments = ["export", "--context=*", "--dir=out", SHORT_TTL_FLAG];
        let process = fleet.person.spawn("kubecred", &arguments);
        let has_started = || process.stderr_so_far().contains("Exported");
        wait_until("the export to start", PATIENCE, has_started);
        let daemon = Daemon::of(&fleet.person)?;
        Ok(Self {
            tokens_at_start: fleet.rancher().tokens_created(),
            cpu_seconds_at_start: cpu_seconds_of(process.pid())? + daemon.cpu_seconds()?,
            cpu_seconds: None,
            fleet,
            process,
            daemon,
        })
    }

    fn poll(&mut self) -> Result<()> {
        let renewals = self.fleet.rancher().tokens_created() - self.tokens_at_start;
        let wanted = RENEWALS_PER_CONTEXT * self.fleet.size;
        if self.cpu_seconds.is_none() && renewals >= wanted {
            let total = cpu_seconds_of(self.process.pid())? + self.daemon.cpu_seconds()?;
            let used = total - self.cpu_seconds_at_start;
            self.cpu_seconds = Some(used * count(wanted) / count(renewals));
        }
        Ok(())
    }

    fn end(mut self) -> f64 {
        self.process.signal(Signal::TERM);
        self.process.wait().success();
        self.cpu_seconds.expect("the renewals are done")
    }
}
