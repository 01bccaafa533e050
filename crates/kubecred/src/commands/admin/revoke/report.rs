//! What `admin revoke` prints: the plan before it asks, and the counts at the end.

use std::collections::HashMap;

use kubecred_api::rancher::TokenKind;
use kubecred_protocol::{Error, Result};
use serde::Serialize;

use super::plan::{Action, Plan, State};
use crate::commands::admin::rows::{self, Row};
use crate::commands::admin::selection::Directory;
use crate::commands::admin::target::Target;
use crate::commands::admin::users::summarize;
use crate::commands::bulk_change::MAX_PLAN_ROWS;
use crate::commands::kubeconfig::note_deleted_tokens;
use crate::output::{self, Format, count};

const MAX_SPARED_NAMES: usize = 5;
/// Errors for different tokens mostly differ only in the token's name.
const MAX_ERRORS: usize = 3;

pub struct Report<'a> {
    pub target: &'a Target,
    pub directory: &'a Directory,
    pub format: Format,
    /// Whether the command is meant to cut off a user, a machine or a login.
    pub ends_logins: bool,
}

#[derive(Serialize)]
struct Outcome<'a> {
    action: Action,
    dry_run: bool,
    done: usize,
    failed: usize,
    spared: usize,
    pending: usize,
    notes: &'a [String],
    errors: Vec<&'a str>,
    tokens: Vec<TokenOutcome<'a>>,
}

#[derive(Serialize)]
struct TokenOutcome<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    state: State,
}

impl Report<'_> {
    pub fn print_plan(&self, plan: &Plan, is_dry_run: bool) -> Result<()> {
        let (total, verb) = (plan.pending().count(), plan.action.imperative().to_lowercase());
        let mut lines = Vec::new();
        if total == 0 {
            lines.push(format!("There is no token to {verb} on {}.", self.target.name));
        } else {
            let shown = if is_dry_run && !self.format.is_json() { total } else { MAX_PLAN_ROWS };
            let table = rows::table(plan.pending().take(shown), self.directory);
            lines.extend(table.lines().map(str::to_owned));
            if total > shown {
                lines.push(format!("... and {} more; --dry-run lists them all.", total - shown));
            }
            let mut by_owner = HashMap::new();
            plan.pending().for_each(|it| *by_owner.entry(&*it.record.user).or_default() += 1);
            let (tokens, owners) = (count(total, "token"), self.directory.users.ranked(by_owner));
            lines.push(String::new());
            lines.push(format!(
                "Plan: {verb} {tokens} on {}: {}.",
                self.target.name,
                summarize(&owners)
            ));
        }
        lines.extend(spared(plan, State::SparedSystem, "that Rancher itself uses"));
        lines.extend(spared(plan, State::SparedInUse, "of the login that this command uses"));
        if plan.unchanged > 0 {
            let tokens = count(plan.unchanged, "token");
            lines.push(format!("Already {}: {tokens}.", plan.action.participle()));
        }
        lines.extend(plan.notes.iter().cloned());
        if total > 0 {
            lines.extend(self.warnings(plan));
            lines.extend(plan.errors.iter().map(|error| format!("Incomplete: {error}")));
        }
        lines.iter().try_for_each(|line| output::line_beside(self.format, line))
    }

    fn warnings(&self, plan: &Plan) -> Vec<String> {
        if plan.action == Action::Enable {
            return vec!["This includes any that Rancher or another person disabled.".into()];
        }
        let (credential_ids, mut warnings) = (self.target.credential_ids(), Vec::new());
        for token in plan.pending().map(|entry| &entry.record) {
            if token.kind == TokenKind::System {
                warnings.push(format!("Warning: Rancher itself uses {}.", token.id));
            } else if credential_ids.contains(&token.id) {
                warnings.push(format!("Warning: this command uses {}.", token.id));
            }
        }
        let logins = plan.pending().filter(|entry| {
            let is_login = entry.is_first_token() || entry.record.kind == TokenKind::KubecredLogin;
            is_login && entry.record.is_live()
        });
        let logins = logins.count();
        if logins > 0 {
            warnings.push(format!("This ends {}.", count(logins, "kubecred login")));
        }
        if self.ends_logins {
            warnings.push(
                "A token's holder can create others with any description. Only deactivating the \
                 user stops a hostile client."
                    .into(),
            );
        }
        warnings
    }

    /// Prints the counts, and fails if anything went wrong.
    pub fn finish(&self, mut plan: Plan, dry_run: bool, has_run: bool) -> Result<()> {
        if plan.action == Action::Delete && has_run {
            note_deleted_tokens(
                &plan.in_state(State::Done).map(|it| &it.record.id).collect::<Vec<_>>(),
            );
        }
        let [done, failed, pending] =
            [State::Done, State::Failed, State::Pending].map(|it| plan.in_state(it).count());
        let spared = plan.items.len() - done - failed - pending;
        if self.format.is_json() {
            let tokens = plan.items.iter();
            let tokens = tokens
                .map(|it| TokenOutcome {
                    row: Row::new(&it.entry, self.directory),
                    state: it.state,
                })
                .collect();
            let errors = plan.errors.iter().map(|error| error.message.as_str()).collect();
            let (action, notes) = (plan.action, &plan.notes);
            output::json(&Outcome {
                action,
                dry_run,
                done,
                failed,
                spared,
                pending,
                notes,
                errors,
                tokens,
            })?;
        } else if has_run {
            let left = if pending > 0 { format!(", {pending} not reached") } else { String::new() };
            let participle = plan.action.participle();
            output::line(&format!(
                "Result: {done} {participle}, {failed} failed, {spared} spared{left}."
            ))?;
        } else if pending > 0 {
            output::line(&format!("Nothing was {}.", plan.action.participle()))?;
        }
        let last = plan.errors.pop();
        plan.errors.iter().take(MAX_ERRORS - 1).for_each(Error::print);
        last.map_or(Ok(()), Err)
    }
}

fn spared(plan: &Plan, state: State, reason: &str) -> Option<String> {
    let total = plan.in_state(state).count();
    let names: Vec<_> =
        plan.in_state(state).take(MAX_SPARED_NAMES).map(|it| &*it.record.id).collect();
    let more = if total > names.len() { ", ..." } else { "" };
    let (tokens, names) = (count(total, "token"), names.join(", "));
    (total > 0).then(|| format!("Spared, unless you name each: {tokens} {reason} ({names}{more})."))
}
