//! `rancher token` stanzas and embedded Rancher tokens.
//!
//! A context's cluster comes from its URL. `--user` holds a display name, and says nothing.

use kubecred_kubeconfig::{Resolved, Section, User};
use kubecred_protocol::Problem;
use kubecred_sources::rancher::{self, Bearer, DEFAULT_ACCOUNT, Server, is_token_id};
use kubecred_sources::{Plugin, shell_words};
use serde_json::Value;

use super::owners::Verdict;
use super::{Conversion, is_accepted, redirect};
use crate::commands::kubeconfig::{Explained, free_name, new_exec};

/// The contexts of one user that one lease can serve.
struct Group<'a> {
    server: Server,
    cluster: Option<String>,
    contexts: Vec<Resolved<'a>>,
}

impl Conversion<'_> {
    /// Says whether this is a Rancher user.
    pub(super) fn convert_rancher(
        &mut self,
        user: &User,
        contexts: &[Resolved<'_>],
    ) -> Result<bool, Problem> {
        let stanza = user.exec.as_ref().filter(|exec| {
            Plugin::of(exec) != Plugin::Other && exec.args.first().is_some_and(|it| it == "token")
        });
        let token = user.token.as_ref().map(|token| Bearer::parse(token.expose()));
        let is_shadowed = user.token_file.is_some()
            || user.client_certificate.is_some()
            || user.username.is_some()
            || user.auth_provider.is_some();
        let token = match (token, stanza) {
            _ if is_shadowed => return Ok(false),
            (Some(Err(_)), _) | (None, None) => return Ok(false),
            (token, _) => token.and_then(Result::ok),
        };
        let arguments = stanza.map_or_else(|| vec!["token".into()], |exec| exec.args.clone());
        let Some(mut groups) = group(&arguments, contexts) else {
            if stanza.is_some() || token.is_some_and(|it| is_named_by_rancher(&it)) {
                self.leave(user, "none of its contexts tells the Rancher server's address");
            }
            return Ok(true);
        };
        if !is_accepted(rancher::NAME, &self.arguments_for(&arguments, &groups[0])) {
            self.leave(user, "its exec entry has a flag that `kubecred token` lacks");
            return Ok(true);
        }
        let count = groups.len();
        groups.retain(|group| group.contexts.iter().any(|it| self.is_chosen(it)));
        if let Some(token) = &token {
            groups.retain(|group| self.may_use_login(user, token, group, &arguments));
        }
        let (old, takes_all) = (self.value_of(Section::Users, &user.name), groups.len() == count);
        for (index, group) in groups.iter().enumerate() {
            let arguments = self.arguments_for(&arguments, group);
            let value = self.converted(&old, stanza.map(Plugin::of), &arguments);
            let name = match index {
                _ if value == old => continue,
                0 if takes_all => {
                    self.replace(Section::Users, &user.name, value).map(|_| user.name.clone())?
                }
                _ => self.split_off(user, group, value)?,
            };
            let from = if token.is_some() { "embedded token" } else { "`rancher token`" };
            let to = group
                .cluster
                .as_ref()
                .map_or("an unscoped lease".into(), |id| format!("a lease for cluster {id}"));
            self.summary.changes.push(format!("  convert {name}: {from} to {to}"));
            let through_rancher = group.contexts.iter().find(|it| is_on(it, &group.server));
            let server =
                self.advice.about(&group.server, &arguments, through_rancher.map(|it| it.cluster));
            server
                .old_tokens
                .extend(token.iter().filter(|_| takes_all).map(|it| it.id().to_owned()));
        }
        Ok(true)
    }

    /// A named account is meant for the chosen contexts alone, so only their owners must agree.
    pub(super) fn note_owner(&mut self, user: &User, contexts: &[Resolved<'_>]) {
        if self.arguments.account.is_none() || contexts.iter().any(|it| self.is_chosen(it)) {
            for (server, _) in contexts.iter().filter_map(proxied_cluster) {
                self.owners.add(&server, user);
            }
        }
    }

    /// Tells the person unless the group is known to stay the same Rancher user.
    fn may_use_login(
        &mut self,
        user: &User,
        token: &Bearer,
        group: &Group<'_>,
        old: &[String],
    ) -> bool {
        let arguments = self.arguments_for(old, group);
        let account = flag(&arguments, "account").unwrap_or(DEFAULT_ACCOUNT);
        let (server, context) = (&group.server, &group.contexts[0].context.name);
        match self.owners.judge(token, server, account) {
            Verdict::Same => true,
            Verdict::Unknown => {
                self.summary.notes.push(format!(
                    "context {context} will act as whoever is logged in to {server} (account \
                     {account}), who need not be the owner of its old token"
                ));
                true
            }
            Verdict::Other(why) => {
                let context = shell_words(std::slice::from_ref(context));
                let flags = format!("--context {context} --account NAME");
                self.leave(user, &format!("{why}; for a login of its own, convert with `{flags}`"));
                false
            }
        }
    }

    fn arguments_for(&self, old: &[String], group: &Group<'_>) -> Vec<String> {
        let mut arguments = old.to_vec();
        if flag(old, "server").is_none() {
            set_flag(&mut arguments, "server", group.server.as_str());
        }
        for (name, value) in [("cluster", &group.cluster), ("account", &self.arguments.account)] {
            if let Some(value) = value.as_deref().filter(|it| flag(old, name) != Some(it)) {
                set_flag(&mut arguments, name, value);
            }
        }
        arguments
    }

    fn converted(&self, old: &Value, plugin: Option<Plugin>, arguments: &[String]) -> Value {
        let mut user = old.clone();
        match plugin {
            Some(Plugin::Kubecred) => user["exec"]["args"] = arguments.into(),
            Some(_) => redirect(&mut user["exec"], &self.command, arguments),
            None => user["exec"] = new_exec(&self.command, arguments),
        }
        if let Some(fields) = user.as_object_mut() {
            fields.remove("token");
        }
        user
    }

    /// Gives a group a user of its own, and returns that user's name.
    fn split_off(
        &mut self,
        user: &User,
        group: &Group<'_>,
        value: Value,
    ) -> Result<String, Problem> {
        let wanted = format!("{}-{}", user.name, group.cluster.as_deref().unwrap_or("unscoped"));
        let name = free_name(&self.edit, Section::Users, &wanted);
        self.edit.add_beside(Section::Users, &user.name, &name, value).explained()?;
        self.note_step(Section::Users, &name);
        for Resolved { context, .. } in &group.contexts {
            let mut value = self.value_of(Section::Contexts, &context.name);
            value["user"] = name.as_str().into();
            self.replace(Section::Contexts, &context.name, value)?;
        }
        Ok(name)
    }
}

/// The unscoped group comes first. `None` if some context's Rancher is not known.
fn group<'a>(arguments: &[String], contexts: &[Resolved<'a>]) -> Option<Vec<Group<'a>>> {
    let proxied: Vec<_> = contexts.iter().filter_map(proxied_cluster).collect();
    let named = flag(arguments, "server").map(str::parse::<Server>).transpose().ok()?;
    let only_server = only(proxied.iter().map(|(server, _)| server));
    let only_cluster = only(proxied.iter().map(|(_, id)| id.as_str()));
    let mut groups: Vec<Group<'a>> = Vec::new();
    for context in contexts {
        let (server, cluster) = if let Some((server, id)) = proxied_cluster(context) {
            (named.clone().unwrap_or(server), Some(id))
        } else {
            let server = named.as_ref().or(only_server)?;
            // What is not Rancher's own API is an authorized endpoint of the user's cluster.
            let is_root =
                is_on(context, server) || only_server.is_some_and(|it| is_on(context, it));
            let cluster = flag(arguments, "cluster").or(only_cluster.filter(|_| !is_root));
            (server.clone(), cluster.map(str::to_owned))
        };
        match groups.iter_mut().find(|it| it.server == server && it.cluster == cluster) {
            Some(group) => group.contexts.push(*context),
            None => groups.push(Group { server, cluster, contexts: vec![*context] }),
        }
    }
    groups.sort_by_key(|group| group.cluster.is_some());
    Some(groups)
}

fn proxied_cluster(context: &Resolved<'_>) -> Option<(Server, String)> {
    let address = context.cluster.server.trim();
    let server: Server = address.parse().ok()?;
    let id = server.proxied_cluster(address).filter(|id| is_token_id(id))?;
    Some((server, id))
}

fn is_on(context: &Resolved<'_>, server: &Server) -> bool {
    context.cluster.server.parse::<Server>().is_ok_and(|it| it == *server)
}

fn is_named_by_rancher(token: &Bearer) -> bool {
    ["kubeconfig-", "token-", "ext/"].iter().any(|start| token.id().starts_with(start))
}

/// The item, if all are the same.
fn only<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}

/// Where the value of `--name=VALUE` or `--name VALUE` is: its argument, and its offset in that.
fn locate(arguments: &[String], name: &str) -> Option<(usize, usize)> {
    arguments.iter().enumerate().find_map(|(index, word)| {
        match word.strip_prefix("--")?.strip_prefix(name)? {
            "" => (index + 1 < arguments.len()).then_some((index + 1, 0)),
            rest => rest.starts_with('=').then_some((index, word.len() - rest.len() + 1)),
        }
    })
}

/// An empty value counts as none.
pub fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let (index, offset) = locate(arguments, name)?;
    Some(arguments[index][offset..].trim()).filter(|value| !value.is_empty())
}

fn set_flag(arguments: &mut Vec<String>, name: &str, value: &str) {
    match locate(arguments, name) {
        Some((index, offset)) => arguments[index].replace_range(offset.., value),
        None => arguments.push(format!("--{name}={value}")),
    }
}
