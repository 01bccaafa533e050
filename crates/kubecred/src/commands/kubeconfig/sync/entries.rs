//! Bringing one login's entries in line with the server's list.
//!
//! Only marked entries change, and in those only what the server decides. Cluster and user entries
//! are named by cluster id, so only contexts compete for names or follow a cluster's renaming.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{Problem, printable};
use kubecred_sources::http::Trust;
use kubecred_sources::rancher::Endpoint;
use serde_json::{Value, json};

use super::filter::matches;
use super::mark::Mark;
use super::{Listed, Listing};
use crate::commands::kubeconfig::{Explained, Summary, free_name, new_exec, referrer};

pub struct Sync<'a> {
    listing: &'a Listing<'a>,
    edit: &'a mut Transaction,
    /// This login's entries as they were found, contexts first.
    own: Vec<Own>,
    summary: Summary,
}

#[derive(Clone)]
struct Own {
    section: Section,
    name: String,
    mark: Mark,
}

/// A cluster's context through Rancher, from which its direct ones take their name and user.
struct Proxied {
    context: String,
    user: String,
    is_new: bool,
}

impl<'a> Sync<'a> {
    pub fn apply(listing: &'a Listing<'a>, edit: &'a mut Transaction) -> Result<Summary, Problem> {
        let lacks_current = edit.current_context().is_none();
        let own = own_entries(listing, edit);
        let mut sync = Self { listing, edit, own, summary: Summary::default() };
        sync.check_filter()?;
        sync.remove_stale();
        // Clusters choose their names before endpoints do.
        let proxied = listing.chosen().map(|cluster| Ok((cluster, sync.put_proxied(cluster)?)));
        let proxied = proxied.collect::<Result<Vec<_>, Problem>>()?;
        for (cluster, proxied) in &proxied {
            match &cluster.endpoints {
                Ok(all) => all.iter().try_for_each(|it| sync.put_direct(cluster, proxied, it))?,
                Err(problem) => sync.summary.notes.push(format!(
                    "the direct contexts of {} were left as they are: {problem}",
                    cluster.name
                )),
            }
        }
        // `local` runs Rancher itself, and is seldom where one means to work.
        let new = proxied.iter().filter(|(_, proxied)| proxied.is_new && lacks_current);
        if let Some((_, first)) = new.min_by_key(|(it, _)| (!it.is_active, it.id == "local")) {
            sync.edit.set_current_context(&first.context);
            sync.summary
                .changes
                .push(format!("  use     {} as the current context", first.context));
        }
        Ok(sync.summary)
    }

    /// A pattern that fits nothing is a slip, not a wish to do nothing.
    fn check_filter(&self) -> Result<(), Problem> {
        let listed = self.listing.clusters.iter().flat_map(|it| [&it.id, &it.name]);
        let marked = self.own.iter().flat_map(|it| [&it.mark.cluster, &it.mark.cluster_name]);
        let known: Vec<_> = listed.chain(marked).collect();
        let mut patterns = self.listing.filter.cluster.iter();
        match patterns.find(|pattern| !known.iter().any(|name| matches(pattern, name))) {
            None => Ok(()),
            Some(pattern) => Err(Problem::lasting(format!(
                "none of your clusters on {} matches `{pattern}`",
                self.listing.login.server
            ))
            .hint("`kubecred kubeconfig sync --dry-run` with no --cluster names them")),
        }
    }

    fn is_stale(&self, mark: &Mark) -> bool {
        let Listing { clusters, filter, .. } = self.listing;
        let Some(cluster) = clusters.iter().find(|cluster| cluster.id == mark.cluster) else {
            return filter.admits(&mark.cluster, &mark.cluster_name);
        };
        let (Some(suffix), Ok(endpoints)) = (&mark.endpoint, &cluster.endpoints) else {
            return false;
        };
        filter.admits(&cluster.id, &cluster.name)
            && !endpoints.iter().any(|it| it.suffix == *suffix)
    }

    fn remove_stale(&mut self) {
        let stale: Vec<_> = self.own.iter().filter(|it| self.is_stale(&it.mark)).cloned().collect();
        for Own { section, name, mark } in stale {
            if section != Section::Contexts {
                match referrer(self.edit, section, &name) {
                    Some(context) => self.summary.notes.push(format!(
                        "{section} {name} is gone from Rancher, but stays for context {context}"
                    )),
                    None => drop(self.edit.remove(section, &name)),
                }
            } else if self.still_leads_to(&name, &mark) {
                self.edit.remove(section, &name);
                self.summary.changes.push(format!("  remove  {name}"));
                if self.edit.current_context() == Some(&name) {
                    self.edit.unset_current_context();
                    self.summary.notes.push(format!(
                        "{name} was the current context; choose another with `kubectl config \
                         use-context`"
                    ));
                }
            }
        }
    }

    /// A context that the user has pointed at another cluster is theirs now.
    fn still_leads_to(&self, context: &str, mark: &Mark) -> bool {
        let cluster =
            self.edit.get(Section::Contexts, context).and_then(|it| it["cluster"].as_str());
        let entry = cluster.and_then(|name| self.edit.get(Section::Clusters, name));
        entry.is_none_or(|it| Mark::read(it).is_some_and(|it| it.is_for_same_target(mark)))
    }

    fn put_proxied(&mut self, cluster: &Listed) -> Result<Proxied, Problem> {
        let (listing, mark) = (self.listing, self.mark(cluster, None));
        let server = &listing.login.server;
        let mut arguments =
            vec!["token".into(), format!("--server={server}"), format!("--cluster={}", cluster.id)];
        arguments.extend(listing.account_flag());
        let user = self.put(Section::Users, &mark, |user| {
            // The user may have added flags, or named another copy of the plugin.
            match user["exec"]["command"].as_str() {
                None => user["exec"] = new_exec(&listing.command, &arguments),
                Some(command) if which::which(command).is_ok() => {}
                Some(_) => user["exec"]["command"] = listing.command.as_str().into(),
            }
        })?;
        let address = server.url("/k8s/clusters", &[&cluster.id]);
        let entry =
            self.put(Section::Clusters, &mark, |it| aim(it, address.as_str(), &listing.trust))?;
        let parts = [
            Some(cluster.name.as_str()),
            cluster.shares_its_name.then_some(cluster.id.as_str()),
            listing.named_account(),
        ];
        let wanted = parts.into_iter().flatten().collect::<Vec<_>>().join("-");
        let is_new = self.find(Section::Contexts, &mark).is_none();
        let context = self.put_context(mark, &wanted, &entry, &user)?;
        if is_new && cluster.shares_its_name {
            let note = format!("several clusters are named {}, so one is {context}", cluster.name);
            self.summary.notes.push(note);
        }
        Ok(Proxied { context, user, is_new })
    }

    fn put_direct(
        &mut self,
        cluster: &Listed,
        proxied: &Proxied,
        endpoint: &Endpoint,
    ) -> Result<(), Problem> {
        let mark = self.mark(cluster, Some(&endpoint.suffix));
        let wanted = format!("{}-{}", proxied.context, printable(&endpoint.suffix));
        let what = format!("the CA of {wanted}");
        let authority = endpoint.authority.as_deref();
        let trust = match authority.map_or(Ok(Trust::System), |pem| Trust::from_pem(pem, &what)) {
            Ok(trust) => trust,
            Err(problem) => {
                self.summary.notes.push(format!("{problem}, so that context was skipped"));
                return Ok(());
            }
        };
        let entry = self.put(Section::Clusters, &mark, |it| aim(it, &endpoint.server, &trust))?;
        self.put_context(mark, &wanted, &entry, &proxied.user).map(drop)
    }

    /// Adds or updates a cluster or user, and returns its name.
    fn put(
        &mut self,
        section: Section,
        mark: &Mark,
        update: impl FnOnce(&mut Value),
    ) -> Result<String, Problem> {
        let name = self.find(section, mark).map_or_else(
            || {
                let parts = [
                    Some(mark.cluster.as_str()),
                    self.listing.named_account(),
                    mark.endpoint.as_deref(),
                ];
                let stem = parts.into_iter().flatten().collect::<Vec<_>>().join("-");
                free_name(self.edit, section, &printable(&format!("{stem}@{}", mark.server)))
            },
            |own| own.name,
        );
        let old = self.edit.get(section, &name).cloned();
        let mut entry = old.clone().unwrap_or_else(|| json!({}));
        update(&mut entry);
        if old.is_some_and(|old| old != entry) {
            self.summary
                .changes
                .push(format!("  update  the {section} entry of {}", mark.cluster_name));
        }
        mark.write(&mut entry);
        self.edit.set(section, &name, entry).explained()?;
        Ok(name)
    }

    /// Adds a context or follows its cluster's new name, and returns the context's name.
    fn put_context(
        &mut self,
        mut mark: Mark,
        wanted: &str,
        cluster: &str,
        user: &str,
    ) -> Result<String, Problem> {
        let section = Section::Contexts;
        let name = match self.find(section, &mark) {
            None => {
                let name = self.choose_name(wanted);
                let context = json!({"cluster": cluster, "user": user});
                self.edit.add(section, &name, context).explained()?;
                self.summary.changes.push(format!("  add     {name}"));
                mark.given_name = Some(name.clone());
                name
            }
            Some(Own { name, mark: old, .. })
                if old.cluster_name != mark.cluster_name
                    && old.given_name.as_ref() == Some(&name)
                    && name != wanted =>
            {
                let new = self.choose_name(wanted);
                self.edit.rename(section, &name, &new).explained()?;
                if self.edit.current_context() == Some(&name) {
                    self.edit.set_current_context(&new);
                }
                self.summary.changes.push(format!("  rename  {name} to {new}, as in Rancher"));
                mark.given_name = Some(new.clone());
                new
            }
            Some(own) => {
                mark.given_name = own.mark.given_name;
                own.name
            }
        };
        let mut context = self.edit.get(section, &name).cloned().unwrap_or_default();
        mark.write(&mut context);
        self.edit.set(section, &name, context).explained()?;
        Ok(name)
    }

    fn choose_name(&mut self, wanted: &str) -> String {
        if self.edit.get(Section::Contexts, wanted).is_none() {
            return wanted.to_owned();
        }
        let qualified = format!("{wanted}@{}", self.listing.login.server);
        let name = free_name(self.edit, Section::Contexts, &qualified);
        self.summary
            .notes
            .push(format!("another context is named {wanted}, so this one is {name}"));
        name
    }

    fn find(&self, section: Section, mark: &Mark) -> Option<Own> {
        let fits = |own: &&Own| own.section == section && own.mark.is_for_same_target(mark);
        self.own.iter().find(fits).cloned()
    }

    fn mark(&self, cluster: &Listed, endpoint: Option<&str>) -> Mark {
        Mark {
            server: self.listing.login.server.to_string(),
            account: self.listing.login.account.clone(),
            cluster: cluster.id.clone(),
            cluster_name: cluster.name.clone(),
            endpoint: endpoint.map(str::to_owned),
            given_name: None,
        }
    }
}

fn own_entries(listing: &Listing<'_>, edit: &Transaction) -> Vec<Own> {
    let (login, mut own) = (listing.login, Vec::new());
    for section in [Section::Contexts, Section::Clusters, Section::Users] {
        own.extend(edit.names(section).into_iter().filter_map(|name| {
            let mark = Mark::read(edit.get(section, &name)?)?;
            let is_own = mark.server == login.server.as_str() && mark.account == login.account;
            is_own.then_some(Own { section, name, mark })
        }));
    }
    own
}

/// Sets a cluster's address and trust. kubectl refuses an entry with two kinds of trust.
fn aim(cluster: &mut Value, address: &str, trust: &Trust) {
    let Some(fields) = cluster.as_object_mut() else { return };
    fields.insert("server".into(), address.into());
    let wanted = match trust {
        Trust::System => None,
        Trust::Authorities(pem) => {
            Some(("certificate-authority-data", BASE64_STANDARD.encode(pem).into()))
        }
        Trust::Unverified => Some(("insecure-skip-tls-verify", true.into())),
    };
    fields.retain(|key, _| match key.as_str() {
        "certificate-authority" => wanted.is_none(),
        "certificate-authority-data" | "insecure-skip-tls-verify" => {
            wanted.as_ref().is_some_and(|(kept, _)| kept == key)
        }
        _ => true,
    });
    fields.extend(wanted.map(|(key, value)| (key.to_owned(), value)));
}
