//! What `admin revoke` prints: the plan before it asks, and the counts at the end.

use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_api::rancher::{TokenKind, TokenRecord};
use kubecred_console::output::{self, Format, Sequence, count};
use kubecred_console::progress::MAX_PLAN_ROWS;
use kubecred_protocol::{Error, Result};
use serde::Serialize;

use super::plan::{Action, Plan, State};
use crate::admin::rows::{self, Row};
use crate::admin::selection::Directory;
use crate::admin::target::Target;
use crate::admin::users::{shorten, summarize};

const MAX_SPARED_NAMES: usize = 5;
/// Errors for different tokens mostly differ only in the token's name.
const MAX_ERRORS: usize = 3;

pub struct Report<'a> {
    pub target: &'a Target,
    pub directory: &'a Directory,
    pub format: Format,
}

#[derive(Serialize)]
struct Outcome<'a, Tokens> {
    action: Action,
    dry_run: bool,
    done: usize,
    failed: usize,
    spared: usize,
    pending: usize,
    notes: &'a [String],
    errors: Vec<&'a str>,
    tokens: Tokens,
}

#[derive(Serialize)]
struct TokenOutcome<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    state: State,
}

impl Report<'_> {
    pub fn print_plan(&self, plan: &Plan<'_>, is_dry_run: bool) -> Result<()> {
        let (total, verb) = (plan.pending().count(), plan.action.imperative().to_lowercase());
        let mut lines = Vec::new();
        if total == 0 {
            lines.push(format!("There is no token to {verb} on {}.", self.target.name));
        } else {
            let shown = if is_dry_run && !self.format.is_json() { total } else { MAX_PLAN_ROWS };
            for line in rows::table(plan.pending().take(shown), self.directory) {
                output::line_beside(self.format, &line)?;
            }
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
        lines.extend(spared(plan, State::SparedExpired, "that expired, and would not work again"));
        let reason = "whose life Rancher would cut, for good, to today's maximum";
        lines.extend(spared(plan, State::SparedLongLived, reason));
        if plan.unchanged > 0 {
            let tokens = count(plan.unchanged, "token");
            lines.push(format!("Already {}: {tokens}.", plan.action.participle()));
        }
        lines.extend(plan.notes.iter().cloned());
        if total > 0 {
            lines.extend(self.warnings(plan));
            lines.extend(plan.errors.0.iter().map(|error| format!("Incomplete: {error}")));
        }
        lines.iter().try_for_each(|line| output::line_beside(self.format, line))
    }

    fn warnings(&self, plan: &Plan<'_>) -> Vec<String> {
        let tokens = || plan.pending().map(|entry| &entry.record);
        let mut warnings: Vec<_> =
            tokens().filter_map(|token| self.shortened_life_warning(plan, token)).collect();
        if plan.action == Action::Enable {
            warnings.push("This includes any that Rancher or another person disabled.".into());
            return warnings;
        }
        let credential_ids = self.target.credential_ids();
        for token in tokens() {
            if token.kind == TokenKind::System {
                warnings.push(format!("Warning: Rancher itself uses {}.", token.id));
            } else if token.has_owner {
                warnings.push(format!("Warning: {} names an object that needs it.", token.id));
            } else if credential_ids.contains(&token.id) {
                warnings.push(format!("Warning: this command uses {}.", token.id));
            }
        }
        warnings.extend(ended_logins(plan));
        if plan.ends_logins {
            warnings.push(
                "A token's holder can create others with any description. Only deactivating the \
                 user stops a hostile client."
                    .into(),
            );
        }
        warnings
    }

    fn shortened_life_warning(&self, plan: &Plan<'_>, token: &TokenRecord) -> Option<String> {
        let life = plan.shortened_life(token)?;
        let end = token.created.and_then(|created| created.checked_add(life).ok());
        let effect = if end.is_some_and(|end| end <= self.target.cluster.now()) {
            "It is older than that, so it will never work again."
        } else {
            "That cannot be undone."
        };
        let (id, life) = (&token.id, output::duration(life));
        Some(format!(
            "Warning: Rancher will cut the life of {id} to {life} from its creation. {effect}"
        ))
    }

    /// Prints the counts, and fails if anything went wrong.
    pub fn finish(&self, mut plan: Plan<'_>, dry_run: bool, has_run: bool) -> Result<()> {
        if plan.action == Action::Delete && has_run {
            self.target.services.note_deleted_tokens(
                &plan.in_state(State::Done).map(|it| &*it.record.id).collect::<Vec<_>>(),
            );
        }
        let [done, failed, pending] =
            [State::Done, State::Failed, State::Pending].map(|it| plan.in_state(it).count());
        let spared = plan.states.iter().filter(|state| State::SPARED.contains(state)).count();
        if self.format.is_json() {
            let tokens = Sequence(plan.items().map(|(entry, state)| TokenOutcome {
                row: Row::new(entry, self.directory),
                state,
            }));
            let errors = plan.errors.0.iter().map(|error| error.message.as_str()).collect();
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
            let others =
                [(plan.in_state(State::Gone).count(), "already deleted"), (pending, "not reached")];
            let others = others.iter().filter(|(number, _)| *number > 0);
            let left = others
                .map(|(number, what)| format!(", {number} {what}"))
                .collect::<Vec<_>>()
                .concat();
            let participle = plan.action.participle();
            output::line(&format!(
                "Result: {done} {participle}, {failed} failed, {spared} spared{left}."
            ))?;
        } else if pending > 0 {
            output::line(&format!("Nothing was {}.", plan.action.participle()))?;
        }
        let last = plan.errors.0.pop();
        plan.errors.0.iter().take(MAX_ERRORS - 1).for_each(Error::print);
        last.map_or(Ok(()), Err)
    }
}

/// Says how many logins the plan ends, and which of its tokens several logins share.
fn ended_logins(plan: &Plan<'_>) -> Vec<String> {
    let (mut logins, mut lines) = (HashSet::new(), Vec::new());
    for entry in plan.pending().filter(|entry| entry.record.is_live()) {
        let chains: Vec<_> = entry.dependent_logins().collect();
        logins.extend(chains.iter().map(|chain| (&entry.record.user, chain.chain_id)));
        if chains.len() > 1 {
            let machines: BTreeSet<_> = chains.iter().map(|it| shorten(it.machine)).collect();
            let machines = Vec::from_iter(machines).join(", ");
            lines.push(format!(
                "{} logins share {}: on {machines}.",
                chains.len(),
                entry.record.id
            ));
        }
    }
    if !logins.is_empty() {
        lines.insert(0, format!("This ends {}.", count(logins.len(), "kubecred login")));
    }
    lines
}

fn spared(plan: &Plan<'_>, state: State, reason: &str) -> Option<String> {
    let total = plan.in_state(state).count();
    let names: Vec<_> =
        plan.in_state(state).take(MAX_SPARED_NAMES).map(|it| &*it.record.id).collect();
    let more = if total > names.len() { ", ..." } else { "" };
    let (tokens, names) = (count(total, "token"), names.join(", "));
    (total > 0).then(|| format!("Spared, unless you name each: {tokens} {reason} ({names}{more})."))
}
