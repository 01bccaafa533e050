//! Adopting the contexts that `convert` changed, so that `sync` adds no second one for a cluster.
//!
//! Only the context is marked. Its cluster and user entries stay as they are, for `restore`.

use std::collections::{HashMap, HashSet};

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Result, printable};
use kubecred_sources::kube_context::{PluginKind, kubeconfig_error};

use super::listing::Listing;
use super::marker::{Adoption, Marker, marked_entries};
use super::report::{Change, Report};
use crate::exec_args::TokenEntry;
use crate::kubeconfig::entries::rename_context;

/// An unmarked context that gets its tokens from the login that is being synced.
struct Candidate {
    adoption: Adoption,
    url: String,
}

/// Marks one converted context for each selected cluster or endpoint that has no marked context.
pub fn adopt(listing: &Listing<'_>, edit: &mut Transaction, report: &mut Report) -> Result<()> {
    let candidates = candidates_by_cluster(listing, edit);
    if candidates.is_empty() {
        return Ok(());
    }
    let entries = marked_entries(edit, |marker| listing.is_own(marker));
    let contexts = entries.iter().filter(|entry| entry.section == Section::Contexts);
    let covered: HashSet<_> = contexts.map(|entry| entry.marker.target()).collect();
    for cluster in listing.selected() {
        let Some(candidates) = candidates.get(&cluster.id) else { continue };
        for endpoint in cluster.endpoints.iter().flatten().map(Some).chain([None]) {
            let mut marker = listing.marker(cluster, endpoint.map(|it| it.suffix.as_str()));
            let leads_there = |it: &&Candidate| match endpoint {
                Some(endpoint) => it.url.trim_end_matches('/') == endpoint.server,
                None => listing.login.server.proxied_cluster(&it.url).as_ref() == Some(&cluster.id),
            };
            let suffix = endpoint.map(|it| format!("-{}", printable(&it.suffix)));
            let downloaded_name = format!("{}{}", cluster.name, suffix.unwrap_or_default());
            let best = candidates.iter().filter(leads_there);
            let best = best.min_by_key(|it| it.adoption.name != downloaded_name);
            let Some(Candidate { adoption, .. }) = best else { continue };
            if covered.contains(&marker.target()) {
                continue;
            }
            // Any other name is the person's own, which `sync` never changes.
            marker.generated_name = (adoption.name == downloaded_name).then_some(downloaded_name);
            marker.adopted = Some(adoption.clone());
            marker.write_to_context(edit, &adoption.name)?;
            report.changes.push(Change::Adopt { context: adoption.name.clone() });
        }
    }
    Ok(())
}

fn candidates_by_cluster(
    Listing { login, .. }: &Listing<'_>,
    edit: &Transaction,
) -> HashMap<String, Vec<Candidate>> {
    let mut by_cluster = HashMap::<_, Vec<_>>::new();
    // `sync` must work even if kubectl could not read some unrelated entry.
    let Ok(config) = edit.view() else { return by_cluster };
    let candidate = |name: &String| {
        Marker::read(edit.get(Section::Contexts, name)?).is_none().then_some(())?;
        let resolved = config.resolve(Some(name)).ok()?;
        let (cluster, user) = (resolved.cluster, resolved.user?);
        let exec = user.active_exec().filter(|it| PluginKind::of(it) == PluginKind::Kubecred)?;
        let entry = TokenEntry::parse(&exec.args)?;
        let is_same_identity = entry.server == login.server
            && entry.account == login.account
            && edit.get(Section::Users, &user.name)?["as"].is_null();
        // `sync` named this user, so the person has removed the marker or copied the context.
        let is_from_sync = user.name.contains(&format!("@{}", login.server));
        let file = edit.file_of(Section::Contexts, name)?;
        let is_writable = !file.metadata().ok()?.permissions().readonly();
        let adoption =
            Adoption { name: name.clone(), cluster: cluster.name.clone(), user: user.name.clone() };
        (is_same_identity && !is_from_sync && is_writable).then_some((
            entry.cluster?.to_owned(),
            Candidate { adoption, url: cluster.server.clone() },
        ))
    };
    for (id, candidate) in config.contexts.keys().filter_map(candidate) {
        by_cluster.entry(id).or_default().push(candidate);
    }
    by_cluster
}

/// Undoes the adoption of the contexts that had one of these users, with any renaming by `sync`.
/// Returns a line for each rename.
pub fn release_adopted(edit: &mut Transaction, users: &HashSet<&str>) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for entry in marked_entries(edit, |marker| marker.adopted.is_some()) {
        let Marker { adopted: Some(adoption), generated_name, .. } = entry.marker else { continue };
        if !users.contains(adoption.user.as_str()) {
            continue;
        }
        let mut context = edit.get(Section::Contexts, &entry.name).cloned().unwrap_or_default();
        Marker::remove(&mut context);
        edit.set(Section::Contexts, &entry.name, context).map_err(kubeconfig_error)?;
        if generated_name.as_ref() == Some(&entry.name)
            && edit.get(Section::Contexts, &adoption.name).is_none()
        {
            rename_context(edit, &entry.name, &adoption.name)?;
            lines.push(format!("  rename  {} to {}", entry.name, adoption.name));
        }
    }
    Ok(lines)
}
