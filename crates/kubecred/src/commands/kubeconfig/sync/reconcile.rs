//! Making one login's kubeconfig entries match the clusters that Rancher lists.
//!
//! Only entries with a [`Marker`] change, and only in the fields that come from Rancher. Cluster
//! and user entries are named by cluster id, so only contexts are renamed along with a cluster.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_api::http::Trust;
use kubecred_api::rancher::Endpoint;
use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Error, Result, printable};
use kubecred_sources::DEFAULT_ACCOUNT;
use kubecred_sources::kube_context::kubeconfig_error;
use serde_json::{Value, json};

use super::filter::matches_glob;
use super::listing::{ListedCluster, Listing};
use super::marker::Marker;
use crate::commands::kubeconfig::edit::Summary;
use crate::commands::kubeconfig::entries::{account_flag, contexts_using, exec_entry, unused_name};

struct Reconciler<'a> {
    listing: &'a Listing<'a>,
    edit: &'a mut Transaction,
    /// The entries that earlier syncs of this login wrote, contexts first.
    existing: &'a [MarkedEntry],
    /// The first existing entry of each section and [`Marker::target`].
    existing_by_target: HashMap<(Section, (String, Option<String>)), &'a MarkedEntry>,
    clusters_by_id: HashMap<&'a str, &'a ListedCluster>,
    summary: Summary,
}

struct MarkedEntry {
    section: Section,
    name: String,
    marker: Marker,
}

/// A context that reaches its cluster through Rancher. The cluster's direct contexts, one for each
/// authorized endpoint, extend its name and share its user.
struct ProxiedContext<'a> {
    cluster: &'a ListedCluster,
    name: String,
    user: String,
    is_new: bool,
}

pub fn reconcile(listing: &Listing<'_>, edit: &mut Transaction) -> Result<Summary> {
    let had_current_context = edit.current_context().is_some();
    let existing = &marked_entries(listing, edit);
    let by_target = existing.iter().rev().map(|it| ((it.section, it.marker.target()), it));
    let mut reconciler = Reconciler {
        listing,
        edit,
        existing,
        existing_by_target: by_target.collect(),
        clusters_by_id: listing.clusters.iter().map(|it| (it.id.as_str(), it)).collect(),
        summary: Summary::default(),
    };
    reconciler.check_filter()?;
    reconciler.remove_stale();
    // All proxied contexts come first, so that a direct context cannot take a cluster's name.
    let contexts = listing.selected().map(|cluster| reconciler.sync_proxied(cluster));
    let contexts = contexts.collect::<Result<Vec<_>>>()?;
    for context in &contexts {
        match &context.cluster.endpoints {
            Ok(all) => all.iter().try_for_each(|it| reconciler.sync_direct(context, it))?,
            Err(error) => reconciler.summary.notes.push(format!(
                "the direct contexts of {} were left as they are: {error}",
                context.cluster.name
            )),
        }
    }
    let Reconciler { edit, mut summary, .. } = reconciler;
    let candidates = contexts.iter().filter(|context| context.is_new && !had_current_context);
    // The `local` cluster runs Rancher itself, and is seldom the one that a user works in.
    if let Some(best) =
        candidates.min_by_key(|it| (!it.cluster.is_active, it.cluster.id == "local"))
    {
        edit.set_current_context(&best.name);
        summary.changes.push(format!("  use     {} as the current context", best.name));
    }
    Ok(summary)
}

impl<'a> Reconciler<'a> {
    /// Refuses a `--cluster` pattern that matches no cluster, since that is probably a typo.
    fn check_filter(&self) -> Result<()> {
        let Listing { login, filter, clusters, .. } = self.listing;
        let listed = clusters.iter().flat_map(|it| [&it.id, &it.name]);
        let marked =
            self.existing.iter().flat_map(|it| [&it.marker.cluster_id, &it.marker.cluster_name]);
        let names: Vec<_> = listed.chain(marked).collect();
        let is_unmatched = |pattern: &&String| !names.iter().any(|it| matches_glob(pattern, it));
        let Some(pattern) = filter.cluster.iter().find(is_unmatched) else { return Ok(()) };
        let message = format!("none of your clusters on {} matches `{pattern}`", login.server);
        Err(Error::permanent(message).hint("`kubecred kubeconfig sync --dry-run` lists them"))
    }

    /// Whether the filter selects the marker's cluster, and that cluster or endpoint is gone.
    fn is_stale(&self, marker: &Marker) -> bool {
        let filter = self.listing.filter;
        let Some(cluster) = self.clusters_by_id.get(marker.cluster_id.as_str()) else {
            return filter.selects(&marker.cluster_id, &marker.cluster_name);
        };
        let (Some(suffix), Ok(endpoints)) = (&marker.endpoint, &cluster.endpoints) else {
            return false;
        };
        filter.selects(&cluster.id, &cluster.name)
            && endpoints.iter().all(|it| it.suffix != *suffix)
    }

    fn remove_stale(&mut self) {
        // This is filled after the stale contexts are gone, since those come first.
        let mut in_use = HashMap::new();
        for MarkedEntry { section, name, marker } in self.existing {
            if !self.is_stale(marker) {
                continue;
            }
            if *section == Section::Contexts {
                self.remove_context(name, marker);
                continue;
            }
            let in_use =
                in_use.entry(*section).or_insert_with(|| contexts_using(self.edit, *section));
            if let Some(context) = in_use.get(name) {
                let note = format!(
                    "{section} {name} is gone from Rancher, but stays for context {context}"
                );
                self.summary.notes.push(note);
            } else {
                self.edit.remove(*section, name);
            }
        }
    }

    /// Removes a context, unless the user has pointed it at another cluster.
    fn remove_context(&mut self, name: &str, marker: &Marker) {
        let cluster = self.edit.get(Section::Contexts, name).and_then(|it| it["cluster"].as_str());
        let cluster = cluster.and_then(|name| self.edit.get(Section::Clusters, name));
        if cluster
            .is_some_and(|it| Marker::read(it).is_none_or(|it| it.target() != marker.target()))
        {
            return;
        }
        self.edit.remove(Section::Contexts, name);
        self.summary.changes.push(format!("  remove  {name}"));
        if self.edit.current_context() == Some(name) {
            self.edit.unset_current_context();
            let fix = "choose another with `kubectl config use-context`";
            self.summary.notes.push(format!("{name} was the current context; {fix}"));
        }
    }

    fn sync_proxied(&mut self, cluster: &'a ListedCluster) -> Result<ProxiedContext<'a>> {
        let Listing { login, trust, plugin_command, .. } = self.listing;
        let (server, id, marker) = (&login.server, &cluster.id, self.marker(cluster, None));
        let mut arguments =
            vec!["token".into(), format!("--server={server}"), format!("--cluster={id}")];
        arguments.extend(account_flag(&login.account));
        let entry =
            self.upsert_cluster(&marker, server.url("/k8s/clusters", &[id]).as_str(), trust)?;
        let has_proxy_url =
            self.edit.get(Section::Clusters, &entry).is_some_and(|it| it["proxy-url"].is_string());
        // An existing exec entry keeps its flags, and its command if that can still be found.
        let user = self.upsert(Section::Users, &marker, |user| {
            match user["exec"]["command"].as_str() {
                None => user["exec"] = exec_entry(plugin_command, &arguments),
                Some(command) if which::which(command).is_ok() => {}
                Some(_) => user["exec"]["command"] = plugin_command.as_str().into(),
            }
            if has_proxy_url {
                user["exec"]["provideClusterInfo"] = true.into();
            }
        })?;
        let id = cluster.has_duplicate_name.then_some(id.as_str());
        let preferred_name = join_name(&cluster.name, [id, self.account_suffix()]);
        let is_new = self.find(Section::Contexts, &marker).is_none();
        let name = self.upsert_context(marker, &preferred_name, &entry, &user)?;
        if is_new && cluster.has_duplicate_name {
            let note = format!("several clusters are named {}, so one is {name}", cluster.name);
            self.summary.notes.push(note);
        }
        Ok(ProxiedContext { cluster, name, user, is_new })
    }

    fn sync_direct(&mut self, proxied: &ProxiedContext<'_>, endpoint: &Endpoint) -> Result<()> {
        let marker = self.marker(proxied.cluster, Some(&endpoint.suffix));
        let name = format!("{}-{}", proxied.name, printable(&endpoint.suffix));
        let parse_ca = |pem| Trust::from_pem(pem, &format!("the CA of {name}"));
        let trust = match endpoint.ca_certificate.as_deref().map_or(Ok(Trust::System), parse_ca) {
            Ok(trust) => trust,
            Err(error) => {
                self.summary.notes.push(format!("{error}, so that context was skipped"));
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
            let line = format!("  update  the {section} entry of {}", marker.cluster_name);
            self.summary.changes.push(line);
        }
        marker.write(&mut entry);
        self.edit.set(section, &name, entry).map_err(kubeconfig_error)?;
        Ok(name)
    }

    /// Adds a context, or renames it if its cluster was renamed, and returns the context's name.
    fn upsert_context(
        &mut self,
        mut marker: Marker,
        preferred_name: &str,
        cluster: &str,
        user: &str,
    ) -> Result<String> {
        let section = Section::Contexts;
        let name = match self.find(section, &marker) {
            None => {
                let name = self.unused_context_name(preferred_name);
                let context = json!({"cluster": cluster, "user": user});
                self.edit.add(section, &name, context).map_err(kubeconfig_error)?;
                self.summary.changes.push(format!("  add     {name}"));
                marker.generated_name.insert(name).clone()
            }
            Some(MarkedEntry { name, marker: old, .. })
                if old.cluster_name != marker.cluster_name
                    && old.generated_name.as_ref() == Some(name)
                    && name != preferred_name =>
            {
                let new_name = self.unused_context_name(preferred_name);
                self.edit.rename(section, name, &new_name).map_err(kubeconfig_error)?;
                if self.edit.current_context() == Some(name) {
                    self.edit.set_current_context(&new_name);
                }
                self.summary.changes.push(format!("  rename  {name} to {new_name}, as in Rancher"));
                marker.generated_name.insert(new_name).clone()
            }
            Some(existing) => {
                marker.generated_name.clone_from(&existing.marker.generated_name);
                existing.name.clone()
            }
        };
        let mut context = self.edit.get(section, &name).cloned().unwrap_or_default();
        marker.write(&mut context);
        self.edit.set(section, &name, context).map_err(kubeconfig_error)?;
        Ok(name)
    }

    fn unused_context_name(&mut self, preferred: &str) -> String {
        if self.edit.get(Section::Contexts, preferred).is_none() {
            return preferred.to_owned();
        }
        let qualified = format!("{preferred}@{}", self.listing.login.server);
        let name = unused_name(self.edit, Section::Contexts, &qualified);
        let note = format!("another context is named {preferred}, so this one is {name}");
        self.summary.notes.push(note);
        name
    }

    fn find(&self, section: Section, marker: &Marker) -> Option<&'a MarkedEntry> {
        self.existing_by_target.get(&(section, marker.target())).copied()
    }

    /// The account as a part of entries' names, unless it is the default one.
    fn account_suffix(&self) -> Option<&'a str> {
        Some(self.listing.login.account.as_str()).filter(|account| *account != DEFAULT_ACCOUNT)
    }

    fn marker(&self, cluster: &ListedCluster, endpoint: Option<&str>) -> Marker {
        Marker {
            server: self.listing.login.server.to_string(),
            account: self.listing.login.account.clone(),
            cluster_id: cluster.id.clone(),
            cluster_name: cluster.name.clone(),
            endpoint: endpoint.map(str::to_owned),
            generated_name: None,
        }
    }
}

fn marked_entries(Listing { login, .. }: &Listing<'_>, edit: &Transaction) -> Vec<MarkedEntry> {
    let mut entries = Vec::new();
    for section in [Section::Contexts, Section::Clusters, Section::Users] {
        entries.extend(edit.names(section).into_iter().filter_map(|name| {
            let marker = Marker::read(edit.get(section, &name)?)?;
            (marker.server == login.server.as_str() && marker.account == login.account)
                .then_some(MarkedEntry { section, name, marker })
        }));
    }
    entries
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
