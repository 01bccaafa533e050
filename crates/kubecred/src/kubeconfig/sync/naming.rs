//! Finding a free name for a context. Under a template, a name that is taken is an error, because
//! the same name must mean the same cluster on every machine.

use std::collections::{HashMap, HashSet};

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Error, Result, printable};

use super::listing::{ListedCluster, Listing};
use super::marker::{MarkedEntry, Marker};
use super::report::{Change, Report};
use crate::kubeconfig::entries::{rename_context, unused_name};

pub struct ContextNames<'a> {
    listing: &'a Listing<'a>,
    /// The contexts that this sync has yet to name. Their present names may go to other contexts.
    waiting: HashSet<&'a str>,
    /// The temporary names of waiting contexts, by the names that they had to give up.
    moved: HashMap<&'a str, String>,
    /// The contexts with generated names whose clusters Rancher no longer lists. Their names may go
    /// to other contexts too.
    unlisted: HashMap<&'a str, &'a Marker>,
}

impl<'a> ContextNames<'a> {
    /// `contexts` has one context for each cluster or endpoint.
    pub fn new(
        listing: &'a Listing<'a>,
        contexts: &[&'a MarkedEntry],
        clusters_by_id: &HashMap<&str, &ListedCluster>,
    ) -> Self {
        let (mut waiting, mut unlisted) = (HashSet::new(), HashMap::new());
        for MarkedEntry { name, marker, .. } in contexts.iter().copied() {
            if marker.generated_name.as_ref() != Some(name) {
                continue;
            }
            match clusters_by_id.get(marker.cluster_id.as_str()) {
                Some(cluster) if listing.renames(marker, cluster) => {
                    waiting.insert(name.as_str());
                }
                Some(_) => {}
                None => {
                    unlisted.insert(name.as_str(), marker);
                }
            }
        }
        Self { listing, waiting, moved: HashMap::new(), unlisted }
    }

    pub fn is_waiting(&self, original_name: &str) -> bool {
        self.waiting.contains(original_name) || self.moved.contains_key(original_name)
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
        let unlisted = self.unlisted.remove(preferred);
        if edit.get(Section::Contexts, preferred).is_none() {
            return Ok(preferred.to_owned());
        }
        if let Some(holder) = self.waiting.take(preferred) {
            let temporary = unused_name(edit, Section::Contexts, &format!("{holder} (renaming)"));
            rename_context(edit, holder, &temporary)?;
            self.moved.insert(holder, temporary);
        } else if let Some(holder) = unlisted {
            add_id_to_name(edit, preferred, holder.clone(), report)?;
        } else if self.listing.choices.template.is_some() {
            return Err(collision(edit, preferred, marker));
        } else {
            let name =
                unused_name(edit, Section::Contexts, &format!("{preferred}@{}", marker.server));
            report
                .notes
                .push(format!("another context is named {preferred}, so this one is {name}"));
            return Ok(name);
        }
        Ok(preferred.to_owned())
    }
}

/// Renames a context to `NAME-ID`, after the id of its cluster.
fn add_id_to_name(
    edit: &mut Transaction,
    name: &str,
    mut marker: Marker,
    report: &mut Report,
) -> Result<()> {
    let preferred = format!("{name}-{}", printable(&marker.cluster_id));
    let context = unused_name(edit, Section::Contexts, &preferred);
    rename_context(edit, name, &context)?;
    marker.generated_name = Some(context.clone());
    marker.write_to_context(edit, &context)?;
    report.changes.push(Change::Rename { context, from: name.to_owned(), follows_rancher: false });
    Ok(())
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
