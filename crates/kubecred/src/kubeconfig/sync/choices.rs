//! Which clusters a sync covers and how it names them: the flags, and else `config.toml`.

use std::collections::BTreeMap;

use kubecred_api::http::Trust;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Error, Result};
use kubecred_sources::DEFAULT_ACCOUNT;

use super::filter::{ClusterFilter, FilterFlags};
use crate::client::{self, RancherAccount};
use crate::config::{Alias, Config, NameParts, NameTemplate, ServerConfig};
use crate::output;

#[derive(Default, clap::Args)]
pub struct ChoiceFlags {
    #[command(flatten)]
    pub filter: FilterFlags,
    /// Name contexts like this; it may hold {cluster}, {id}, {server}, {alias} and {account}
    #[arg(long, value_name = "TEMPLATE")]
    name: Option<NameTemplate>,
}

pub struct Choices {
    pub filter: ClusterFilter,
    /// The names of the clusters that the picker has put in the filter by id.
    pub names_by_id: BTreeMap<String, String>,
    /// Whether a pattern that matches nothing is an error. It is not for a saved pattern, which may
    /// name a cluster that only a colleague can see.
    pub requires_matches: bool,
    pub template: Option<NameTemplate>,
    alias: Option<Alias>,
}

impl Choices {
    /// `--cluster` replaces both saved filters, and `--exclude` alone adds to them.
    pub fn new(flags: &ChoiceFlags, saved: ServerConfig, login: &RancherAccount) -> Result<Self> {
        let requires_matches = !flags.filter.cluster.is_empty();
        let filter = if requires_matches {
            ClusterFilter::from(&flags.filter)
        } else {
            let mut added = flags.filter.exclude.clone();
            added.retain(|pattern| !saved.exclude.contains(pattern));
            ClusterFilter::new(saved.clusters, [saved.exclude, added].concat())
        };
        let template = flags.name.clone().or(saved.name);
        if template.as_ref().is_some_and(NameTemplate::uses_alias) && saved.alias.is_none() {
            let server = &login.server;
            let message = format!("the name template has {{alias}}, but {server} has no alias");
            let hint = format!("give it one with `kubecred login {server} --alias NAME`");
            return Err(Error::permanent(message).hint(hint));
        }
        let names_by_id = BTreeMap::new();
        Ok(Self { filter, names_by_id, requires_matches, template, alias: saved.alias })
    }

    /// The name for a cluster's context. It ends with the account, unless that is the default one
    /// or the template places it.
    pub fn context_name(
        &self,
        login: &RancherAccount,
        id: &str,
        cluster: &str,
        has_duplicate_name: bool,
    ) -> String {
        let (server, account) = (login.server.as_str(), login.account.as_str());
        let alias = self.alias.as_ref().map_or("", Alias::as_str);
        let name = match &self.template {
            Some(template) => template.fill(&NameParts { cluster, id, server, alias, account }),
            None if has_duplicate_name => format!("{cluster}-{id}"),
            None => cluster.to_owned(),
        };
        let has_account = self.template.as_ref().is_some_and(NameTemplate::uses_account);
        if has_account || account == DEFAULT_ACCOUNT { name } else { format!("{name}-{account}") }
    }

    /// Writes the choices to `config.toml`, with what a colleague needs to log in.
    pub fn save(&self, login: &RancherAccount, trust: &Trust) -> Result<()> {
        let status = client::send(GetStatus)?;
        let details = login.find_in(&status).map(|it| it.details.clone()).unwrap_or_default();
        let path = Config::update(&login.server, |saved| {
            saved.name.clone_from(&self.template);
            saved.clusters = self.filter.cluster.list().to_vec();
            saved.cluster_comments.clone_from(&self.names_by_id);
            saved.exclude = self.filter.exclude.list().to_vec();
            if !saved.has_sync_choices() {
                saved.clusters.push("*".into());
            }
            saved.add_login_choices(trust, &details);
        })?;
        if let Some(path) = path {
            output::message(&format!(
                "Saved the choices for {} in {}.",
                login.server,
                path.display()
            ));
        }
        Ok(())
    }
}
