//! `kubeconfig sync | convert | restore`.

mod convert;
mod record;
mod restore;
mod sync;

use std::path::{Path, PathBuf};

use kubecred_kubeconfig::{Error, FileList, Section, Transaction};
use kubecred_protocol::{Call, Problem};
use kubecred_sources::{kubeconfig_files, kubeconfig_problem};
use serde_json::{Value, json};

pub use sync::offer_contexts;

use super::shim::plugin_path;
use crate::output;

const EXEC_VERSION: &str = "client.authentication.k8s.io/v1";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add, update and remove a context for each of a Rancher server's clusters
    Sync(sync::Arguments),
    /// Move `rancher token`, embedded Rancher tokens and kubelogin entries over to kubecred
    Convert(convert::Arguments),
    /// Undo `convert`
    Restore(restore::Arguments),
}

pub fn run(command: &Command) -> Result<(), Problem> {
    match command {
        Command::Sync(arguments) => sync::run(arguments),
        Command::Convert(arguments) => convert::run(arguments),
        Command::Restore(arguments) => restore::run(arguments),
    }
}

/// The flags that all three commands take.
#[derive(Default, clap::Args)]
#[command(next_display_order = 900)]
struct Editing {
    /// The file to change [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Print a diff, with secrets hidden, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// What an edit did, and what the person should know about it.
#[derive(Default)]
struct Summary {
    changes: Vec<String>,
    notes: Vec<String>,
}

impl Editing {
    fn files(&self) -> Result<FileList, Problem> {
        kubeconfig_files(&Call::here(&[]), self.kubeconfig.as_deref())
    }

    /// kubectl is locked out until the result is dropped, so nothing slow may follow.
    fn begin(&self) -> Result<Transaction, Problem> {
        let open = if self.dry_run { Transaction::dry_run } else { Transaction::begin };
        open(&self.files()?).explained()
    }

    /// Saves, or in a dry run prints the diff. Says whether there was a change.
    fn finish(&self, edit: Transaction, summary: &Summary) -> Result<bool, Problem> {
        let mut lines = summary.changes.clone();
        let has_changed = if self.dry_run {
            let changes = edit.changes().explained()?;
            drop(edit);
            changes.iter().try_for_each(|change| output::bytes(change.diff.as_bytes()))?;
            lines.extend(changes.first().map(|_| "This was a dry run: nothing was saved.".into()));
            !changes.is_empty()
        } else {
            let saved = edit.commit().explained()?;
            lines.extend(saved.iter().map(|path| format!("Saved {}.", path.display())));
            !saved.is_empty()
        };
        lines.extend(summary.notes.iter().map(|note| format!("note: {note}")));
        for line in &lines {
            output::note(line);
        }
        Ok(has_changed)
    }
}

trait Explained<T> {
    fn explained(self) -> Result<T, Problem>;
}

impl<T> Explained<T> for Result<T, Error> {
    fn explained(self) -> Result<T, Problem> {
        self.map_err(|error| kubeconfig_problem(&error))
    }
}

/// How an exec entry should name the plugin: bare if PATH leads to it, else in full.
fn plugin_command() -> Result<String, Problem> {
    let path = plugin_path()?;
    let bare = path.file_stem().filter(|name| which::which(name).is_ok_and(|found| found == path));
    path_text(bare.map_or(path.as_path(), Path::new))
}

fn path_text(path: &Path) -> Result<String, Problem> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Problem::lasting(format!("{} is not UTF-8, so no kubeconfig can name it", path.display()))
            .hint("move it to another folder")
    })
}

fn new_exec(command: &str, arguments: &[String]) -> Value {
    json!({
        "apiVersion": EXEC_VERSION,
        "command": command,
        "args": arguments,
        "interactiveMode": "IfAvailable",
    })
}

/// A context that names this cluster or user.
fn referrer(edit: &Transaction, section: Section, name: &str) -> Option<String> {
    let (key, mut contexts) = (section.to_string(), edit.names(Section::Contexts).into_iter());
    contexts.find(|context| edit.get(Section::Contexts, context).is_some_and(|it| it[&key] == name))
}

/// `wanted`, or the first of `wanted-2`, `wanted-3` and so on that no entry has.
fn free_name(edit: &Transaction, section: Section, wanted: &str) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while edit.get(section, &name).is_some() {
        number += 1;
        name = format!("{wanted}-{number}");
    }
    name
}
