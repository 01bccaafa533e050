//! Measures the wake-ups and memory of a daemon whose only lease has expired.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::bench::daemon::Daemon;
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::Report;
use crate::bench::timing::time;

/// Long enough for the lease to expire and for the daemon's background work to end.
const SETTLING_TIME: Duration = Duration::from_secs(35);
/// Long enough to catch a timer that fires once a minute.
const OBSERVED_TIME: Duration = Duration::from_secs(65);

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let people = builds.both().map(Installation::logged_in);
    for (installation, person) in builds.both().iter().zip(&people) {
        time(&mut installation.token_call(person, &["--ttl=5s"]))?;
    }
    let (current, baseline) = (Daemon::of(&people[0])?, Daemon::of(&people[1])?);
    sleep(SETTLING_TIME);
    let before = current.context_switches()?;
    sleep(OBSERVED_TIME);
    let wake_ups = current.context_switches()? - before;
    report.figure("idle daemon's wake-ups in 65 s", wake_ups, 0.0, "", "");
    let megabytes = [current.resident_megabytes()?, baseline.resident_megabytes()?];
    report.memory("idle daemon's resident memory", megabytes, 15.0);
    Ok(())
}
