//! Finding a free name for a context. Under a template, a name that is taken is an error, because
//! the same name must mean the same cluster on every machine.

use std::collections::{HashMap, HashSet};

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Error, Result};

use super::listing::Listing;
use super::marker::{MarkedEntry, Marker};
use super::report::Report;
use crate::kubeconfig::entries::{rename_context, unused_name};

pub struct ContextNames<'a> {
    listing: &'a Listing<'a>,
    /// The contexts that this sync has yet to name. Their present names may go to other contexts.
    waiting: HashSet<&'a str>,
    /// The temporary names of waiting contexts, by the names that they had to give up.
    moved: HashMap<&'a str, String>,
}

impl<'a> ContextNames<'a> {
    pub fn new(listing: &'a Listing<'a>, existing: &'a [MarkedEntry]) -> Self {
        let mut selected: HashSet<_> = listing.selected().map(|it| it.id.as_str()).collect();
        // Of several contexts with one marker, `sync` manages the first.
        let waiting = existing.iter().filter(|MarkedEntry { section, name, marker }| {
            *section == Section::Contexts
                && marker.endpoint.is_none()
                && selected.remove(marker.cluster_id.as_str())
                && marker.generated_name.as_ref() == Some(name)
        });
        Self {
            listing,
            waiting: waiting.map(|it| it.name.as_str()).collect(),
            moved: HashMap::new(),
        }
    }

    /// Removes a context from `waiting`, and returns its current name, which may be temporary.
    pub fn end_wait(&mut self, original_name: &str) -> String {
        self.waiting.remove(original_name);
        self.moved.remove(original_name).unwrap_or_else(|| original_name.to_owned())
    }

    /// A free name for the context of `marker`. Without a template, it may differ from `preferred`.
    pub fn claim(
        &mut self,
        edit: &mut Transaction,
        preferred: &str,
        marker: &Marker,
        report: &mut Report,
    ) -> Result<String> {
        if edit.get(Section::Contexts, preferred).is_none() {
            return Ok(preferred.to_owned());
        }
        if self.listing.choices.template.is_none() {
            let name =
                unused_name(edit, Section::Contexts, &format!("{preferred}@{}", marker.server));
            report
                .notes
                .push(format!("another context is named {preferred}, so this one is {name}"));
            return Ok(name);
        }
        let holder =
            self.waiting.take(preferred).ok_or_else(|| collision(edit, preferred, marker))?;
        let temporary = unused_name(edit, Section::Contexts, &format!("{holder} (renaming)"));
        rename_context(edit, holder, &temporary)?;
        self.moved.insert(holder, temporary);
        Ok(preferred.to_owned())
    }
}

fn collision(edit: &Transaction, name: &str, marker: &Marker) -> Error {
    let describe = |Marker { cluster_name, cluster_id, server, account, .. }: &Marker| {
        format!("cluster {cluster_name} ({cluster_id}) of {server}, account {account}")
    };
    let context = edit.get(Section::Contexts, name).cloned().unwrap_or_default();
    let holder = Marker::read(&context).as_ref().map_or_else(
        || {
            let file = edit.file_of(Section::Contexts, name).map(|it| it.display().to_string());
            let cluster = context["cluster"].as_str().unwrap_or_default();
            format!("your own context for cluster {cluster} in {}", file.unwrap_or_default())
        },
        describe,
    );
    Error::permanent(format!(
        "the name template gives `{name}` to {}; that is also the name of {holder}",
        describe(marker)
    ))
    .hint("add {alias}, {server}, {account} or {id} to the template, or rename the other context")
}
