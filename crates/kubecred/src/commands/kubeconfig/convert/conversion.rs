//! A conversion in progress: a kubeconfig edit that lists its changes for the undo record.

use kubecred_kubeconfig::{Resolved, Section, Transaction, User};
use kubecred_protocol::Result;
use kubecred_sources::kube_context::{PluginKind, kubeconfig_error};
use serde_json::Value;

use crate::kubeconfig::edit::Summary;
use crate::kubeconfig::entries::{self, plugin_command};
use crate::kubeconfig::record::{EntryChange, canonical_path};

pub struct Conversion<'a> {
    /// The values of `--context`. An empty list selects every context.
    selected: &'a [String],
    pub plugin_command: String,
    pub edit: Transaction,
    pub changes: Vec<EntryChange>,
    pub summary: Summary,
}

impl<'a> Conversion<'a> {
    pub fn new(edit: Transaction, selected: &'a [String]) -> Result<Self> {
        let plugin_command = plugin_command()?;
        Ok(Self { selected, plugin_command, edit, changes: vec![], summary: Summary::default() })
    }

    pub fn selects_any(&self, contexts: &[Resolved<'_>]) -> bool {
        self.selected.is_empty()
            || contexts.iter().any(|it| self.selected.contains(&it.context.name))
    }

    pub fn entry(&self, section: Section, name: &str) -> Value {
        self.edit.get(section, name).cloned().unwrap_or_default()
    }

    /// Sets an entry, and lists the change if there is one.
    pub fn replace(&mut self, section: Section, name: &str, entry: Value) -> Result<()> {
        if self.edit.get(section, name) != Some(&entry) {
            self.edit.set(section, name, entry).map_err(kubeconfig_error)?;
            self.record_change(section, name);
        }
        Ok(())
    }

    pub fn record_change(&mut self, section: Section, name: &str) {
        self.changes.push(EntryChange {
            file: self.edit.file_of(section, name).map(canonical_path).unwrap_or_default(),
            section,
            name: name.to_owned(),
            before: self.edit.source(section, name),
            after: self.entry(section, name),
            is_token_deleted: false,
        });
    }

    pub fn skip(&mut self, user: &User, reason: &str) {
        self.summary.notes.push(format!("user {} was left as it is: {reason}", user.name));
    }

    pub fn redirect(&self, exec: &mut Value, arguments: &[String]) {
        entries::redirect(exec, &self.plugin_command, arguments);
    }

    /// Repairs a user that runs kubecred already.
    pub fn repair(&mut self, user: &User) -> Result<()> {
        if user.active_exec().is_none_or(|exec| PluginKind::of(exec) != PluginKind::Kubecred) {
            return Ok(());
        }
        let old_entry = self.entry(Section::Users, &user.name);
        let mut entry = old_entry.clone();
        entries::repair(&mut entry["exec"], &self.plugin_command);
        if entry != old_entry {
            let line =
                format!("  repair  {}: some clients could not use its exec entry", user.name);
            self.summary.changes.push(line);
        }
        self.replace(Section::Users, &user.name, entry)
    }
}
