//! `cargo xtask test`.

use std::io::{self, Seek};
use std::process::Command;

use anyhow::{Result, ensure};
use kubecred_testbed::{Tool, keycloak, libraries, oidc, tools};

use crate::{released, workspace};

/// The end-to-end tests mostly wait for tokens to age, so more of them run than there are cores.
const THREADS: &str = "--test-threads=12";

/// Filters for the tests that wait for a minute or longer and use little processor time. Tests
/// start in the order of their names, so the whole run would end by waiting for some of these.
/// They get a process of their own instead, which starts them all at once.
const LONG_TESTS: [&str; 8] = [
    "export::refresh::a_running_client_that_cannot_see_kubecred_never_fails",
    "export::ssh::a_host_removes_the_folder_when_this_side_falls_silent",
    "rancher::logins::a_rolling_login_ends_when_unused",
    "rancher::logins::a_short_login_rolls_to_the_end_of_a_session",
    "rancher::main_job::kubectl_keeps_working_while_every_token_expires",
    "service_account::parents::a_plugin_whose_token_has_ended_runs_again_only_for_a_rotation",
    "service_account::rotation::an_idle_account_follows_the_signer_within_five_minutes",
    "wrap::a_steady_caller_never_runs_the_plugin_again",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    tools::install(&Tool::ALL);
    oidc::install();
    keycloak::install();
    libraries::install();
    if !arguments.filters.is_empty() {
        return workspace::run(cargo_test().args(&arguments.filters));
    }
    workspace::build_tests()?;
    run_every_test()?;
    released::upgrade()
}

/// One process runs the tests that match [`LONG_TESTS`] and another skips them, so each test runs
/// once, whatever that list holds.
fn run_every_test() -> Result<()> {
    let mut long_output = tempfile::tempfile()?;
    let mut long_tests = cargo_test();
    long_tests.args(LONG_TESTS).stdout(long_output.try_clone()?).stderr(long_output.try_clone()?);
    let mut long_tests = long_tests.spawn()?;

    let skips = LONG_TESTS.map(|filter| format!("--skip={filter}"));
    let other_tests = workspace::run(cargo_test().args(skips));

    let status = long_tests.wait()?;
    println!("The longest tests, which ran beside the others:");
    long_output.rewind()?;
    io::copy(&mut long_output, &mut io::stdout())?;
    other_tests?;
    ensure!(status.success(), "one of the longest tests failed ({status})");
    Ok(())
}

fn cargo_test() -> Command {
    workspace::cargo(&["test", "--locked", "--workspace", "--no-fail-fast", "--", THREADS])
}
