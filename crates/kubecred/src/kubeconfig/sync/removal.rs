//! Removing the entries that `sync` wrote for a deleted cluster, or with `--remove` for a server.

use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Error, Label, Result};
use kubecred_sources::shell_words;

use super::filter::ClusterFilter;
use super::manual_changes::has_manual_changes;
use super::marker::{MarkedEntry, Marker, marked_entries};
use super::report::{Change, Report};
use crate::config::resolve_server;
use crate::kubeconfig::edit::EditFlags;
use crate::kubeconfig::entries::contexts_using;
use crate::output::{self, Format, count};

/// Removes the entries of clusters and endpoints that Rancher no longer lists, except those with
/// manual changes: an outage or a lost role also hides a cluster, and it may come back. Returns the
/// names of the contexts that were removed.
pub fn remove_stale<'a>(
    edit: &mut Transaction,
    stale: &[&'a MarkedEntry],
    report: &mut Report,
) -> Vec<&'a str> {
    let (mut removable, mut kept_targets) = (Vec::new(), HashSet::new());
    for entry @ MarkedEntry { section, marker, .. } in stale.iter().copied() {
        if *section != Section::Contexts && kept_targets.contains(&marker.target()) {
            continue;
        }
        if !has_manual_changes(edit, entry) {
            removable.push(entry);
            continue;
        }
        if *section == Section::Contexts {
            kept_targets.insert(marker.target());
        }
    }
    remove_entries(edit, removable.iter().copied(), "is gone from Rancher", report);
    let contexts = removable.into_iter().filter(|entry| entry.section == Section::Contexts);
    let names = contexts.map(|entry| entry.name.as_str());
    names.filter(|name| edit.get(Section::Contexts, name).is_none()).collect()
}

/// Takes the current context and its entries out of `stale`, for when Rancher lists no cluster at
/// all. That is more often an outage than the truth, and a later sync could not choose the context
/// again.
pub fn spare_current_context(
    edit: &Transaction,
    stale: &mut Vec<&MarkedEntry>,
    report: &mut Report,
) {
    let is_current = |entry: &&MarkedEntry| {
        entry.section == Section::Contexts && edit.current_context() == Some(entry.name.as_str())
    };
    let Some(current) = stale.iter().copied().find(is_current) else { return };
    if has_manual_changes(edit, current) {
        return;
    }
    stale.retain(|entry| entry.marker.cluster_id != current.marker.cluster_id);
    report.notes.push(format!(
        "Rancher lists no cluster, but {} stays because it is the current context; `kubectl config \
         delete-context {}` removes it",
        current.name,
        shell_words(std::slice::from_ref(&current.name))
    ));
}

/// Says how to delete each stale entry that is still there because of its manual changes.
pub fn note_kept(edit: &Transaction, stale: &[MarkedEntry], report: &mut Report) {
    for MarkedEntry { section, name, .. } in stale.iter().filter(|it| has_manual_changes(edit, it))
    {
        report.notes.push(format!(
            "{section} {name} is gone from Rancher, but stays because it holds your own settings; \
             `kubectl config delete-{section} {}` removes it",
            shell_words(std::slice::from_ref(name))
        ));
    }
}

/// Removes the entries, contexts first, but no cluster or user that another context uses. `reason`,
/// such as "is gone from Rancher", goes into the note about an entry that stays.
fn remove_entries<'a>(
    edit: &mut Transaction,
    entries: impl Iterator<Item = &'a MarkedEntry>,
    reason: &str,
    report: &mut Report,
) {
    // This is filled after the contexts are gone.
    let mut in_use = HashMap::new();
    for MarkedEntry { section, name, marker } in entries {
        if *section == Section::Contexts {
            remove_context(edit, name, marker, report);
            continue;
        }
        let in_use = in_use.entry(*section).or_insert_with(|| contexts_using(edit, *section));
        if let Some(context) = in_use.get(name) {
            report
                .notes
                .push(format!("{section} {name} {reason}, but stays for context {context}"));
        } else {
            edit.remove(*section, name);
        }
    }
}

/// Removes a context, unless the user has pointed it at another cluster.
fn remove_context(edit: &mut Transaction, name: &str, marker: &Marker, report: &mut Report) {
    let cluster_name = edit.get(Section::Contexts, name).and_then(|it| it["cluster"].as_str());
    let cluster = cluster_name.and_then(|name| edit.get(Section::Clusters, name));
    let is_other = |cluster| Marker::read(cluster).is_none_or(|it| it.target() != marker.target());
    if cluster.is_some_and(is_other) {
        return;
    }
    edit.remove(Section::Contexts, name);
    report.changes.push(Change::Remove { context: name.into() });
    if edit.current_context() == Some(name) {
        edit.unset_current_context();
        let fix = "choose another with `kubectl config use-context`";
        report.notes.push(format!("{name} was the current context; {fix}"));
    }
}

/// `sync --remove`. It needs no login, and covers every account unless one is named.
pub fn remove_server(
    host: Option<&str>,
    covers_all_servers: bool,
    account: Option<&str>,
    filter: &ClusterFilter,
    flags: &EditFlags,
    format: Format,
) -> Result<()> {
    let server = host.map(resolve_server).transpose()?;
    let (_signals, mut edit) = flags.begin()?;
    let entries = marked_entries(&edit, |marker| {
        server.as_ref().is_none_or(|server| marker.server == server.as_str())
            && account.is_none_or(|account| marker.account == account)
            && filter.selects(&marker.cluster_id, &marker.cluster_name)
    });
    let servers: BTreeSet<_> = entries.iter().map(|entry| entry.marker.server.as_str()).collect();
    if servers.len() > 1 && !covers_all_servers {
        let servers = Vec::from_iter(servers).join(", ");
        let message = format!("there are contexts of several servers: {servers}");
        return Err(Error::permanent(message).hint("name the one to remove, or add --all"));
    }
    let synced = synced_accounts(&edit);
    let mut report = Report::default();
    let (adopted, added): (Vec<_>, Vec<_>) =
        entries.iter().partition(|it| it.marker.adopted.is_some());
    remove_entries(&mut edit, added.into_iter(), "was added by sync", &mut report);
    for MarkedEntry { name, .. } in adopted {
        let command =
            format!("kubectl config delete-context {}", shell_words(std::slice::from_ref(name)));
        report.notes.push(format!("{name} stays, as sync did not add it; `{command}` removes it"));
    }
    if !report.finish(edit, flags, format)? {
        output::message("There is no context to remove.");
        if entries.is_empty() && !synced.is_empty() {
            output::message(&format!("Sync has added contexts for {synced}."));
        }
    }
    Ok(())
}

/// The servers and accounts that have entries from `sync`, as a list for a message.
fn synced_accounts(edit: &Transaction) -> String {
    let entries = marked_entries(edit, |marker| marker.adopted.is_none());
    let names = entries.iter().map(|it| format!("{} ({})", it.marker.server, it.marker.account));
    Vec::from_iter(names.collect::<BTreeSet<_>>()).join(", ")
}

/// Says how to remove the contexts of accounts that have just been logged out of.
pub fn mention_removal(accounts: &BTreeSet<Label>) {
    let flags = EditFlags { kubeconfig: None, dry_run: true };
    let Some(Ok((_, edit))) = accounts.first().map(|_| flags.begin()) else { return };
    let mut contexts = marked_entries(&edit, |marker| marker.adopted.is_none());
    contexts.retain(|entry| entry.section == Section::Contexts);
    for Label { server, account, .. } in accounts {
        let at_server = contexts.iter().filter(|entry| entry.marker.server == *server);
        let (own, others): (Vec<_>, Vec<_>) =
            at_server.partition(|it| it.marker.account == *account);
        let mut words = vec![server.clone(), "--remove".into()];
        words.extend(others.first().map(|_| format!("--account={account}")));
        if !own.is_empty() {
            output::message(&format!(
                "Your kubeconfig still has {} for {server}. To remove that server's contexts, \
                 run `kubecred kubeconfig sync {}`.",
                count(own.len(), "context"),
                shell_words(&words)
            ));
        }
    }
}
