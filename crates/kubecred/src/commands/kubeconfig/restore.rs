//! `kubeconfig restore`: puts back the entries that `convert` replaced.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::Result;
use kubecred_sources::shell_words;
use serde_json::Value;

use crate::kubeconfig::edit::{EditFlags, Summary};
use crate::kubeconfig::entries::contexts_using;
use crate::kubeconfig::record::{EntryChange, UndoRecord, canonical_path};
use crate::kubeconfig::sync::release_adopted;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubecred kubeconfig restore --dry-run")]
pub struct Arguments {
    /// Also put back entries that you have changed since, and lose those changes
    #[arg(long)]
    force: bool,
    /// Keep the converted entries, and delete the record of the old ones with its tokens
    #[arg(long, conflicts_with_all = ["force", "dry_run"])]
    forget: bool,
    #[command(flatten)]
    edit_flags: EditFlags,
}

pub fn run(Arguments { force, forget, edit_flags }: &Arguments) -> Result<()> {
    let mut record =
        if edit_flags.dry_run { UndoRecord::read_only()? } else { UndoRecord::lock()? };
    let files: Vec<_> = edit_flags.files()?.paths().iter().map(|it| canonical_path(it)).collect();
    let changes: Vec<_> = record.changes.extract_if(.., |it| files.contains(&it.file)).collect();
    let other_files: BTreeSet<_> = record.changes.iter().map(|it| it.file.clone()).collect();
    if changes.is_empty() {
        output::message("Nothing to restore: no conversion of this kubeconfig is on record.");
    } else if *forget {
        record.save()?;
        output::message("Deleted the old entries from the record. They can no longer be restored.");
    } else {
        let (_signals, mut edit) = edit_flags.begin()?;
        let renames = release_contexts(&mut edit, &changes, *force)?;
        let (skipped, mut summary) = undo_all(&mut edit, changes, *force);
        summary.changes.extend(renames);
        if !edit_flags.finish(edit, summary)? {
            output::message("Nothing was restored.");
        }
        record.changes.extend(skipped);
        if !edit_flags.dry_run {
            record.save()?;
        }
    }
    for file in other_files {
        let flag = format!("--kubeconfig {}", shell_words(&[file.display().to_string()]));
        output::message(&format!("note: another file was converted; to restore it, add {flag}"));
    }
    Ok(())
}

/// Undoes `sync`'s adoption of the contexts whose users will be restored.
fn release_contexts(
    edit: &mut Transaction,
    changes: &[EntryChange],
    force: bool,
) -> Result<Vec<String>> {
    let is_unchanged = |change: &EntryChange| {
        edit.get(Section::Users, &change.name).map(without_defaults)
            == Some(without_defaults(&change.after))
    };
    let users =
        changes.iter().filter(|it| it.section == Section::Users && (force || is_unchanged(it)));
    let users = users.map(|change| change.name.as_str()).collect();
    release_adopted(edit, &users)
}

/// What the earlier steps of a restore have left in place.
#[derive(Default)]
struct Remaining {
    converted_users: HashSet<String>,
    /// For each user, a context that uses it. Filled lazily, after all contexts are restored.
    context_by_user: OnceCell<HashMap<String, String>>,
}

/// Returns the changes that could not be undone, which stay on record, and the summary.
fn undo_all(
    edit: &mut Transaction,
    mut changes: Vec<EntryChange>,
    force: bool,
) -> (Vec<EntryChange>, Summary) {
    // The loop restores users, then the contexts that refer to them, then removes added users.
    changes.sort_by_key(|change| (change.before.is_some(), change.section == Section::Users));
    let (mut skipped, mut summary) = (Vec::new(), Summary::default());
    let (mut remaining, mut reported) = (Remaining::default(), HashSet::new());
    for change in changes.into_iter().rev() {
        let current = edit.get(change.section, &change.name).map(without_defaults);
        if current == change.before.as_ref().map(|before| without_defaults(before.value())) {
            continue;
        }
        let entry = format!("{} {}", change.section, change.name);
        let (lines, line) = if let Some(reason) = reason_to_skip(edit, &change, force, &remaining) {
            if change.section == Section::Users {
                remaining.converted_users.insert(change.name.clone());
            }
            skipped.push(change);
            (&mut summary.notes, format!("{entry} was left as it is: {reason}"))
        } else if let Some(before) = &change.before {
            edit.restore(before);
            if change.is_token_deleted {
                summary.notes.push(format!(
                    "the token of {entry} has been deleted at Rancher, so it no longer works; \
                     download a new kubeconfig, or convert this one again"
                ));
            }
            (&mut summary.changes, format!("  restore {entry}"))
        } else {
            edit.remove(change.section, &change.name);
            (&mut summary.changes, format!("  remove  {entry}"))
        };
        if reported.insert(line.clone()) {
            lines.push(line);
        }
    }
    skipped.reverse();
    (skipped, summary)
}

/// Why undoing this change would lose the user's edits or break a context, if it would.
fn reason_to_skip(
    edit: &Transaction,
    change: &EntryChange,
    force: bool,
    remaining: &Remaining,
) -> Option<String> {
    let EntryChange { file, section, name, before, after, .. } = change;
    if edit.file_of(*section, name).is_some_and(|defining| canonical_path(defining) != *file) {
        let file = shell_words(&[file.display().to_string()]);
        return Some(format!("another file defines it first; add --kubeconfig {file}"));
    }
    let current = edit.get(*section, name).map(without_defaults);
    if !force && current != Some(without_defaults(after)) {
        let what = if current.is_some() { "changed" } else { "been removed" };
        return Some(format!("it has {what} since; --force puts the old one back"));
    }
    let Some(before) = before else {
        let contexts =
            remaining.context_by_user.get_or_init(|| contexts_using(edit, Section::Users));
        return contexts.get(name).map(|it| format!("context {it} uses it"));
    };
    // A context must not return to a user that stays converted, perhaps for another cluster.
    let user = before.value()["user"].as_str().filter(|_| *section == Section::Contexts)?;
    (remaining.converted_users.contains(user) || edit.get(Section::Users, user).is_none())
        .then(|| format!("its old user {user} was not restored"))
}

/// An entry without the default values that kubectl adds whenever it saves a file.
fn without_defaults(entry: &Value) -> Value {
    let Value::Object(fields) = entry else { return entry.clone() };
    let is_default = |key: &str, value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        _ => value == "" || key == "interactiveMode" && value == "IfAvailable",
    };
    let fields = fields.iter().filter(|(key, value)| !is_default(key, value));
    fields.map(|(key, value)| (key.clone(), without_defaults(value))).collect()
}
