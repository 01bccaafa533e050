//! Opening a kubeconfig for editing, and saving it or printing the diff.

use std::path::PathBuf;

use kubecred_kubeconfig::{FileList, Transaction};
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Error, Result};
use kubecred_sources::kube_context::{kubeconfig_error, kubeconfig_files};

use super::deferred_signals::DeferredSignals;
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
        let signals = (!self.dry_run).then(DeferredSignals::begin);
        let open = if self.dry_run { Transaction::dry_run } else { Transaction::begin };
        let edit = open(&self.files()?).map_err(kubeconfig_error)?;
        Ok((signals, edit))
    }

    /// Saves, or in a dry run prints the diff, then prints the summary. `true` if a file changed.
    pub fn finish(&self, edit: Transaction, summary: Summary) -> Result<bool> {
        let mut lines = summary.changes;
        let has_changed = if self.dry_run {
            let changes = edit.changes().map_err(kubeconfig_error)?;
            changes.iter().try_for_each(|change| output::bytes(change.diff.as_bytes()))?;
            lines.extend(changes.first().map(|_| "This was a dry run: nothing was saved.".into()));
            !changes.is_empty()
        } else if DeferredSignals::has_arrived() {
            return Err(Error::permanent("the edit was interrupted, and nothing was saved"));
        } else {
            let saved = edit.commit().map_err(kubeconfig_error)?;
            lines.extend(saved.iter().map(|path| format!("Saved {}.", path.display())));
            !saved.is_empty()
        };
        lines.extend(summary.notes.iter().map(|note| format!("note: {note}")));
        for line in &lines {
            output::message(line);
        }
        Ok(has_changed)
    }
}
