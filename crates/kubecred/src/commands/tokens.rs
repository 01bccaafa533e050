//! `tokens list | delete | prune`: a Rancher user's tokens on the server.

use std::collections::{HashMap, HashSet};
use std::iter;
use std::time::Duration;

use kubecred_api::rancher::{TokenKind, TokenRecord, is_token_id};
use kubecred_console::progress::{MAX_PLAN_ROWS, Progress};
use kubecred_protocol::requests::{DropTokens, GetStatus};
use kubecred_protocol::{Error, Result, Timestamp};
use kubecred_sources::parse_duration;
use kubecred_sources::rancher::{DeleteTokens, ListClusters, ListTokens, TokenList};
use serde_json::{Value, json};

use crate::client::{self, LoginSelector, RancherAccount};
use crate::confirmation::confirm;
use crate::kubeconfig::note_deleted_tokens;
use crate::output::{self, Format, count, line, name_and_id, to_timestamp};
use crate::parallel::{self, MAX_PARALLEL};
use crate::rancher_contexts::login_arguments;

/// Deletions per request to the daemon, and so per step of progress.
const BATCH_SIZE: usize = 100;

#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  kubecred tokens list")]
pub enum Command {
    /// List your tokens on the server
    #[command(after_help = "Example:\n  kubecred tokens list rancher.example.com")]
    List {
        /// The same as --server
        #[arg(conflicts_with = "server")]
        host: Option<String>,
        #[command(flatten)]
        selector: LoginSelector,
        #[command(flatten)]
        format: Format,
    },
    /// Delete tokens by name
    #[command(after_help = "Example:\n  kubecred tokens delete token-x7k2p")]
    Delete {
        /// A token's name, as `kubecred tokens list` shows it
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        selector: LoginSelector,
    },
    /// Delete kubecred's expired and unused tokens, after showing them and asking
    Prune(PruneArguments),
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred tokens prune --dry-run
  kubecred tokens prune --unused-for 7d --yes")]
pub struct PruneArguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    selector: LoginSelector,
    /// Also consider other machines' logins, and tokens that kubecred did not create
    #[arg(long)]
    all: bool,
    /// Delete a working token that has been unused for this long; 0s deletes them all
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = parse_duration)]
    unused_for: Duration,
    /// Show the plan, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::List { host, selector, format } => {
            list(&selector.resolve_or_current(host.as_deref())?, *format)
        }
        Command::Delete { names, selector } => delete(names, &selector.resolve(None)?),
        Command::Prune(arguments) => prune(arguments),
    }
}

fn fetch(login: &RancherAccount) -> Result<TokenList> {
    let mut list = login.query(ListTokens)?;
    if let Some(error) = &list.ext_error {
        output::message(&format!("note: only v3 tokens are included: {}", error.message));
    }
    list.tokens
        .sort_by(|first, second| (first.created, &first.id).cmp(&(second.created, &second.id)));
    Ok(list)
}

/// The names of the clusters by id, if any token has a cluster and Rancher lists them.
fn cluster_names(login: &RancherAccount, list: &TokenList) -> HashMap<String, String> {
    let is_needed = list.tokens.iter().any(|token| token.cluster.is_some());
    let listed = is_needed.then(|| login.query(ListClusters).ok()).flatten();
    listed.into_iter().flat_map(|it| it.clusters).map(|it| (it.id, it.name)).collect()
}

fn list(login: &RancherAccount, format: Format) -> Result<()> {
    let list = fetch(login)?;
    let names = cluster_names(login, &list);
    if !format.is_json() {
        return print_table(&list.tokens, &list.login_id, &names);
    }
    let entry = |token: &TokenRecord| {
        json!({
            "name": token.id,
            "kind": token.kind,
            "cluster": token.cluster,
            "cluster_name": token.cluster.as_ref().and_then(|id| names.get(id)),
            "description": token.description,
            "created_at": token.created,
            "expires_at": token.expires(),
            "last_used_at": token.last_used,
            "never_expires": token.ttl.is_none(),
            "expired": token.expired,
            "enabled": token.enabled,
            "is_login": token.id == list.login_id,
        })
    };
    output::json(&list.tokens.iter().map(entry).collect::<Value>())
}

fn print_table<'a>(
    tokens: impl IntoIterator<Item = &'a TokenRecord>,
    login_id: &str,
    cluster_names: &HashMap<String, String>,
) -> Result<()> {
    let scope = |id: &String| name_and_id(cluster_names.get(id).map(String::as_str), id);
    let relative = |time: Option<_>| time.map(to_timestamp).map(output::relative);
    let age = |created| output::duration(Timestamp::now().since(to_timestamp(created)));
    let rows = tokens.into_iter().map(|token| {
        let notes = [
            (token.id == login_id, "this login"),
            (token.ttl.is_none(), "never expires"),
            (token.kind == TokenKind::System, "Rancher's own"),
            (token.expired, "expired"),
            (!token.enabled, "disabled"),
        ];
        let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note));
        [
            token.id.clone(),
            token.kind.name().into(),
            token.cluster.as_ref().map_or("all clusters".into(), scope),
            token.created.map_or("-".into(), age),
            relative(token.expires()).unwrap_or("never".into()),
            relative(token.last_used).unwrap_or("-".into()),
            notes.collect::<Vec<_>>().join(", "),
        ]
    });
    output::table(["NAME", "KIND", "SCOPE", "AGE", "EXPIRES", "LAST USED", "NOTE"], rows)
}

fn delete(names: &[String], login: &RancherAccount) -> Result<()> {
    let arguments = login_arguments(login.server.as_str(), &login.account);
    let see_list = format!("see `kubecred tokens list {arguments}`");
    // The user may have pasted a whole token, `NAME:SECRET`.
    let ids: Vec<&str> =
        names.iter().map(|name| name.split(':').next().unwrap_or_default().trim()).collect();
    if let Some(id) = ids.iter().find(|id| !is_token_id(id)) {
        return Err(Error::permanent(format!("`{id}` is not a token's name")).hint(see_list));
    }
    let status = client::send(GetStatus)?;
    let login_id = login.find_in(&status).and_then(|login| login.id.as_deref());
    if let Some(id) = login_id.filter(|id| ids.contains(id)) {
        let message = format!("{id} is the login that kubecred is using, so nothing was deleted");
        let hint = format!("end it with `kubecred logout {arguments}`");
        return Err(Error::permanent(message).hint(hint));
    }
    let missing = delete_named(login, &ids)?;
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::permanent(format!("you have no token named {}", missing.join(", "))).hint(see_list))
}

/// Returns the ids that did not exist. After a failure no further batch starts, and the tokens that
/// were deleted are still recorded.
fn delete_named<'a>(login: &RancherAccount, ids: &[&'a str]) -> Result<Vec<&'a str>> {
    let (mut deleted, mut missing, mut failure) = (Vec::new(), Vec::new(), None);
    // The first token is deleted alone, so that a guarded login asks the person only once.
    let (first, rest) = ids.split_at(ids.len().min(1));
    for batch in iter::once(first).chain(rest.chunks(MAX_PARALLEL)) {
        let results =
            parallel::map_calls(batch, |id| login.query(DeleteTokens(vec![(*id).to_owned()])));
        for (id, result) in batch.iter().copied().zip(results) {
            match result {
                Ok(0) => missing.push(id),
                Ok(_) => {
                    output::message(&format!("Deleted {id}."));
                    deleted.push(id);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if failure.is_some() {
            break;
        }
    }
    note_deleted_tokens(&deleted);
    let gone = deleted.iter().chain(&missing).map(|id| (*id).to_owned());
    let dropped = client::send(DropTokens(gone.collect()));
    failure.map_or(dropped, Err)?;
    Ok(missing)
}

fn prune(arguments: &PruneArguments) -> Result<()> {
    let login = arguments.selector.resolve(arguments.host.as_deref())?;
    let list = fetch(&login)?;
    let plan = arguments.plan(&list)?;
    if plan.is_empty() {
        return line(&format!("Nothing to prune among {}.", count(list.tokens.len(), "token")));
    }
    let max_rows = if arguments.dry_run { usize::MAX } else { MAX_PLAN_ROWS };
    print_plan(&login, &plan, &list, max_rows)?;
    if arguments.dry_run {
        return Ok(());
    }
    if !arguments.yes && !confirm("Delete them?", "deleted")? {
        return line("Nothing was deleted.");
    }
    delete_with_progress(&login, &plan)
}

impl PruneArguments {
    /// The tokens to delete. None of them is in use by this machine's daemon.
    fn plan<'a>(&self, list: &'a TokenList) -> Result<Vec<&'a TokenRecord>> {
        let status = client::send(GetStatus)?;
        let logins = status.logins.iter().filter_map(|login| login.id.as_ref());
        let leases = status.leases.iter().map(|lease| &lease.id);
        let in_use: HashSet<_> = logins.chain(leases).chain([&list.login_id]).collect();
        let server_tracks_last_use = list.tokens.iter().any(|token| token.last_used.is_some());
        if !server_tracks_last_use && !self.unused_for.is_zero() {
            output::message(
                "This Rancher does not record use, so working tokens are pruned only with \
                 --unused-for 0s.",
            );
        }
        let is_unneeded = |token: &&TokenRecord| {
            // A client may use a replaced lease of this login until that lease expires.
            let may_be_cached =
                token.kind == TokenKind::KubecredLease && token.belongs_to_chain(&list.chain_id);
            !token.is_live() || self.is_abandoned(token, server_tracks_last_use) && !may_be_cached
        };
        let candidates =
            list.tokens.iter().filter(|it| self.covers(it) && !in_use.contains(&it.id));
        let mut plan: Vec<_> = candidates.filter(is_unneeded).collect();
        // Pruning stops at an error, and the ext API can fail while the v3 API works.
        plan.sort_by_key(|token| token.is_ext());
        Ok(plan)
    }

    /// Whether pruning considers this token. Another machine's working login needs `--all`,
    /// because it may be the only copy of a rotated API key.
    fn covers(&self, token: &TokenRecord) -> bool {
        token.kind == TokenKind::KubecredLease
            || token.kind.is_ours() && !token.is_live()
            || self.all && token.kind != TokenKind::System && !token.has_owner
    }

    fn is_abandoned(&self, token: &TokenRecord, server_tracks_last_use: bool) -> bool {
        let last_seen = token.last_used.max(token.created).filter(|_| server_tracks_last_use);
        self.unused_for.is_zero()
            || last_seen.is_some_and(|it| to_timestamp(it) + self.unused_for <= Timestamp::now())
    }
}

fn print_plan(
    login: &RancherAccount,
    plan: &[&TokenRecord],
    list: &TokenList,
    max_rows: usize,
) -> Result<()> {
    print_table(plan.iter().copied().take(max_rows), &list.login_id, &cluster_names(login, list))?;
    if plan.len() > max_rows {
        line(&format!("... and {} more; --dry-run shows them all.", plan.len() - max_rows))?;
    }
    let working = plan.iter().filter(|token| token.is_live()).count();
    let total = count(list.tokens.len(), "token");
    line(&format!("Plan: delete {} of {total}; {working} of them still work.", plan.len()))
}

fn delete_with_progress(login: &RancherAccount, plan: &[&TokenRecord]) -> Result<()> {
    let (progress, mut deleted) = (Progress::new(plan.len()), 0);
    for batch in plan.chunks(BATCH_SIZE) {
        let ids: Vec<_> = batch.iter().map(|token| token.id.clone()).collect();
        deleted += login
            .query(DeleteTokens(ids.clone()))
            .map_err(|error| error.context(format!("stopped after {}", count(deleted, "token"))))?;
        note_deleted_tokens(&ids);
        progress.advance(batch.len());
    }
    drop(progress);
    line(&format!("Deleted {}.", count(deleted, "token")))
}
