//! What a sync did, as lines for a person or as JSON.

use std::fmt;

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::Result;
use serde::Serialize;
use serde_json::json;

use crate::kubeconfig::edit::{EditFlags, Summary};
use crate::output::{self, Format};

#[derive(Default)]
pub struct Report {
    pub changes: Vec<Change>,
    /// The context of each selected cluster that goes through Rancher, whether it changed or not.
    pub contexts: Vec<SyncedContext>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Change {
    Add {
        context: String,
    },
    Adopt {
        context: String,
    },
    Remove {
        context: String,
    },
    Rename {
        context: String,
        from: String,
        #[serde(skip)]
        follows_rancher: bool,
    },
    Update {
        entry: Section,
        cluster: String,
    },
    Use {
        context: String,
    },
}

#[derive(Serialize)]
pub struct SyncedContext {
    pub name: String,
    pub server: String,
    pub account: String,
    pub cluster: String,
    pub cluster_id: String,
    #[serde(skip)]
    pub is_new: bool,
}

impl Report {
    pub fn into_summary(self) -> Summary {
        Summary { changes: self.changes.iter().map(Change::to_string).collect(), notes: self.notes }
    }

    /// Saves the edit unless this is a dry run, and prints the report. `true` if a file changed.
    pub fn finish(self, edit: Transaction, flags: &EditFlags, format: Format) -> Result<bool> {
        if !format.is_json() {
            return flags.finish(edit, self.into_summary());
        }
        let current_context = edit.current_context().map(str::to_owned);
        let files: Vec<_> = flags.save(edit)?.iter().map(|it| it.display().to_string()).collect();
        output::json(&json!({
            "dry_run": flags.dry_run,
            "files": files,
            "changes": self.changes,
            "contexts": self.contexts,
            "current_context": current_context,
            "notes": self.notes,
        }))?;
        Ok(!files.is_empty())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add { context } => write!(f, "  add     {context}"),
            Self::Adopt { context } => write!(f, "  adopt   {context}"),
            Self::Remove { context } => write!(f, "  remove  {context}"),
            Self::Rename { context, from, follows_rancher } => {
                let reason = if *follows_rancher { ", as in Rancher" } else { "" };
                write!(f, "  rename  {from} to {context}{reason}")
            }
            Self::Update { entry, cluster } => {
                write!(f, "  update  the {entry} entry of {cluster}")
            }
            Self::Use { context } => write!(f, "  use     {context} as the current context"),
        }
    }
}
