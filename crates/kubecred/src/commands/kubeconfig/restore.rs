//! `kubeconfig restore`: puts back the entries that `convert` replaced.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kubecred_kubeconfig::{FileList, Section, Transaction};
use kubecred_protocol::{Error, Result};
use kubecred_sources::kube_context::kubeconfig_error;
use kubecred_sources::shell_words;
use serde_json::Value;

use super::files::for_each_file;
use crate::kubeconfig::edit::{EditFlags, Summary};
use crate::kubeconfig::entries::contexts_using;
use crate::kubeconfig::record::{EntryChange, UndoRecord, canonical_path};
use crate::kubeconfig::sync::release_adopted;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred kubeconfig restore --dry-run
  kubecred kubeconfig restore --all")]
pub struct Arguments {
    /// The files to restore, each by itself [default: as for --kubeconfig]
    #[arg(value_name = "FILE", conflicts_with = "kubeconfig")]
    files: Vec<PathBuf>,
    /// Restore every converted file, and exit with 1 if an entry is left
    #[arg(long, conflicts_with_all = ["files", "kubeconfig"])]
    all: bool,
    /// Also put back entries that you have changed since, and lose those changes
    #[arg(long)]
    force: bool,
    /// Keep the converted entries, and delete the record of the old ones with its tokens
    #[arg(long, conflicts_with_all = ["force", "dry_run"])]
    forget: bool,
    #[command(flatten)]
    edit_flags: EditFlags,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { files, edit_flags, .. } = arguments;
    let mut record =
        if edit_flags.dry_run { UndoRecord::read_only()? } else { UndoRecord::lock()? };
    if arguments.all {
        return restore_all(arguments, &mut record);
    }
    let mut others = recorded_files(&record);
    for_each_file(files, edit_flags, "restored", |flags| {
        let list = flags.files()?;
        let on_record = list.paths().iter().filter(|path| others.remove(&canonical_path(path)));
        let path = list.destination();
        if on_record.count() == 0 && !files.is_empty() && !path.exists() {
            return Err(Error::permanent(format!("there is no kubeconfig at {}", path.display())));
        }
        restore(arguments, &mut record, &list)
    })?;
    for file in others {
        output::message(&format!(
            "note: {} was converted too; to restore it, name it or add --all",
            file.display()
        ));
    }
    Ok(())
}

fn restore_all(arguments: &Arguments, record: &mut UndoRecord) -> Result<()> {
    if record.changes.is_empty() {
        output::message("Nothing to restore: no conversion is on record.");
    }
    let (existing, gone): (BTreeSet<_>, BTreeSet<_>) = recorded_files(record)
        .into_iter()
        .partition(|file| arguments.forget || file.try_exists().unwrap_or(true));
    for file in gone {
        output::message(&format!("note: {} was converted, but is gone", file.display()));
    }
    let mut pending = existing.clone();
    // The usual kubeconfig comes first and as a whole, since its files may share entries.
    let usual = arguments.edit_flags.files()?;
    let mut lists = Vec::new();
    if usual.paths().iter().filter(|path| pending.remove(&canonical_path(path))).count() > 0 {
        lists.push(usual);
    }
    while let Some(file) = pending.pop_first() {
        lists.push(with_linked_files(file, &mut pending, &record.changes)?);
    }
    for list in lists {
        let names: Vec<_> = list.paths().iter().map(|path| path.display().to_string()).collect();
        output::message(&format!("{}:", names.join(", ")));
        if let Err(error) = restore(arguments, record, &list) {
            error.print();
        }
    }
    let left: Vec<_> =
        recorded_files(record).intersection(&existing).map(|it| it.display().to_string()).collect();
    if left.is_empty() {
        return Ok(());
    }
    Err(Error::permanent(format!("these files were not fully restored: {}", left.join(", ")))
        .hint("--force also puts back changed entries, and --forget deletes their undo record"))
}

fn recorded_files(record: &UndoRecord) -> BTreeSet<PathBuf> {
    record.changes.iter().map(|change| change.file.clone()).collect()
}

/// The file, and the pending files that must be restored with it because one has a converted
/// context whose user is in another. Those leave `pending`.
fn with_linked_files(
    file: PathBuf,
    pending: &mut BTreeSet<PathBuf>,
    changes: &[EntryChange],
) -> Result<FileList> {
    let users_in = |file: &Path| -> HashSet<&str> {
        let users = changes.iter().filter(|it| it.file == file && it.section == Section::Users);
        users.map(|change| change.name.as_str()).collect()
    };
    let uses_user_of = |file: &Path, other: &Path| {
        let (own, others) = (users_in(file), users_in(other));
        let contexts = changes.iter().filter(|change| change.file == file);
        let mut users = contexts.filter_map(|change| change.after["user"].as_str());
        users.any(|user| !own.contains(user) && others.contains(user))
    };
    let (mut paths, mut index) = (vec![file], 0);
    while let Some(file) = paths.get(index).cloned() {
        let is_linked = |other: &PathBuf| uses_user_of(&file, other) || uses_user_of(other, &file);
        paths.extend(pending.extract_if(.., is_linked));
        index += 1;
    }
    // Recorded paths are absolute, so no working folder is needed.
    if let [only] = paths.as_slice() {
        return Ok(FileList::single(only, Path::new("")));
    }
    let list = std::env::join_paths(paths).map_err(|error| Error::permanent(error.to_string()))?;
    FileList::new(Some(&list), None, Path::new("")).map_err(kubeconfig_error)
}

/// Restores one kubeconfig. What was skipped or could not be saved stays on record.
fn restore(arguments: &Arguments, record: &mut UndoRecord, list: &FileList) -> Result<()> {
    let Arguments { force, forget, edit_flags, .. } = arguments;
    let files: Vec<_> = list.paths().iter().map(|path| canonical_path(path)).collect();
    let is_in_list = |change: &EntryChange| files.contains(&change.file);
    let changes: Vec<_> = record.changes.iter().filter(|it| is_in_list(it)).cloned().collect();
    if changes.is_empty() {
        output::message("Nothing to restore: no conversion of this kubeconfig is on record.");
        return Ok(());
    }
    if *forget {
        record.changes.retain(|change| !is_in_list(change));
        record.save()?;
        output::message("Deleted the old entries from the record. They can no longer be restored.");
        return Ok(());
    }
    let (_signals, mut edit) = edit_flags.begin_with(list)?;
    let renames = release_contexts(&mut edit, &changes, *force)?;
    let (skipped, mut summary) = undo_all(&mut edit, changes, *force)?;
    summary.changes.extend(renames);
    if !edit_flags.finish(edit, summary)? {
        output::message("Nothing was restored.");
    }
    record.changes.retain(|change| !is_in_list(change));
    record.changes.extend(skipped);
    if edit_flags.dry_run { Ok(()) } else { record.save() }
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
) -> Result<(Vec<EntryChange>, Summary)> {
    // The loop restores users, then the contexts that refer to them, then removes added users.
    changes.sort_by_key(|change| (change.before.is_some(), change.section == Section::Users));
    let (mut skipped, mut summary) = (Vec::new(), Summary::default());
    let (mut remaining, mut reported) = (Remaining::default(), HashSet::new());
    for change in changes.into_iter().rev() {
        let current = edit.get(change.section, &change.name).map(without_defaults);
        if current == change.before.as_ref().map(|before| without_defaults(before.value())) {
            continue;
        }
        let is_changed = current != Some(without_defaults(&change.after));
        let changed_context = if is_changed { same_context(edit, &change).cloned() } else { None };
        let entry = format!("{} {}", change.section, change.name);
        let (lines, line) = if let Some(reason) = reason_to_skip(edit, &change, force, &remaining) {
            if change.section == Section::Users {
                remaining.converted_users.insert(change.name.clone());
            }
            skipped.push(change);
            (&mut summary.notes, format!("{entry} was left as it is: {reason}"))
        } else if let Some(before) = &change.before {
            if let Some(mut context) = changed_context {
                // The context keeps what was set on it since, such as a namespace.
                context["user"] = before.value()["user"].clone();
                edit.set(change.section, &change.name, context).map_err(kubeconfig_error)?;
            } else {
                edit.restore(before);
            }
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
    Ok((skipped, summary))
}

/// The changed context, if it still has the cluster and user that `convert` left it with.
fn same_context<'a>(edit: &'a Transaction, change: &EntryChange) -> Option<&'a Value> {
    let current = edit.get(change.section, &change.name)?;
    let is_same = ["cluster", "user"].iter().all(|key| current[key] == change.after[key]);
    (change.section == Section::Contexts && is_same).then_some(current)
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
    if !force && current != Some(without_defaults(after)) && same_context(edit, change).is_none() {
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
