//! The released commit's binaries, and `cargo xtask upgrade`, which replaces their daemon.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Generation, PATIENCE, Person, Rancher, wait_until};

use crate::workspace;

/// The last released commit.
pub const COMMIT: &str = "b2656921e06e318f093c710184f2530e9ee2baf4";
const PROGRAMS: [&str; 2] = ["kubecred", "kubecred-exec"];
const CONCURRENT_CALLS: usize = 40;

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Release,
}

impl Profile {
    fn folder(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Release => "release",
        }
    }

    /// Each selects the dependency features that this checkout's own build of that profile has.
    fn build_flags(self) -> &'static [&'static str] {
        match self {
            // An example brings in the dev-dependencies' features, as the tests do.
            Self::Debug => &["--workspace", "--bins", "--example=conformance"],
            Self::Release => &["--release", "--package=kubecred"],
        }
    }
}

/// Checks that this checkout's client replaces a running released daemon with no failed call.
pub fn upgrade() -> Result<()> {
    workspace::build_tests()?;
    let Some(released) = build(Profile::Debug)? else {
        println!("The upgrade check did not run.");
        return Ok(());
    };
    replace_daemon(&released, &workspace::target().join("debug"))?;
    println!(
        "{CONCURRENT_CALLS} concurrent calls replaced the released daemon and kept its tokens."
    );
    Ok(())
}

/// Returns the folder of the released binaries. If the clone lacks the commit, this prints why and
/// returns `None`.
pub fn build(profile: Profile) -> Result<Option<PathBuf>> {
    if resolve(COMMIT).is_err() {
        println!(
            "Cannot build the released commit {COMMIT:.7}: it is not in this checkout's history, \
             as in a shallow clone. Run `git fetch --unshallow` to get it."
        );
        return Ok(None);
    }
    build_commit(COMMIT, profile).map(Some)
}

/// The full id of the commit that a tag, a branch or a short id names.
pub fn resolve(revision: &str) -> Result<String> {
    let commit = format!("{revision}^{{commit}}");
    let output = git(&["rev-parse", "--verify", "--end-of-options", &commit]).output()?;
    ensure!(output.status.success(), "this checkout has no commit {revision}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Returns the folder of a commit's binaries, which are built once and then kept.
pub fn build_commit(commit: &str, profile: Profile) -> Result<PathBuf> {
    let folder = workspace::target().join(format!("released/{commit:.7}"));
    let binaries = folder.join(profile.folder());
    // `cargo xtask compile` may be building them at this moment.
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    if binaries.exists() {
        return Ok(binaries);
    }
    let source = folder.join("source");
    if source.exists() {
        fs::remove_dir_all(&source)?;
    }
    fs::create_dir_all(&source)?;
    let archive = source.join("source.tar");
    workspace::run(git(&["archive", commit, "--output"]).arg(&archive))?;
    workspace::run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&source))?;

    // In a shared target folder, cargo would take this checkout's crates for the released ones.
    let target = source.join("target");
    let built = target.join(profile.folder());
    copy_dependencies(&workspace::target().join(profile.folder()), &built)?;
    let mut cargo = workspace::cargo(&["build", "--locked"]);
    cargo.args(profile.build_flags()).current_dir(&source).env("CARGO_TARGET_DIR", &target);
    workspace::run(cargo.env("CARGO_INCREMENTAL", "0"))?;

    // One rename, so that an interrupted build never looks complete.
    let finished = source.join("binaries");
    fs::create_dir(&finished)?;
    for program in PROGRAMS {
        fs::rename(built.join(program), finished.join(program))?;
    }
    fs::rename(finished, &binaries)?;
    fs::remove_dir_all(source)?;
    Ok(binaries)
}

fn git(arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.current_dir(workspace::root()).args(arguments);
    command
}

/// Copies the compiled third-party crates, with the file times by which cargo finds them fresh.
fn copy_dependencies(from: &Path, to: &Path) -> Result<()> {
    let is_third_party = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !["kubecred", "xtask", "end_to_end"].iter().any(|ours| name.contains(ours))
    };
    for part in [".fingerprint", "build", "deps"] {
        let entries = fs::read_dir(from.join(part)).into_iter().flatten().flatten();
        let names: Vec<_> = entries.filter(is_third_party).map(|it| it.file_name()).collect();
        if !names.is_empty() {
            fs::create_dir_all(to.join(part))?;
            let mut copy = Command::new("cp");
            workspace::run(
                copy.current_dir(from.join(part)).arg("-Rp").args(names).arg(to.join(part)),
            )?;
        }
    }
    Ok(())
}

fn replace_daemon(released: &Path, current: &Path) -> Result<()> {
    let rancher = Rancher::start(Generation::V2_12);
    let ann = rancher.add_user("ann");
    let server = format!("--server={}", rancher.host());
    let calls = ["c-1", "c-2"].map(|cluster| {
        rancher.add_cluster(Cluster::new(cluster, cluster));
        ["token", &server, "--cluster", cluster]
    });
    let person = Person::new(released);
    person.login(&rancher, &ann);
    let first_token = rancher.tokens().remove(0).name;
    let tokens = calls.map(|call| person.plugin(&call).success().token());
    let released_daemon = person.daemon_pid().context("the released daemon did not start")?;
    let created = rancher.tokens_created();

    let start = |index: usize| person.spawn(current.join("kubecred-exec"), &calls[index % 2]);
    let running: Vec<_> = (0..CONCURRENT_CALLS).map(start).collect();
    for (call, token) in running.into_iter().zip(tokens.iter().cycle()) {
        let outcome = call.wait();
        ensure!(outcome.code == 0, "a call failed during the upgrade: {outcome}");
        ensure!(outcome.token() == *token, "a token was lost in the upgrade");
    }
    wait_until("the first token's replacement", PATIENCE, || rancher.token(&first_token).is_none());
    ensure!(rancher.tokens_created() == created + 1, "the upgrade created other tokens");

    let kubecred = |arguments: &[&str]| person.run(current.join("kubecred"), arguments).success();
    // No lease has this life yet, so the call needs the login.
    kubecred(&["token", &server, "--ttl=2h"]);
    let daemon = kubecred(&["daemon", "status", "-o", "json"]).json()["pid"].take();
    kubecred(&["daemon", "stop"]);
    ensure!(
        daemon != released_daemon,
        "no call failed, but the released daemon was not replaced: this checkout's protocol \
         number and version are no higher than the release's"
    );
    Ok(())
}
