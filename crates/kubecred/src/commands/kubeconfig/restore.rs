//! `kubeconfig restore`.

use std::collections::BTreeSet;

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::Problem;
use kubecred_sources::shell_words;
use serde_json::Value;

use super::record::{Record, Step, real_path};
use super::{Editing, Summary, referrer};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also put back entries that you have changed since, and lose those changes
    #[arg(long)]
    force: bool,
    /// Keep the converted entries, and delete the record of the old ones with its tokens
    #[arg(long, conflicts_with_all = ["force", "dry_run"])]
    forget: bool,
    #[command(flatten)]
    editing: Editing,
}

enum Outcome {
    Undone,
    /// The entry is as it was before.
    Needless,
    Left(String),
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let editing = &arguments.editing;
    let mut record = if editing.dry_run { Record::peek()? } else { Record::lock()? };
    let files: Vec<_> = editing.files()?.paths().iter().map(|path| real_path(path)).collect();
    let (steps, others): (Vec<_>, Vec<_>) =
        record.steps.drain(..).partition(|step| files.contains(&step.file));
    let elsewhere: BTreeSet<_> = others.iter().map(|it| it.file.display().to_string()).collect();
    record.steps = others;
    if steps.is_empty() {
        output::note("Nothing to restore: no conversion of this kubeconfig is on record.");
    } else if arguments.forget {
        record.save()?;
        output::note("Deleted the old entries from the record. They can no longer be restored.");
    } else {
        let mut edit = editing.begin()?;
        let (left, summary) = undo_all(&mut edit, steps, arguments.force);
        if !editing.finish(edit, &summary)? {
            output::note("Nothing was restored.");
        }
        record.steps.extend(left);
        if !editing.dry_run {
            record.save()?;
        }
    }
    for file in elsewhere {
        let file = shell_words(&[file]);
        output::note(&format!("note: another file was converted; for it, add --kubeconfig {file}"));
    }
    Ok(())
}

/// Returns the steps that stay on record.
fn undo_all(edit: &mut Transaction, mut steps: Vec<Step>, force: bool) -> (Vec<Step>, Summary) {
    // Old users come back first, then their contexts, and then the users split off can go.
    steps.sort_by_key(|step| (step.before.is_some(), step.section == Section::Users));
    let (mut left, mut summary) = (Vec::new(), Summary::default());
    for step in steps.into_iter().rev() {
        let entry = format!("{} {}", step.section, step.name);
        let (lines, line) = match undo(edit, &step, force, &left) {
            Outcome::Needless => continue,
            Outcome::Undone if step.before.is_some() => {
                (&mut summary.changes, format!("  restore {entry}"))
            }
            Outcome::Undone => (&mut summary.changes, format!("  remove  {entry}")),
            Outcome::Left(why) => {
                left.push(step);
                (&mut summary.notes, format!("{entry} was left as it is: {why}"))
            }
        };
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    left.reverse();
    (left, summary)
}

fn undo(edit: &mut Transaction, step: &Step, force: bool, left: &[Step]) -> Outcome {
    let Step { file, section, name, before, after } = step;
    let now = edit.get(*section, name).map(essence);
    if now == before.as_ref().map(|source| essence(source.value())) {
        return Outcome::Needless;
    }
    if edit.file_of(*section, name).is_some_and(|owner| real_path(owner) != *file) {
        let file = shell_words(&[file.display().to_string()]);
        return Outcome::Left(format!("another file defines it first; add --kubeconfig {file}"));
    }
    if !force && now != Some(essence(after)) {
        let what = if now.is_some() { "changed" } else { "been removed" };
        return Outcome::Left(format!("it has {what} since; --force puts the old one back"));
    }
    match before {
        Some(source) => {
            let user = source.value()["user"].as_str().filter(|_| *section == Section::Contexts);
            // A user that stays converted may be limited to another cluster.
            let is_unfit = |user: &&str| {
                edit.get(Section::Users, user).is_none()
                    || left.iter().any(|it| it.section == Section::Users && it.name == *user)
            };
            if let Some(user) = user.filter(is_unfit) {
                return Outcome::Left(format!("its old user {user} was not restored"));
            }
            edit.restore(source);
        }
        None => match referrer(edit, *section, name) {
            Some(context) => return Outcome::Left(format!("context {context} uses it")),
            None => drop(edit.remove(*section, name)),
        },
    }
    Outcome::Undone
}

/// An entry without the defaults that kubectl spells out whenever it saves a file.
fn essence(value: &Value) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let is_default = |key: &str, value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        _ => value == "" || key == "interactiveMode" && value == "IfAvailable",
    };
    let telling = fields.iter().filter(|(key, value)| !is_default(key, value));
    telling.map(|(key, value)| (key.clone(), essence(value))).collect()
}
