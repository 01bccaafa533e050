//! Measures the wake-ups and memory of a daemon whose only lease has expired.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::bench::concurrent::Busy;
use crate::bench::daemon::Daemon;
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::Report;
use crate::bench::timing::time;

/// Long enough for the lease to expire and for the daemon's background work to end.
const SETTLING_TIME: Duration = Duration::from_secs(35);
/// Long enough to catch a timer that fires once a minute.
const OBSERVED_TIME: Duration = Duration::from_secs(65);

pub fn run(builds: &Builds, report: &mut Report, busy: Option<Busy>) -> Result<()> {
    // Other sections change the builds' own doubles meanwhile.
    let installations = builds.each().try_map(|build| Installation::start(&build.binaries))?;
    let people = installations.as_ref().map(Installation::logged_in);
    for (installation, person) in installations.as_ref().zip(people.as_ref()) {
        time(&mut installation.token_call(person, &["--ttl=5s"]))?;
    }
    let daemons = people.as_ref().try_map(Daemon::of)?;
    drop(busy);
    sleep(SETTLING_TIME);
    let before = daemons.current.context_switches()?;
    sleep(OBSERVED_TIME);
    let wake_ups = daemons.current.context_switches()? - before;
    report.figure("idle daemon's wake-ups in 65 s", wake_ups, 0.0, "", "");
    let megabytes = daemons.as_ref().try_map(Daemon::resident_megabytes)?;
    report.memory("idle daemon's resident memory", megabytes, 15.0);
    Ok(())
}
