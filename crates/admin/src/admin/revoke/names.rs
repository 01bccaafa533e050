//! The tokens that a command line names one by one.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use kubecred_api::rancher::{EXT_PREFIX, Server, TokenKind, TokenRecord};
use kubecred_protocol::{Error, Result};

use super::execute::CONCURRENT_REQUESTS;
use super::plan::Plan;
use crate::admin::filters::parse_token_name;
use crate::admin::logins::{self, Entry};
use crate::admin::selection::Directory;
use crate::admin::target::Target;
use crate::services::Services;

/// Separates the server, which may come first or last, from the tokens' names.
pub fn split<'a>(
    words: &'a [String],
    may_name_host: bool,
    services: &dyn Services,
) -> Result<(Option<&'a str>, Vec<String>)> {
    let (mut host, mut names) = (None, Vec::new());
    for (index, word) in words.iter().enumerate() {
        let is_at_an_end = index == 0 || index + 1 == words.len();
        if may_name_host && is_at_an_end && host.is_none() && is_host(word, services)? {
            host = Some(word.as_str());
        } else {
            // The word is not repeated, because it may hold a secret.
            let name = parse_token_name(word).map_err(|_| {
                Error::permanent("an argument is not a token's name")
                    .hint("write names as `kubecred admin tokens` shows them")
            })?;
            names.push(name);
        }
    }
    Ok((host, names))
}

fn is_host(word: &str, services: &dyn Services) -> Result<bool> {
    if word.parse::<Server>().is_err() {
        return Ok(false);
    }
    let server = services.resolve_server(word)?;
    // A pasted `NAME:SECRET` has failed to parse above, so a colon belongs to a port or a URL.
    // A dot means a host, except in the name of a scoped kubeconfig token.
    if word.contains(':') || word.contains('.') && !word.starts_with("kubeconfig-") {
        return Ok(true);
    }
    let is_alias = !word.contains('/') && !word.eq_ignore_ascii_case(server.as_str());
    let logins = services.status()?.logins;
    Ok(is_alias || logins.iter().any(|login| login.label.server == server.as_str()))
}

/// Named tokens are never spared.
pub async fn add_to_plan(
    names: &[String],
    plan: &mut Plan<'_>,
    target: &Target,
    directory: &Directory,
) -> Result<()> {
    let (mut tokens, mut missing) = (Vec::new(), Vec::new());
    let lookups =
        stream::iter(names).map(|name| async move { (name, look_up(name, target).await) });
    let mut lookups = lookups.buffered(CONCURRENT_REQUESTS);
    while let Some((name, found)) = lookups.next().await {
        match found? {
            Ok(Some(mut token)) => {
                directory.users.classify(&mut token);
                tokens.push(token);
            }
            Ok(None) => missing.push(name.as_str()),
            Err(error) => plan.errors.add(error.context(format!("cannot look up {name}"))),
        }
    }
    if !missing.is_empty() {
        let hint = format!("it may be deleted already; see `{}`", target.command("tokens", &[]));
        let message = format!("there is no token named {}", missing.join(", "));
        plan.errors.add(Error::permanent(message).hint(hint));
    }
    tokens.sort_by(|a, b| a.id.cmp(&b.id));
    tokens.dedup_by(|a, b| a.id == b.id);
    let named_ids: HashSet<_> = tokens.iter().map(|token| token.id.clone()).collect();
    match descendants(&tokens, target).await {
        Ok(found) => tokens.extend(found.into_iter().filter(|it| !named_ids.contains(&it.id))),
        // The listing only adds a warning, so its failure must not prevent a revocation.
        Err(error) => plan.notes.push(format!("Cannot tell whether this ends a login: {error}")),
    }
    let mut entries: Vec<_> = tokens.into_iter().map(Entry::new).collect();
    logins::link(&mut entries);
    entries.retain(|entry| named_ids.contains(&entry.record.id));
    plan.add_named(entries);
    Ok(())
}

/// The outer error is the v3 API's, and ends the command. The inner error is the ext API's.
async fn look_up(name: &str, target: &Target) -> Result<Result<Option<TokenRecord>>> {
    if name.starts_with(EXT_PREFIX) {
        return Ok(target.cluster.token(name).await);
    }
    match target.cluster.token(name).await? {
        Some(token) => Ok(Ok(Some(token))),
        // kubectl and Rancher's dashboard show an ext token's name without `ext/`.
        None => Ok(target.cluster.token(&format!("{EXT_PREFIX}{name}")).await),
    }
}

/// The tokens that kubecred made from the named ones. Only their descriptions show that a named
/// token is a login's first token.
async fn descendants(named: &[TokenRecord], target: &Target) -> Result<Vec<TokenRecord>> {
    let owners_and_ids: HashSet<_> = named
        .iter()
        .filter(|it| it.is_live() && it.origin().is_none() && it.kind != TokenKind::System)
        .map(|it| (it.user.as_str(), it.id.as_str()))
        .collect();
    let mut found = Vec::new();
    if owners_and_ids.is_empty() {
        return Ok(found);
    }
    let listing = target.visit_tokens(|token| {
        let (owner, origin) = (token.user.as_str(), token.origin());
        if origin.is_some_and(|it| owners_and_ids.contains(&(owner, it.first_token_id))) {
            found.push(token);
        }
    });
    match listing.await? {
        Some(ext_error) if found.is_empty() => Err(ext_error),
        _ => Ok(found),
    }
}
