//! Asks cargo which crates a package reaches, on any platform, when it is built alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::workspace;

#[derive(Default)]
pub struct Crate {
    /// The features that are turned on.
    pub features: BTreeSet<String>,
    /// The names of its direct dependencies.
    pub dependencies: BTreeSet<String>,
}

/// `package` and every crate that it links, by name.
pub fn reached_by(package: &str, root: &Path) -> Result<BTreeMap<String, Crate>> {
    let mut command = workspace::cargo(&["tree", "--package", package]);
    command.args(["--edges=normal", "--target=all", "--prefix=depth", "--format= {p}|{f}"]);
    let output = command.current_dir(root).output().context("cannot run cargo")?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cargo tree failed: {errors}");
    parse_tree(&String::from_utf8_lossy(&output.stdout))
}

/// Each line is `DEPTH NAME VERSION|FEATURE,FEATURE`. A repeated crate's line ends in ` (*)`.
fn parse_tree(text: &str) -> Result<BTreeMap<String, Crate>> {
    let mut crates = BTreeMap::<String, Crate>::new();
    let mut ancestors: Vec<String> = Vec::new();
    for line in text.lines() {
        let unreadable = || format!("cannot read cargo's line `{line}`");
        let mut words = line.split(' ');
        let depth: usize = words.next().unwrap_or_default().parse().with_context(unreadable)?;
        let name = words.next().with_context(unreadable)?;
        let (_, features) = line.rsplit_once('|').with_context(unreadable)?;

        ancestors.truncate(depth);
        if let Some(parent) = ancestors.last() {
            crates.entry(parent.clone()).or_default().dependencies.insert(name.to_owned());
        }
        let features = features.trim_end_matches(" (*)").split(',').map(str::to_owned);
        crates.entry(name.to_owned()).or_default().features.extend(features);
        ancestors.push(name.to_owned());
    }
    Ok(crates)
}
