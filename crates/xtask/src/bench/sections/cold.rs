//! Times the first call after the daemon has stopped, which starts it and loads the store.

use anyhow::Result;

use crate::bench::installation::{Builds, Installation};
use crate::bench::report::{NOISY_TOLERANCE, Report};
use crate::bench::timing::{Series, time};

const ROUNDS: usize = 100;
const WARM_CALLS_PER_ROUND: usize = 20;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let (installations, people) = (builds.both(), builds.both().map(Installation::logged_in));
    let call = |build: usize| installations[build].token_call(&people[build], &[]);
    // This creates the leases, so that no timed call waits for the server.
    time(&mut call(0))?;
    time(&mut call(1))?;
    let mut first = [0, 1].map(call).map(Series::new);
    let mut warm = [0, 1].map(call).map(Series::new);
    for round in 0..ROUNDS {
        for build in [round % 2, 1 - round % 2] {
            people[build].kubecred(&["daemon", "stop"]).success();
            first[build].run_once()?;
            for _ in 0..WARM_CALLS_PER_ROUND {
                warm[build].run_once()?;
            }
        }
    }
    report.ratio("first call with no daemon / warm call", &first[0], &warm[0], 20.0);
    report.paired_ratio("first call / baseline", &first[0], &first[1], NOISY_TOLERANCE);
    Ok(())
}
