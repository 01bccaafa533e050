//! `kubecred keys status`: printing the report once, or each time that it changes.

use std::process::ExitCode;
use std::time::Duration;

use kubecred_console::output::{self, Format};
use kubecred_protocol::Result;

use super::report::RotationReport;
use super::rotation::Phase;
use super::snapshot::SnapshotFlags;
use crate::services::Services;

pub const AFTER_HELP: &str = "Example:\n  kubecred keys status --context admin --watch\n\n\
    Exit status: 0 when nothing depends on an old key and no new key waits to sign, 3 until \
    then, 1 if the cluster could not be asked or lacks the key or namespace named.";
const EXIT_NOT_READY: u8 = 3;
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
/// An API server that is starting refuses requests until it has loaded its RBAC roles.
const MAX_REFUSALS: u32 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave legacy Secrets out
    #[arg(long, conflicts_with = "namespace")]
    no_secrets: bool,
    /// The id, or its start, of the key that is being replaced; the exit status is 3 while it signs
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    old_key: Option<String>,
    /// Print each change, until the old key can be removed or has been
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    flags: SnapshotFlags,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<ExitCode> {
    let Arguments { no_secrets, old_key, watch, flags, format } = arguments;
    let new_report = || {
        let snapshot = flags.read_key_state(services, !no_secrets, old_key.clone());
        snapshot.map(|snapshot| RotationReport::new(&snapshot, *no_secrets))
    };
    let mut report = new_report()?;
    report.print(*format)?;
    let (mut refusals, mut is_waiting) = (0, false);
    while *watch && (!report.ready || report.phase == Phase::Steady) {
        std::thread::sleep(WATCH_INTERVAL);
        match new_report() {
            Ok(next) => {
                if next != report {
                    output::line("")?;
                    next.print(*format)?;
                }
                (report, refusals, is_waiting) = (next, 0, false);
            }
            Err(error) if !error.is_transient() && refusals == MAX_REFUSALS => return Err(error),
            // Each step of a rotation restarts the API server.
            Err(error) => {
                refusals += u32::from(!error.is_transient());
                if !std::mem::replace(&mut is_waiting, true) {
                    output::message(&format!("Waiting for the cluster: {error}"));
                }
            }
        }
    }
    Ok(if report.ready { ExitCode::SUCCESS } else { EXIT_NOT_READY.into() })
}
