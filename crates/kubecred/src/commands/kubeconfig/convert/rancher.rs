//! Converting `rancher token` exec entries and embedded Rancher tokens.
//!
//! A context's cluster id comes from its URL. The `--user` flag is only a display name.

use std::collections::HashMap;

use kubecred_api::rancher::{Bearer, Server};
use kubecred_kubeconfig::{Exec, ExecObstacle, Resolved, Section, User};
use kubecred_protocol::Result;
use kubecred_sources::kube_context::{PluginKind, kubeconfig_error};
use kubecred_sources::{DEFAULT_ACCOUNT, rancher, shell_words};
use serde_json::Value;

use super::conversion::Conversion;
use super::next_steps::NextSteps;
use super::owners::{OwnerMatch, TokenOwners};
use crate::exec_args::{flag, is_valid_for, set_flag};
use crate::kubeconfig::entries::{exec_entry, has_rancher_id, proxied_cluster, unused_name};
use crate::rancher_contexts::login_arguments;

pub struct RancherConverter<'a> {
    /// The value of `--account`.
    account: Option<&'a str>,
    owners: TokenOwners,
    pub next_steps: NextSteps,
}

/// Contexts of one kubeconfig user that lead to the same cluster, and so can share a token.
struct ContextGroup<'a> {
    server: Server,
    /// `None` for an unscoped token.
    cluster_id: Option<String>,
    /// The `args` of the converted exec entry.
    arguments: Vec<String>,
    contexts: Vec<Resolved<'a>>,
}

impl<'a> RancherConverter<'a> {
    pub fn new(owners: TokenOwners, account: Option<&'a str>) -> Self {
        Self { account, owners, next_steps: NextSteps::default() }
    }

    /// Notes the owner of the user's embedded token. Call this for all users before converting any.
    pub fn add_token_owner(&mut self, user: &User, contexts: &[Resolved<'_>]) {
        for (server, _) in contexts.iter().filter_map(proxied_cluster) {
            self.owners.add(&server, user);
        }
    }

    /// Returns `false`, and does nothing, if the user does not authenticate with Rancher.
    pub fn convert(
        &mut self,
        conversion: &mut Conversion<'_>,
        user: &User,
        contexts: &[Resolved<'_>],
    ) -> Result<bool> {
        let exec = token_exec(user);
        let Ok(token) = user.token.as_ref().map(|it| Bearer::parse(it.expose())).transpose() else {
            return Ok(false);
        };
        if has_other_credential(user) || token.is_none() && exec.is_none() {
            return Ok(false);
        }
        let arguments = exec.map_or_else(|| vec!["token".into()], |exec| exec.args.clone());
        match self.group_by_cluster(&arguments, contexts) {
            Some(groups) if is_valid_for(rancher::NAME, &groups[0].arguments) => {
                self.convert_groups(conversion, user, token.as_ref(), groups)?;
            }
            Some(_) => conversion.skip(user, "its exec entry has a flag that kubecred lacks"),
            None if exec.is_some() || token.as_ref().is_some_and(has_rancher_id) => {
                conversion.skip(user, "the Rancher server cannot be determined from its contexts");
            }
            None => {}
        }
        Ok(true)
    }

    /// If every group is converted, the first keeps the user entry. Each other gets a new entry.
    fn convert_groups(
        &mut self,
        conversion: &mut Conversion<'_>,
        user: &User,
        token: Option<&Bearer>,
        mut groups: Vec<ContextGroup<'_>>,
    ) -> Result<()> {
        let total = groups.len();
        groups.retain_mut(|group| {
            conversion.selects_any(&group.contexts)
                && token.is_none_or(|token| self.check_owner(conversion, user, token, group))
        });
        let converts_all = groups.len() == total;
        let old_entry = conversion.entry(Section::Users, &user.name);
        for (index, group) in groups.into_iter().enumerate() {
            let mut entry = old_entry.clone();
            match token_exec(user).map(PluginKind::of) {
                Some(PluginKind::Kubecred) => entry["exec"]["args"] = group.arguments[..].into(),
                Some(_) => conversion.redirect(&mut entry["exec"], &group.arguments),
                None => entry["exec"] = exec_entry(&conversion.plugin_command, &group.arguments),
            }
            // Without this, a client does not tell the plugin the cluster's `proxy-url`.
            if group.contexts.iter().any(|context| context.cluster.proxy_url.is_some()) {
                entry["exec"]["provideClusterInfo"] = true.into();
            }
            entry.as_object_mut().and_then(|fields| fields.remove("token"));
            let name = if entry == old_entry {
                continue;
            } else if index == 0 && converts_all {
                conversion.replace(Section::Users, &user.name, entry)?;
                user.name.clone()
            } else {
                add_user(conversion, user, &group, entry)?
            };
            let from = if token.is_some() { "embedded token" } else { "`rancher token`" };
            let scope =
                group.cluster_id.map_or("all clusters".into(), |id| format!("cluster {id}"));
            let line = format!("  convert {name}: {from} to short-lived tokens for {scope}");
            conversion.summary.changes.push(line);
            let at_rancher = group.contexts.iter().find(|it| is_at_server(it, &group.server));
            let cluster = at_rancher.map(|context| context.cluster.clone());
            let unused_token = token.filter(|_| converts_all).map(Bearer::id);
            self.next_steps.add(&group.server, group.arguments, cluster, unused_token);
        }
        Ok(())
    }

    /// Whether the login may replace `token`. If that login is yet to be made, the group's entry
    /// gets `--user-id`, so that it works with no other user's.
    fn check_owner(
        &self,
        conversion: &mut Conversion<'_>,
        user: &User,
        token: &Bearer,
        group: &mut ContextGroup<'_>,
    ) -> bool {
        let account = flag(&group.arguments, "account").unwrap_or(DEFAULT_ACCOUNT);
        let (server, context) = (&group.server, &group.contexts[0].context.name);
        let reason = match self.owners.compare(token, server, account) {
            OwnerMatch::Same => return true,
            OwnerMatch::Named { user_id } => {
                set_flag(&mut group.arguments, "user-id", &user_id);
                return true;
            }
            OwnerMatch::Different { reason } => reason,
            // With `--account`, the person has said which login is the owner's.
            OwnerMatch::NeedsLogin if self.account.is_none() => format!(
                "only Rancher knows whose token it has; run `kubecred login {}`, and convert again",
                login_arguments(server.as_str(), account)
            ),
            OwnerMatch::NeedsLogin => {
                conversion.summary.notes.push(format!(
                    "context {context} will act as whoever is logged in to {server} (account \
                     {account}), so log in as the owner of its old token"
                ));
                return true;
            }
        };
        let context = shell_words(std::slice::from_ref(context));
        let flags = format!("--context {context} --account NAME");
        conversion.skip(user, &format!("{reason}; for a separate login, use `{flags}`"));
        false
    }

    /// The unscoped group comes first. `None` if the Rancher server of some context is unknown.
    fn group_by_cluster<'c>(
        &self,
        arguments: &[String],
        contexts: &[Resolved<'c>],
    ) -> Option<Vec<ContextGroup<'c>>> {
        let proxied: Vec<_> = contexts.iter().filter_map(proxied_cluster).collect();
        let server_flag = flag(arguments, "server").map(str::parse::<Server>).transpose().ok()?;
        let common_server = common_value(proxied.iter().map(|(server, _)| server));
        let common_cluster = common_value(proxied.iter().map(|(_, id)| id.as_str()));
        let (mut groups, mut positions) = (Vec::new(), HashMap::new());
        for context in contexts {
            let (server, cluster_id) = if let Some((server, id)) = proxied_cluster(context) {
                (server_flag.clone().unwrap_or(server), Some(id))
            } else {
                // This is Rancher's API, or else an authorized endpoint of the user's cluster.
                let server = server_flag.as_ref().or(common_server)?;
                let is_rancher_api = is_at_server(context, server)
                    || common_server.is_some_and(|server| is_at_server(context, server));
                let id = flag(arguments, "cluster").or(common_cluster.filter(|_| !is_rancher_api));
                (server.clone(), id.map(str::to_owned))
            };
            let key = (server.to_string(), cluster_id.clone());
            let position = *positions.entry(key).or_insert_with(|| {
                let arguments = self.new_arguments(arguments, &server, cluster_id.as_deref());
                groups.push(ContextGroup { server, cluster_id, arguments, contexts: Vec::new() });
                groups.len() - 1
            });
            groups[position].contexts.push(*context);
        }
        groups.sort_by_key(|group| group.cluster_id.is_some());
        Some(groups)
    }

    fn new_arguments(&self, old: &[String], server: &Server, cluster: Option<&str>) -> Vec<String> {
        let mut arguments = old.to_vec();
        let server = flag(old, "server").or(Some(server.as_str()));
        for (name, value) in [("server", server), ("cluster", cluster), ("account", self.account)] {
            if let Some(value) = value.filter(|value| flag(old, name) != Some(value)) {
                set_flag(&mut arguments, name, value);
            }
        }
        arguments
    }
}

/// Adds a user entry beside `user`, points the group's contexts at it, and returns its name.
fn add_user(
    conversion: &mut Conversion<'_>,
    user: &User,
    group: &ContextGroup<'_>,
    entry: Value,
) -> Result<String> {
    let base = format!("{}-{}", user.name, group.cluster_id.as_deref().unwrap_or("unscoped"));
    let name = unused_name(&conversion.edit, Section::Users, &base);
    let added = conversion.edit.add_beside(Section::Users, &user.name, &name, entry);
    added.map_err(kubeconfig_error)?;
    conversion.record_change(Section::Users, &name);
    for Resolved { context, .. } in &group.contexts {
        let mut entry = conversion.entry(Section::Contexts, &context.name);
        entry["user"] = name.as_str().into();
        conversion.replace(Section::Contexts, &context.name, entry)?;
    }
    Ok(name)
}

/// The user's exec entry, if it runs `rancher token` or `kubecred token`.
fn token_exec(user: &User) -> Option<&Exec> {
    let exec = user.exec.as_ref().filter(|exec| PluginKind::of(exec) != PluginKind::Other)?;
    (exec.args.first()? == "token").then_some(exec)
}

fn has_other_credential(user: &User) -> bool {
    user.exec_obstacle().is_some_and(|obstacle| obstacle != ExecObstacle::Token)
}

fn is_at_server(context: &Resolved<'_>, server: &Server) -> bool {
    context.cluster.server.parse::<Server>().is_ok_and(|it| it == *server)
}

/// The value that all items share, if they share one.
fn common_value<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}
