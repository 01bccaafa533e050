//! Times the first call after the daemon has stopped, which starts it and loads the store.

use anyhow::Result;
use kubecred_testbed::Person;

use crate::bench::installation::{Builds, Installation};
use crate::bench::report::{NOISY_TOLERANCE, Report};
use crate::bench::timing::{Series, time};

const ROUNDS: usize = 100;
const WARM_CALLS_PER_ROUND: usize = 20;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let mut calls = builds.each().try_map(Calls::prepare)?;
    let mut order = Vec::from_iter(calls.as_mut());
    for _ in 0..ROUNDS {
        order.iter_mut().try_for_each(|calls| calls.run_once())?;
        order.reverse();
    }
    let Calls { first, warm, .. } = &calls.current;
    report.ratio("first call with no daemon / warm call", first, warm, 20.0);
    report.ratio_to_baseline("first call", calls.as_ref().map(|it| &it.first), NOISY_TOLERANCE);
    Ok(())
}

struct Calls {
    person: Person,
    first: Series,
    warm: Series,
}

impl Calls {
    fn prepare(installation: &Installation) -> Result<Self> {
        let person = installation.logged_in();
        let call = || installation.token_call(&person, &[]);
        // This creates the lease, so that no timed call waits for the server.
        time(&mut call())?;
        Ok(Self { first: Series::new(call()), warm: Series::new(call()), person })
    }

    fn run_once(&mut self) -> Result<()> {
        self.person.kubecred(&["daemon", "stop"]).success();
        self.first.run_once()?;
        (0..WARM_CALLS_PER_ROUND).try_for_each(|_| self.warm.run_once())
    }
}
