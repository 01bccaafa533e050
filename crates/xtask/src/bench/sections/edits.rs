//! Measures how the time of a kubeconfig edit grows from 500 contexts to 5,000.

use std::fs;

use anyhow::{Result, ensure};
use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Generation, Person, Rancher};

use crate::bench::installation::{Builds, Installation};
use crate::bench::report::Report;
use crate::bench::timing::{self, Series};

const SIZES: [usize; 2] = [5000, 500];
const ROUNDS: usize = 5;
/// Linear growth is 10 and quadratic growth 100. The margin is for the processor's caches.
const MAX_GROWTH: f64 = 15.0;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let [large, small] = SIZES.map(|size| Edits::prepare(&builds.current, size));
    let (mut large, mut small) = (large?, small?);
    for _ in 0..ROUNDS {
        large.run_once()?;
        small.run_once()?;
    }
    for (what, large, small) in [
        ("convert of a shared user", &large.convert, &small.convert),
        ("restore of a shared user", &large.restore, &small.restore),
        ("sync that removes half", &large.sync, &small.sync),
    ] {
        report.ratio(&format!("{what}, 5,000 contexts / 500"), large, small, MAX_GROWTH);
    }
    Ok(())
}

/// The three edits at one size. Fields drop in order, so the daemon stops first.
struct Edits {
    person: Person,
    _rancher: Rancher,
    /// A kubeconfig whose contexts all have the same user.
    shared: String,
    /// A synced kubeconfig, half of whose clusters Rancher no longer has.
    synced: String,
    convert: Series,
    restore: Series,
    sync: Series,
}

impl Edits {
    fn prepare(installation: &Installation, size: usize) -> Result<Self> {
        let (rancher, person) =
            (Rancher::start(Generation::V2_12), Person::new(&installation.binaries));
        person.login(&rancher, &rancher.add_user("ann"));
        for index in 0..size {
            rancher.add_cluster(Cluster::new(&format!("c-{index}"), &format!("name-{index}")));
        }
        person.kubecred(&["kubeconfig", "sync"]).success();
        let synced = fs::read_to_string(person.kubeconfig())?;
        (0..size).step_by(2).for_each(|index| rancher.remove_cluster(&format!("c-{index}")));
        let [convert, restore, sync] = ["convert", "restore", "sync"].map(|edit| {
            let program = installation.binaries.join("kubecred");
            let mut command = timing::command(&person, &program, &["kubeconfig", edit]);
            command.stderr(std::process::Stdio::null());
            Series::new(command)
        });
        let shared = with_shared_user(size);
        Ok(Self { person, _rancher: rancher, shared, synced, convert, restore, sync })
    }

    fn run_once(&mut self) -> Result<()> {
        let text = || fs::read_to_string(self.person.kubeconfig());
        self.person.write_kubeconfig(&self.shared);
        self.convert.run_once()?;
        ensure!(text()? != self.shared, "convert changed nothing");
        self.restore.run_once()?;
        ensure!(text()? == self.shared, "restore did not bring back the kubeconfig");
        self.person.write_kubeconfig(&self.synced);
        self.sync.run_once()?;
        ensure!(text()?.len() < self.synced.len() * 3 / 5, "sync did not remove half");
        Ok(())
    }
}

fn with_shared_user(size: usize) -> String {
    let list = |entry: fn(usize) -> String| (0..size).map(entry).collect::<String>();
    let clusters = list(|n| {
        format!("- name: c-{n}\n  cluster:\n    server: https://r.test/k8s/clusters/c-{n}\n")
    });
    let contexts =
        list(|n| format!("- name: c-{n}\n  context:\n    cluster: c-{n}\n    user: shared\n"));
    let users = "- name: shared\n  user:\n    token: kubeconfig-u-1:secret\n";
    format!(
        "apiVersion: v1\nkind: Config\nclusters:\n{clusters}contexts:\n{contexts}users:\n{users}"
    )
}
