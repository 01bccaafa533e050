//! `status`: the daemon's logins, leases and recent failures, as tables or JSON.

mod check;
mod guards;
mod short;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kubecred_admin::services::AccountFlags;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{
    FailureStatus, Label, LeaseStatus, LoginState, LoginStatus, Result, Status, Timestamp,
};
use kubecred_sources::{parse_account, parse_duration, rancher};
use serde_json::{Value, json};

use crate::client::{self, LoginSelector};
use crate::config::Config;
use crate::output::{self, Format, json_time, line, name_and_id, relative, table};
use crate::rancher_contexts::{ContextsByCluster, RancherContext};

const MAX_IDS_IN_NOTE: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred status
  kubecred status -o json
  kubecred status --short
  kubecred status --check --min-ttl 2h")]
pub struct Arguments {
    /// For a shell prompt: print only how long the current context's login lasts
    #[arg(long, conflicts_with_all = ["output", "check"])]
    short: bool,
    /// Print no tables, and exit with 1 if a login is needed
    #[arg(long, conflicts_with = "output")]
    check: bool,
    /// With --check: a login that ends sooner than this is needed too
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "check")]
    min_ttl: Option<Duration>,
    /// With --check: only the login to this server [default: all, and the current context's]
    #[arg(long, value_name = "HOST", requires = "check")]
    server: Option<String>,
    /// With --check: which of your logins to that server
    #[arg(long, value_name = "NAME", value_parser = parse_account, requires = "check")]
    account: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub fn run(Arguments { short, check, min_ttl, server, account, format }: Arguments) -> Result<()> {
    if short {
        return short::run();
    }
    if check {
        let selector = LoginSelector { flags: AccountFlags { server, account } };
        return check::run(&selector, min_ttl.unwrap_or_default());
    }
    let status = client::send(GetStatus)?;
    let has_rancher_lease = status.leases.iter().any(|lease| lease.label.source == rancher::NAME);
    let contexts = if has_rancher_lease { RancherContext::load_all() } else { Vec::new() };
    let contexts = ContextsByCluster::new(&contexts);
    // A mistake in the file must not hide the logins.
    let config = Config::load().ok();
    if format.is_json() {
        return output::json(&to_json(&status, &contexts, config.as_ref()));
    }
    if status.logins.is_empty() && status.leases.is_empty() {
        line("There are no logins or tokens. Run `kubecred login HOST` to log in to Rancher.")?;
        line("")?;
    }
    if !status.logins.is_empty() {
        print_logins(&status.logins, config.as_ref())?;
        line("")?;
    }
    if !status.leases.is_empty() {
        let header = ["SERVER", "ACCOUNT", "ACCESS TO", "TOKEN", "TIME LEFT", "LAST USED"];
        table(header, status.leases.iter().map(|lease| lease_row(lease, &contexts)))?;
        line("")?;
    }
    status.failures.iter().try_for_each(print_failure)?;
    guards::lines(&status, config.as_ref()).iter().try_for_each(|text| line(text))?;
    notes(&status).iter().try_for_each(|note| line(&format!("note: {note}")))?;
    let path = status.daemon.store_path.as_ref().map(|path| format!(" ({})", path.display()));
    line(&format!("Store: {}{}", status.daemon.store.name(), path.unwrap_or_default()))
}

/// The FLOW column is left out if no login has a flow, as with passwords.
fn print_logins(logins: &[LoginStatus], config: Option<&Config>) -> Result<()> {
    let flow = |login: &LoginStatus| login.details.get(rancher::FLOW_DETAIL).cloned();
    if logins.iter().all(|login| flow(login).is_none()) {
        let header = ["LOGIN TO", "ACCOUNT", "USER", "STATE", "TIME LEFT"];
        return table(header, logins.iter().map(|login| login_row(login, config)));
    }
    let rows = logins.iter().map(|login| {
        let [server, account, user, state, left] = login_row(login, config);
        [server, account, user, flow(login).unwrap_or("-".into()), state, left]
    });
    table(["LOGIN TO", "ACCOUNT", "USER", "FLOW", "STATE", "TIME LEFT"], rows)
}

fn alias_of<'a>(label: &Label, config: Option<&'a Config>) -> Option<&'a str> {
    let (_, saved) = config?.servers().find(|(server, _)| server.as_str() == label.server)?;
    Some(saved.alias.as_ref()?.as_str())
}

fn login_row(login: &LoginStatus, config: Option<&Config>) -> [String; 5] {
    let Label { server, account, .. } = login.label.clone();
    let server = match alias_of(&login.label, config) {
        Some(alias) => format!("{server} ({alias})"),
        None => server,
    };
    let user = login.details.get("username").or(login.id.as_ref()).map_or("-", String::as_str);
    let left = match login.state {
        LoginState::Active => login.ends_at.map_or("no known end".into(), time_left),
        _ => "-".into(),
    };
    [server, account, user.into(), state(login).into(), left]
}

/// The name that the kubeconfig has for a lease's cluster.
fn cluster_name<'a>(label: &'a Label, contexts: &'a ContextsByCluster<'_>) -> Option<&'a str> {
    let contexts = contexts.of(&label.server, &label.scope);
    contexts.iter().find_map(|context| context.cluster_name.as_deref())
}

fn lease_row(lease: &LeaseStatus, contexts: &ContextsByCluster<'_>) -> [String; 6] {
    let Label { server, account, scope, .. } = lease.label.clone();
    [
        server,
        account,
        name_and_id(cluster_name(&lease.label, contexts), &scope),
        lease.id.clone(),
        time_left(lease.expires_at),
        relative(lease.last_used),
    ]
}

fn print_failure(FailureStatus { label, at, error, .. }: &FailureStatus) -> Result<()> {
    line(&format!("{label} failed {}: {}", relative(*at), error.message))?;
    error.hint.as_ref().map_or(Ok(()), |hint| line(&format!("  hint: {hint}")))
}

fn time_left(end: Timestamp) -> String {
    output::duration(end.since(Timestamp::now()))
}

fn state(login: &LoginStatus) -> &'static str {
    match login.state {
        LoginState::Active if login.rolling => "rolling",
        LoginState::Active => "active",
        LoginState::Pending => "pending",
        LoginState::Ended => "ended",
        LoginState::Revoking => "revoking",
    }
}

fn notes(status: &Status) -> BTreeSet<String> {
    let of_logins = status.logins.iter().filter_map(|login| {
        let ended = if login.state == LoginState::Ended { " ended" } else { "" };
        Some(format!("the login to {}{ended}: {}", login.label.server, login.note.as_ref()?))
    });
    let mut ids_by_note = BTreeMap::<_, Vec<_>>::new();
    for lease in &status.leases {
        if let Some(note) = &lease.note {
            ids_by_note.entry((&lease.label.server, note)).or_default().push(lease.id.as_str());
        }
    }
    let of_leases = ids_by_note.into_iter().map(|((server, note), ids)| match ids[..] {
        [id] => format!("token {id}: {note}"),
        _ if ids.len() <= MAX_IDS_IN_NOTE => {
            format!("each of the tokens {}: {note}", ids.join(", "))
        }
        _ => format!("each of {} tokens of {server}: {note}", ids.len()),
    });
    of_logins.chain(of_leases).chain(status.daemon.store_notes.iter().cloned()).collect()
}

/// Scripts read this, so a field may be added but never changed. See docs/configuration.md.
fn to_json(status: &Status, contexts: &ContextsByCluster<'_>, config: Option<&Config>) -> Value {
    let seconds_left = |end: Timestamp| end.since(Timestamp::now()).as_secs();
    let logins = status.logins.iter().map(|login| {
        json!({
            "source": login.label.source,
            "server": login.label.server,
            "alias": alias_of(&login.label, config),
            "account": login.label.account,
            "state": login.state,
            "id": login.id,
            "rolling": login.rolling,
            "confirm": guards::patterns(login),
            "ends_at": login.ends_at.map(json_time),
            "seconds_left": login.ends_at.map(seconds_left),
            "token_expires_at": login.token_expires_at.map(json_time),
            "details": login.details,
            "note": login.note,
        })
    });
    let leases = status.leases.iter().map(|lease| {
        json!({
            "source": lease.label.source,
            "server": lease.label.server,
            "account": lease.label.account,
            "scope": lease.label.scope,
            "cluster_name": cluster_name(&lease.label, contexts),
            "id": lease.id,
            "expires_at": json_time(lease.expires_at),
            "seconds_left": seconds_left(lease.expires_at),
            "last_used_at": json_time(lease.last_used),
            "details": lease.details,
            "note": lease.note,
        })
    });
    let failures = status.failures.iter().map(|failure| {
        json!({
            "source": failure.label.source,
            "server": failure.label.server,
            "account": failure.label.account,
            "scope": failure.label.scope,
            "at": json_time(failure.at),
            "message": failure.error.message,
            "hint": failure.error.hint,
            "recovered": failure.recovered,
        })
    });
    let daemon = &status.daemon;
    json!({
        "logins": logins.collect::<Value>(),
        "leases": leases.collect::<Value>(),
        "failures": failures.collect::<Value>(),
        "locked": status.is_locked,
        "store": {"kind": daemon.store, "path": daemon.store_path, "notes": daemon.store_notes},
    })
}
