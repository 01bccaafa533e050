//! `tokens list | delete | prune`: a Rancher user's tokens on the server.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use kubecred_protocol::{Ask, Moment, Problem, Status};
use kubecred_sources::rancher::{Question, TokenKind, TokenList, TokenRecord, is_token_id};
use kubecred_sources::{Person, parse_duration};
use serde_json::{Value, json};

use crate::client::{self, RancherLogin, Target};
use crate::output::{self, Format, count, line};
use crate::terminal::Terminal;

/// Deletions per request to the daemon, and so per step of progress.
const BATCH: usize = 100;
/// A longer plan is cut short unless it is a dry run.
const PLAN_ROWS: usize = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List your tokens on the server
    List {
        /// The same as --server
        #[arg(conflicts_with = "server")]
        host: Option<String>,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: Format,
    },
    /// Delete tokens by name
    Delete {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Delete kubecred's dead and abandoned tokens, after showing the plan and asking
    Prune(Prune),
}

#[derive(clap::Args)]
pub struct Prune {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    target: Target,
    /// Also consider other machines' logins, and tokens that kubecred did not create
    #[arg(long)]
    all: bool,
    /// A live token counts as abandoned after this long without use; 0s takes them all
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = parse_duration)]
    unused_for: Duration,
    /// Show the plan, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(command: &Command) -> Result<(), Problem> {
    match command {
        Command::List { host, target, format } => {
            list(&fetch(&target.resolve(host.as_deref())?)?, *format)
        }
        Command::Delete { names, target } => delete(names, &target.resolve(None)?),
        Command::Prune(arguments) => prune(arguments),
    }
}

fn fetch(login: &RancherLogin) -> Result<TokenList, Problem> {
    let mut list: TokenList = login.ask(&Question::Tokens)?;
    list.tokens
        .sort_by(|first, second| (first.created, &first.id).cmp(&(second.created, &second.id)));
    Ok(list)
}

fn list(list: &TokenList, format: Format) -> Result<(), Problem> {
    if !format.is_json() {
        return show(list.tokens.iter(), &list.login);
    }
    let entry = |token: &TokenRecord| {
        json!({
            "name": token.id,
            "kind": token.kind,
            "cluster": token.cluster,
            "description": token.description,
            "created_at": token.created,
            "expires_at": token.expires(),
            "last_used_at": token.last_used,
            "never_expires": token.ttl.is_none(),
            "expired": token.expired,
            "enabled": token.enabled,
            "is_login": token.id == list.login,
        })
    };
    output::json(&list.tokens.iter().map(entry).collect::<Value>())
}

fn show<'a>(tokens: impl Iterator<Item = &'a TokenRecord>, login: &str) -> Result<(), Problem> {
    let relative = |time: Option<Timestamp>, absent: &str| {
        time.map_or(absent.into(), |it| output::relative(moment(it)))
    };
    let rows = tokens.map(|token| {
        let flags = [
            (token.id == login, "this login"),
            (token.ttl.is_none(), "never expires"),
            (token.kind == TokenKind::System, "Rancher's own"),
            (token.expired, "expired"),
            (!token.enabled, "disabled"),
        ];
        [
            token.id.clone(),
            token.kind.name().into(),
            token.cluster.clone().unwrap_or_else(|| "all clusters".into()),
            token
                .created
                .map_or("-".into(), |time| output::span(Moment::now().since(moment(time)))),
            relative(token.expires(), "never"),
            relative(token.last_used, "-"),
            flags
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, flag)| *flag)
                .collect::<Vec<_>>()
                .join(", "),
        ]
    });
    output::table(["NAME", "KIND", "SCOPE", "AGE", "EXPIRES", "LAST USED", "NOTE"], rows)
}

fn delete(names: &[String], login: &RancherLogin) -> Result<(), Problem> {
    // A whole bearer may have been pasted.
    let ids: Vec<&str> =
        names.iter().map(|name| name.split(':').next().unwrap_or_default().trim()).collect();
    if let Some(id) = ids.iter().find(|id| !is_token_id(id)) {
        return Err(Problem::lasting(format!("`{id}` is not a token's name"))
            .hint("see `kubecred tokens list`"));
    }
    let status: Status = client::ask(Ask::Status)?;
    if let Some(own) =
        login.find(&status).and_then(|it| it.id.as_deref()).filter(|own| ids.contains(own))
    {
        return Err(Problem::lasting(format!(
            "{own} is the login that kubecred is using, so nothing was deleted"
        ))
        .hint(format!("end it with `kubecred logout {}`", login.server)));
    }
    let mut missing = Vec::new();
    for id in ids {
        match login.ask(&Question::Delete(vec![id.to_owned()]))? {
            0_usize => missing.push(id),
            _ => output::note(&format!("Deleted {id}.")),
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(Problem::lasting(format!("you have no token named {}", missing.join(", ")))
        .hint("see `kubecred tokens list`"))
}

fn prune(arguments: &Prune) -> Result<(), Problem> {
    let login = arguments.target.resolve(arguments.host.as_deref())?;
    let (list, status) = (fetch(&login)?, client::ask::<Status>(Ask::Status)?);
    let held: Vec<_> = status
        .logins
        .iter()
        .filter_map(|it| it.id.as_ref())
        .chain(status.leases.iter().map(|it| &it.id))
        .collect();
    let records_use = list.tokens.iter().any(|token| token.last_used.is_some());
    if !records_use && !arguments.unused_for.is_zero() {
        output::note(
            "This Rancher does not record use, so live tokens are taken only with --unused-for 0s.",
        );
    }
    let plan: Vec<_> = list
        .tokens
        .iter()
        .filter(|it| !held.contains(&&it.id) && arguments.takes(it, &list, records_use))
        .collect();
    if plan.is_empty() {
        return line(&format!("Nothing to prune among {}.", count(list.tokens.len(), "token")));
    }
    let shown = if arguments.dry_run { plan.len() } else { PLAN_ROWS.min(plan.len()) };
    show(plan[..shown].iter().copied(), &list.login)?;
    if shown < plan.len() {
        line(&format!("... and {} more; --dry-run shows them all.", plan.len() - shown))?;
    }
    let live = plan.iter().filter(|token| token.is_live()).count();
    line(&format!(
        "Plan: delete {} of {}; {live} of them still work.",
        plan.len(),
        count(list.tokens.len(), "token")
    ))?;
    if arguments.dry_run {
        return Ok(());
    }
    let person = Terminal::open()?;
    if !arguments.yes && !person.is_present() {
        return Err(Problem::lasting("nothing was deleted, as there is no terminal to ask on")
            .hint("add --yes"));
    }
    if !arguments.yes && !person.confirm("Delete them?", false)? {
        return line("Nothing was deleted.");
    }
    delete_all(&login, &plan)
}

impl Prune {
    fn takes(&self, token: &TokenRecord, list: &TokenList, records_use: bool) -> bool {
        // Another machine's login may be the only copy of a rotating key.
        let is_spare =
            token.kind == TokenKind::KubecredLease || token.kind.is_ours() && !token.is_live();
        let is_eligible = is_spare || self.all && token.kind != TokenKind::System;
        // A superseded lease of this login was promised to a client until it expires.
        let is_promised = token.kind == TokenKind::KubecredLease && token.is_of_chain(&list.chain);
        let last_seen = token.last_used.max(token.created).map(moment).filter(|_| records_use);
        let is_abandoned = self.unused_for.is_zero()
            || last_seen.is_some_and(|it| it + self.unused_for <= Moment::now());
        is_eligible && token.id != list.login && (!token.is_live() || is_abandoned && !is_promised)
    }
}

fn delete_all(login: &RancherLogin, plan: &[&TokenRecord]) -> Result<(), Problem> {
    let style =
        ProgressStyle::with_template("{bar:40} {pos}/{len}").expect("the template is valid");
    let (progress, mut deleted) = (ProgressBar::new(plan.len() as u64).with_style(style), 0);
    for batch in plan.chunks(BATCH) {
        let question = Question::Delete(batch.iter().map(|token| token.id.clone()).collect());
        let stopped =
            |it: Problem| it.context(format!("stopped after {}", count(deleted, "token")));
        deleted += login.ask::<usize>(&question).map_err(stopped)?;
        progress.inc(batch.len() as u64);
        if progress.is_hidden() && plan.len() > BATCH {
            output::note(&format!("{}/{}", progress.position(), plan.len()));
        }
    }
    progress.finish_and_clear();
    line(&format!("Deleted {}.", count(deleted, "token")))
}

fn moment(time: Timestamp) -> Moment {
    Moment(time.as_millisecond())
}
