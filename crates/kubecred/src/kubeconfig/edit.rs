//! Opening a kubeconfig for editing, and saving it or printing the diff.

use std::path::PathBuf;

use kubecred_kubeconfig::{FileList, Transaction};
use kubecred_os::check_may_create;
use kubecred_os::signals::DeferredSignals;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Error, Result};
use kubecred_sources::kube_context::{kubeconfig_error, kubeconfig_files};

use crate::output;

#[derive(Default, clap::Args)]
#[command(next_display_order = 910)]
pub struct EditFlags {
    /// The file to change [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Print a diff, with secrets hidden, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The lines that tell the user what an edit changed, and what else they should know.
#[derive(Default)]
pub struct Summary {
    pub changes: Vec<String>,
    pub notes: Vec<String>,
}

impl EditFlags {
    pub fn files(&self) -> Result<FileList> {
        kubeconfig_files(&current_invocation(&[]), self.kubeconfig.as_deref())
    }

    /// kubectl cannot write the kubeconfig until the transaction ends, so do slow work first. Drop
    /// the deferred signals after the transaction, and after saving whatever belongs with it.
    pub fn begin(&self) -> Result<(Option<DeferredSignals>, Transaction)> {
        self.begin_with(&self.files()?)
    }

    /// Like [`Self::begin`], for other files than those that the flags name.
    pub fn begin_with(&self, files: &FileList) -> Result<(Option<DeferredSignals>, Transaction)> {
        let signals = (!self.dry_run).then(DeferredSignals::begin);
        let open = if self.dry_run { Transaction::dry_run } else { Transaction::begin };
        // An existing kubeconfig keeps its owner, so only a new one could be left as root's.
        let destination = files.destination();
        if !self.dry_run && !destination.exists() {
            check_may_create(destination).map_err(|error| {
                Error::permanent(format!("cannot create {}: {error}", destination.display()))
                    .hint("run this command as that user, or name another file with --kubeconfig")
            })?;
        }
        let edit = open(files).map_err(kubeconfig_error)?;
        Ok((signals, edit))
    }

    /// Saves, unless this is a dry run. Returns the files that changed, or that would.
    pub fn save(&self, edit: Transaction) -> Result<Vec<PathBuf>> {
        if self.dry_run {
            let changes = edit.changes().map_err(kubeconfig_error)?;
            Ok(changes.into_iter().map(|change| change.path).collect())
        } else if DeferredSignals::has_arrived() {
            Err(Error::permanent("the edit was interrupted, and nothing was saved"))
        } else {
            edit.commit().map_err(kubeconfig_error)
        }
    }

    /// Saves and prints the summary, or in a dry run prints the summary and then the diff. `true` if
    /// a file changed.
    pub fn finish(&self, edit: Transaction, summary: Summary) -> Result<bool> {
        let (diffs, saved) = if self.dry_run {
            (edit.changes().map_err(kubeconfig_error)?, Vec::new())
        } else {
            (Vec::new(), self.save(edit)?)
        };
        let mut lines = summary.changes;
        lines.extend(saved.iter().map(|path| format!("Saved {}.", path.display())));
        lines.extend(summary.notes.iter().map(|note| format!("note: {note}")));
        for line in &lines {
            output::message(line);
        }
        diffs.iter().try_for_each(|change| output::bytes(change.diff.as_bytes()))?;
        if !diffs.is_empty() {
            output::message("This was a dry run: nothing was saved.");
        }
        Ok(!diffs.is_empty() || !saved.is_empty())
    }
}
