//! Making one login's kubeconfig entries match the clusters that Rancher lists.
//!
//! Only entries with a [`Marker`] change, and only in the fields that come from Rancher. Cluster
//! and user entries are named by cluster id, so only contexts are renamed along with a cluster.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_api::http::Trust;
use kubecred_api::rancher::Endpoint;
use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Error, Result, printable};
use kubecred_sources::DEFAULT_ACCOUNT;
use kubecred_sources::kube_context::kubeconfig_error;
use serde_json::{Value, json};

use super::adoption::adopt;
use super::listing::{ListedCluster, Listing};
use super::manual_changes::token_arguments;
use super::marker::{MarkedEntry, Marker, marked_entries};
use super::naming::ContextNames;
use super::removal::{note_kept, remove_stale, spare_current_context};
use super::report::{Change, Report, SyncedContext};
use crate::kubeconfig::entries::{exec_entry, rename_context, repair, unused_name};
use crate::output::count;
use crate::rancher_contexts::login_arguments;

const MAX_NAMES_IN_NOTE: usize = 5;

struct Reconciler<'a> {
    listing: &'a Listing<'a>,
    edit: &'a mut Transaction,
    /// The entries that earlier syncs of this login wrote, contexts first.
    existing: &'a [MarkedEntry],
    /// The first existing entry of each section and [`Marker::target`].
    existing_by_target: HashMap<(Section, (String, Option<String>)), &'a MarkedEntry>,
    clusters_by_id: HashMap<&'a str, &'a ListedCluster>,
    names: ContextNames<'a>,
    report: &'a mut Report,
}

/// A context that reaches its cluster through Rancher. The cluster's direct contexts, one for each
/// authorized endpoint, extend its name and share its user.
struct ProxiedContext<'a> {
    cluster: &'a ListedCluster,
    name: String,
    user: String,
    is_new: bool,
}

pub fn reconcile(listing: &Listing<'_>, edit: &mut Transaction, report: &mut Report) -> Result<()> {
    // After the first sync, an unset `current-context` may have named a context that was removed,
    // and kubectl must not turn to another cluster unasked.
    let may_choose_current = edit.current_context().is_none()
        && marked_entries(edit, |_| true).iter().all(|entry| entry.section != Section::Contexts);
    adopt(listing, edit, report)?;
    let existing = &marked_entries(edit, |marker| listing.is_own(marker));
    let by_target = existing.iter().rev().map(|it| ((it.section, it.marker.target()), it));
    let clusters_by_id: HashMap<_, _> =
        listing.clusters.iter().map(|cluster| (cluster.id.as_str(), cluster)).collect();
    // Of several contexts with one marker, `sync` manages the first.
    let mut targets = HashSet::new();
    let is_managed =
        |it: &&MarkedEntry| it.section == Section::Contexts && targets.insert(it.marker.target());
    let managed: Vec<_> = existing.iter().filter(is_managed).collect();
    let mut reconciler = Reconciler {
        listing,
        edit,
        existing,
        existing_by_target: by_target.collect(),
        names: ContextNames::new(listing, &managed, &clusters_by_id),
        clusters_by_id,
        report,
    };
    reconciler.check_filter()?;
    reconciler.note_left_out();
    let mut stale: Vec<_> = existing.iter().filter(|it| reconciler.is_stale(&it.marker)).collect();
    if listing.clusters.is_empty() {
        spare_current_context(reconciler.edit, &mut stale, reconciler.report);
    }
    for name in remove_stale(reconciler.edit, &stale, reconciler.report) {
        reconciler.names.end_wait(name);
    }
    // All proxied contexts come first, so that a direct context cannot take a cluster's name.
    let contexts = listing.selected().map(|cluster| reconciler.sync_proxied(cluster));
    let contexts = contexts.collect::<Result<Vec<_>>>()?;
    for context in &contexts {
        match &context.cluster.endpoints {
            Ok(all) => all.iter().try_for_each(|it| reconciler.sync_direct(context, it))?,
            Err(error) => reconciler.report.notes.push(format!(
                "the direct contexts of {} were left as they are: {error}",
                context.cluster.name
            )),
        }
    }
    reconciler.rename_remaining(managed, &contexts)?;
    // These are read again, because a context may have given up its name.
    let kept = marked_entries(reconciler.edit, |it| listing.is_own(it) && reconciler.is_stale(it));
    let Reconciler { edit, report, .. } = reconciler;
    note_kept(edit, &kept, report);
    let candidates = contexts.iter().filter(|context| context.is_new && may_choose_current);
    // The `local` cluster runs Rancher itself, and is seldom the one that a user works in.
    if let Some(best) =
        candidates.min_by_key(|it| (!it.cluster.is_active, it.cluster.id == "local"))
    {
        edit.set_current_context(&best.name);
        report.changes.push(Change::Use { context: best.name.clone() });
    }
    report.contexts.extend(contexts.into_iter().map(|context| SyncedContext {
        name: context.name,
        server: listing.login.server.to_string(),
        account: listing.login.account.clone(),
        cluster: context.cluster.name.clone(),
        cluster_id: context.cluster.id.clone(),
        is_new: context.is_new,
    }));
    Ok(())
}

impl<'a> Reconciler<'a> {
    /// Refuses a `--cluster` pattern that matches no cluster, since that is probably a typo.
    fn check_filter(&mut self) -> Result<()> {
        let Listing { login, choices, clusters, .. } = self.listing;
        let listed = clusters.iter().flat_map(|it| [&it.id, &it.name]);
        let marked =
            self.existing.iter().flat_map(|it| [&it.marker.cluster_id, &it.marker.cluster_name]);
        let patterns = &choices.filter.cluster;
        let matched: HashSet<_> =
            listed.chain(marked).flat_map(|it| patterns.matching(it)).collect();
        for pattern in patterns.list().iter().filter(|it| !matched.contains(it.as_str())) {
            let message = format!("none of your clusters on {} matches `{pattern}`", login.server);
            if choices.requires_matches {
                let hint = "`kubecred kubeconfig sync --dry-run` lists them";
                return Err(Error::permanent(message).hint(hint));
            }
            self.report.notes.push(message);
        }
        Ok(())
    }

    /// Names the clusters that have no context because of the filter.
    fn note_left_out(&mut self) {
        let Listing { login, choices, clusters, .. } = self.listing;
        let is_left_out = |cluster: &&ListedCluster| {
            !choices.filter.selects(&cluster.id, &cluster.name)
                && self.find(Section::Contexts, &self.listing.marker(cluster, None)).is_none()
        };
        let mut names: Vec<_> =
            clusters.iter().filter(is_left_out).map(|cluster| cluster.name.as_str()).collect();
        if names.is_empty() {
            return;
        }
        let total = count(names.len(), "cluster");
        let more = if names.len() > MAX_NAMES_IN_NOTE { ", ..." } else { "" };
        names.truncate(MAX_NAMES_IN_NOTE);
        self.report.notes.push(format!(
            "the filter leaves out {total} ({}{more}); to add one, run `kubecred kubeconfig sync {} \
             --cluster NAME`",
            names.join(", "),
            login_arguments(login.server.as_str(), &login.account)
        ));
    }

    /// Renames the contexts that are due a new name and were not synced, such as those of a cluster
    /// whose new name the filter does not select.
    fn rename_remaining(
        &mut self,
        mut managed: Vec<&'a MarkedEntry>,
        synced: &[ProxiedContext<'_>],
    ) -> Result<()> {
        let mut proxied_names: HashMap<_, _> =
            synced.iter().map(|it| (it.cluster.id.as_str(), it.name.clone())).collect();
        managed.sort_by_key(|entry| entry.marker.endpoint.is_some());
        for MarkedEntry { name, marker: old, .. } in managed {
            let Some(&cluster) = self.clusters_by_id.get(old.cluster_id.as_str()) else { continue };
            let proxied_name = proxied_names.entry(old.cluster_id.as_str()).or_insert_with(|| {
                let is_own_name =
                    old.endpoint.is_none() && old.generated_name.as_ref() != Some(name);
                if is_own_name { name.clone() } else { self.listing.context_name(cluster) }
            });
            if !self.names.is_waiting(name) {
                continue;
            }
            let marker = self.listing.marker(cluster, old.endpoint.as_deref());
            if let Some(suffix) = &old.endpoint {
                self.update_context(name, old, marker, &direct_name(proxied_name, suffix))?;
            } else {
                *proxied_name = self.update_context(name, old, marker, proxied_name)?;
            }
        }
        Ok(())
    }

    /// Whether the filter selects the marker's cluster, and that cluster or endpoint is gone.
    fn is_stale(&self, marker: &Marker) -> bool {
        let filter = &self.listing.choices.filter;
        let Some(cluster) = self.clusters_by_id.get(marker.cluster_id.as_str()) else {
            return filter.selects(&marker.cluster_id, &marker.cluster_name);
        };
        let (Some(suffix), Ok(endpoints)) = (&marker.endpoint, &cluster.endpoints) else {
            return false;
        };
        filter.selects(&cluster.id, &cluster.name)
            && endpoints.iter().all(|it| it.suffix != *suffix)
    }

    fn sync_proxied(&mut self, cluster: &'a ListedCluster) -> Result<ProxiedContext<'a>> {
        let marker = self.listing.marker(cluster, None);
        let existing = self.find(Section::Contexts, &marker);
        let (entry, user) = match existing.and_then(|it| it.marker.adopted.clone()) {
            Some(adoption) => (adoption.cluster, adoption.user),
            None => self.upsert_cluster_and_user(&marker)?,
        };
        let preferred_name = self.listing.context_name(cluster);
        let name = self.upsert_context(marker, &preferred_name, &entry, &user)?;
        let is_new = existing.is_none();
        if is_new && cluster.has_duplicate_name {
            let note = format!("several clusters are named {}, so one is {name}", cluster.name);
            self.report.notes.push(note);
        }
        Ok(ProxiedContext { cluster, name, user, is_new })
    }

    /// Returns the names of the entries for a context that goes through Rancher.
    fn upsert_cluster_and_user(&mut self, marker: &Marker) -> Result<(String, String)> {
        let Listing { login, trust, plugin_command, .. } = self.listing;
        let (server, id) = (&login.server, &marker.cluster_id);
        let arguments = token_arguments(marker);
        let entry =
            self.upsert_cluster(marker, server.url("/k8s/clusters", &[id]).as_str(), trust)?;
        let has_proxy_url =
            self.edit.get(Section::Clusters, &entry).is_some_and(|it| it["proxy-url"].is_string());
        // An existing exec entry keeps its flags and variables.
        let user = self.upsert(Section::Users, marker, |user| {
            if user["exec"]["command"].is_string() {
                repair(&mut user["exec"], plugin_command);
            } else {
                user["exec"] = exec_entry(plugin_command, &arguments);
            }
            if has_proxy_url {
                user["exec"]["provideClusterInfo"] = true.into();
            }
        })?;
        Ok((entry, user))
    }

    fn sync_direct(&mut self, proxied: &ProxiedContext<'_>, endpoint: &Endpoint) -> Result<()> {
        let marker = self.listing.marker(proxied.cluster, Some(&endpoint.suffix));
        let name = direct_name(&proxied.name, &endpoint.suffix);
        let existing = self.find(Section::Contexts, &marker);
        if let Some(adoption) = existing.and_then(|it| it.marker.adopted.as_ref()) {
            return self.upsert_context(marker, &name, &adoption.cluster, &adoption.user).map(drop);
        }
        let parse_ca = |pem| Trust::from_pem(pem, &format!("the CA of {name}"));
        let trust = match endpoint.ca_certificate.as_deref().map_or(Ok(Trust::System), parse_ca) {
            Ok(trust) => trust,
            Err(error) => {
                self.report.notes.push(format!("{error}, so that context was skipped"));
                return Ok(());
            }
        };
        let entry = self.upsert_cluster(&marker, &endpoint.server, &trust)?;
        self.upsert_context(marker, &name, &entry, &proxied.user).map(drop)
    }

    fn upsert_cluster(&mut self, marker: &Marker, url: &str, trust: &Trust) -> Result<String> {
        let proxy_url = self.listing.proxy_url.as_deref();
        self.upsert(Section::Clusters, marker, |entry| {
            if let Some(proxy_url) = proxy_url.filter(|_| *entry == json!({})) {
                entry["proxy-url"] = proxy_url.into();
            }
            set_server(entry, url, trust);
        })
    }

    /// Adds or updates a cluster or user entry, and returns its name.
    fn upsert(
        &mut self,
        section: Section,
        marker: &Marker,
        update: impl FnOnce(&mut Value),
    ) -> Result<String> {
        let new_name = || {
            let name =
                join_name(&marker.cluster_id, [self.account_suffix(), marker.endpoint.as_deref()]);
            unused_name(self.edit, section, &printable(&format!("{name}@{}", marker.server)))
        };
        let name = self.find(section, marker).map_or_else(new_name, |entry| entry.name.clone());
        let old = self.edit.get(section, &name);
        let mut entry = old.cloned().unwrap_or_else(|| json!({}));
        update(&mut entry);
        if old.is_some_and(|old| *old != entry) {
            let cluster = marker.cluster_name.clone();
            self.report.changes.push(Change::Update { entry: section, cluster });
        }
        marker.write(&mut entry);
        self.edit.set(section, &name, entry).map_err(kubeconfig_error)?;
        Ok(name)
    }

    /// Adds a context, or renames it after its cluster or the template. Returns its name.
    fn upsert_context(
        &mut self,
        mut marker: Marker,
        preferred_name: &str,
        cluster: &str,
        user: &str,
    ) -> Result<String> {
        if let Some(existing) = self.find(Section::Contexts, &marker) {
            return self.update_context(&existing.name, &existing.marker, marker, preferred_name);
        }
        let name = self.names.claim(self.edit, preferred_name, &marker, self.report)?;
        let mut context = json!({"cluster": cluster, "user": user});
        marker.generated_name = Some(name.clone());
        marker.write(&mut context);
        self.edit.add(Section::Contexts, &name, context).map_err(kubeconfig_error)?;
        self.report.changes.push(Change::Add { context: name.clone() });
        Ok(name)
    }

    /// Replaces the `old` marker of a context, and renames it if that is due. Returns its name.
    fn update_context(
        &mut self,
        original_name: &str,
        old: &Marker,
        mut marker: Marker,
        preferred_name: &str,
    ) -> Result<String> {
        marker.generated_name.clone_from(&old.generated_name);
        marker.adopted.clone_from(&old.adopted);
        let is_waiting = self.names.is_waiting(original_name);
        let mut name = self.names.end_wait(original_name);
        if is_waiting && name != preferred_name {
            let new_name = self.names.claim(self.edit, preferred_name, &marker, self.report)?;
            rename_context(self.edit, &name, &new_name)?;
            name = new_name;
            marker.generated_name = Some(name.clone());
            self.report.changes.push(Change::Rename {
                context: name.clone(),
                from: original_name.to_owned(),
                follows_rancher: old.cluster_name != marker.cluster_name,
            });
        }
        marker.write_to_context(self.edit, &name)?;
        Ok(name)
    }

    fn find(&self, section: Section, marker: &Marker) -> Option<&'a MarkedEntry> {
        self.existing_by_target.get(&(section, marker.target())).copied()
    }

    /// The account as a part of entries' names, unless it is the default one.
    fn account_suffix(&self) -> Option<&'a str> {
        Some(self.listing.login.account.as_str()).filter(|account| *account != DEFAULT_ACCOUNT)
    }
}

fn direct_name(proxied_name: &str, endpoint_suffix: &str) -> String {
    format!("{proxied_name}-{}", printable(endpoint_suffix))
}

fn join_name(base: &str, suffixes: [Option<&str>; 2]) -> String {
    suffixes.into_iter().flatten().fold(base.to_owned(), |name, suffix| format!("{name}-{suffix}"))
}

/// Sets a cluster entry's URL and TLS field, and removes the TLS fields that conflict with it.
fn set_server(cluster: &mut Value, url: &str, trust: &Trust) {
    let Some(fields) = cluster.as_object_mut() else { return };
    fields.insert("server".into(), url.into());
    let tls_field = match trust {
        Trust::System => None,
        Trust::CaCertificates(pem) => {
            Some(("certificate-authority-data", BASE64_STANDARD.encode(pem).into()))
        }
        Trust::Unverified => Some(("insecure-skip-tls-verify", true.into())),
    };
    fields.retain(|key, _| match key.as_str() {
        "certificate-authority" => tls_field.is_none(),
        "certificate-authority-data" | "insecure-skip-tls-verify" => {
            tls_field.as_ref().is_some_and(|(name, _)| name == key)
        }
        _ => true,
    });
    fields.extend(tls_field.map(|(key, value)| (key.to_owned(), value)));
}
