//! `admin audit`: what is risky about a server's tokens and settings, and how to fix it.

mod checks;
mod findings;
mod tally;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use kubecred_api::rancher::settings::{self, TOKEN_HASHING};
use kubecred_console::output::{self, Format, count, line};
use kubecred_console::runtime::block_on;
use kubecred_protocol::Result;
use kubecred_sources::parse_duration;
use serde_json::json;

use super::last_use::UsePeriod;
use super::lifetimes::Lifetimes;
use super::target::TargetFlags;
use super::users::{Users, summarize};
use crate::api::{RETENTION_SETTINGS, SERVER_URL, SERVER_VERSION};
use crate::services::Services;
use checks::Severity;
use findings::{Audit, Finding};
use tally::Tally;

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 1 if a finding is serious, or if some tokens could not be read.

Examples:
  kubecred admin audit rancher.example.com --account admin
  kubecred admin audit --context local -o json"
)]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with_all = ["server", "context"])]
    host: Option<String>,
    /// Report a token as unused after this long, and as in use until then
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = parse_duration)]
    unused_for: Duration,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<ExitCode> {
    let target = &arguments.target.connect_to_read(services, arguments.host.as_deref())?;
    let (audit, ext_error) = block_on(async {
        let cluster = &target.cluster;
        let (users, settings, hashing) =
            tokio::join!(Users::load(cluster), cluster.settings(), cluster.token_hashing());
        let (users, lifetimes) = (users?, Lifetimes(settings?));
        let is_hashing_on = hashing?.is_some_and(|feature| feature.is_on);
        let mut tally = Tally::new(UsePeriod::ending(cluster.now(), arguments.unused_for));
        let ext_error = target.visit_tokens(|token| tally.add(token, &users, &lifetimes)).await?;
        let is_complete = ext_error.is_none();
        Ok((Audit { target, users, lifetimes, is_hashing_on, tally, is_complete }, ext_error))
    })?;
    let (findings, notes) = (audit.findings(), audit.notes());
    let (tokens, users) = (audit.tally.total, audit.tally.by_user.len());
    let serious = findings.iter().filter(|it| it.severity == Severity::Serious).count();
    if arguments.format.is_json() {
        output::json(&json!({
            "tokens": tokens, "users": users, "serious": serious, "findings": findings,
            "notes": notes, "complete": audit.is_complete,
            "server": audit.lifetimes.value(SERVER_URL).unwrap_or(&target.name),
            "server_version": audit.lifetimes.value(SERVER_VERSION),
            "kubecred_version": env!("CARGO_PKG_VERSION"),
            "audited_at": target.cluster.now(),
            "period_start": audit.tally.period.start,
            "settings": audited_settings(&audit),
            "checks": audit.results(&findings),
        }))?;
    } else {
        let (tokens, users) = (count(tokens, "token"), count(users, "user"));
        line(&format!("Audited {tokens} of {users} on {}.", target.name))?;
        line("")?;
        findings.iter().try_for_each(print_finding)?;
        if !findings.is_empty() {
            line("")?;
        }
        notes.iter().try_for_each(|note| line(note))?;
        let warnings = count(findings.len() - serious, "warning");
        line(&format!("{}, {warnings}.", count(serious, "serious finding")))?;
    }
    ext_error.map_or(Ok(ExitCode::from(u8::from(serious > 0))), Err)
}

/// The values in effect, as Rancher stores them.
fn audited_settings(audit: &Audit<'_>) -> BTreeMap<&'static str, String> {
    let names = settings::ALL.into_iter().chain(RETENTION_SETTINGS);
    let present =
        names.filter_map(|name| Some((name, audit.lifetimes.find(name)?.setting.value.clone())));
    present.chain([(TOKEN_HASHING, audit.is_hashing_on.to_string())]).collect()
}

fn print_finding(finding: &Finding) -> Result<()> {
    let label = match finding.severity {
        Severity::Serious => "SERIOUS",
        Severity::Warning => "warning",
    };
    let separator = if finding.users.is_empty() { "" } else { ": " };
    line(&format!("{label}  {}{separator}{}", finding.summary, summarize(&finding.users)))?;
    line(&format!("         fix: {}", finding.command))?;
    finding.caution.map_or(Ok(()), |caution| line(&format!("         {caution}")))
}
