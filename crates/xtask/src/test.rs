//! `cargo xtask test`.

use anyhow::Result;
use kubecred_testbed::{Tool, keycloak, oidc, tools};

use crate::{released, workspace};

/// The end-to-end tests mostly wait for tokens to age, so more of them run than there are cores.
const THREADS: &str = "--test-threads=12";

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    tools::install(&Tool::ALL);
    oidc::install();
    keycloak::install();
    let mut test =
        workspace::cargo(&["test", "--locked", "--workspace", "--no-fail-fast", "--", THREADS]);
    workspace::run(test.args(&arguments.filters))?;
    if arguments.filters.is_empty() { released::upgrade() } else { Ok(()) }
}
