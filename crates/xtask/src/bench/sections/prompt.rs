//! Times `status --short`, which a shell prompt runs, against a warm call.

use anyhow::{Result, ensure};
use kubecred_testbed::Person;
use kubecred_testbed::rancher::Cluster;

use crate::bench::installation::{Builds, Installation};
use crate::bench::report::Report;
use crate::bench::timing::{Series, command, interleave};

const CLUSTERS: usize = 40;
const ROUNDS: usize = 1000;
const MAX_RATIO: f64 = 3.0;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let current = Installation::start(&builds.current.binaries)?;
    for index in 0..CLUSTERS {
        current.rancher.add_cluster(Cluster::new(&format!("c-{index}"), &format!("site-{index}")));
    }
    let [with_daemon, without_daemon] = [(); 2].map(|()| synced(&current));
    without_daemon.kubecred(&["daemon", "stop"]).success();
    let short = |person: &Person| {
        let shown = person.kubecred(&["status", "--short"]).success().stdout;
        ensure!(shown == "29d\n", "status --short printed {shown:?}");
        Ok(Series::new(command(person, &current.binaries.join("kubecred"), &["status", "--short"])))
    };
    let (mut running, mut stopped) = (short(&with_daemon)?, short(&without_daemon)?);
    let mut warm = Series::new(current.token_call(&with_daemon, &[]));
    interleave(ROUNDS, [&mut warm, &mut running, &mut stopped])?;
    report.ratio("status --short with 40 contexts / warm call", &running, &warm, MAX_RATIO);
    report.ratio("  the same with no daemon", &stopped, &warm, MAX_RATIO);
    Ok(())
}

fn synced(installation: &Installation) -> Person {
    let person = installation.logged_in();
    person.kubecred(&["kubeconfig", "sync"]).success();
    person
}
