//! `status`.

use std::collections::BTreeSet;

use kubecred_protocol::{Ask, Label, LoginState, LoginStatus, Moment, Problem, Status};
use serde_json::{Value, json};

use crate::client;
use crate::output::{self, Format, line, relative, span, table, timestamp};

pub fn run(format: Format) -> Result<(), Problem> {
    let status: Status = client::ask(Ask::Status)?;
    if format.is_json() {
        return output::json(&to_json(&status));
    }
    let left = |end: Moment| span(end.since(Moment::now()));
    if status.logins.is_empty() && status.leases.is_empty() {
        line("Nothing is held. Run `kubecred login HOST` to log in to Rancher.")?;
        line("")?;
    }
    if !status.logins.is_empty() {
        let rows = status.logins.iter().map(|login| {
            let user =
                login.details.get("username").or(login.id.as_ref()).map_or("-", String::as_str);
            let end = match (login.state, login.ends_at) {
                (LoginState::Active, end) => end.map_or("no known end".into(), left),
                _ => "-".into(),
            };
            [
                login.label.server.clone(),
                login.label.account.clone(),
                user.into(),
                state(login).into(),
                end,
            ]
        });
        table(["LOGIN", "ACCOUNT", "USER", "STATE", "TIME LEFT"], rows)?;
        line("")?;
    }
    if !status.leases.is_empty() {
        let rows = status.leases.iter().map(|lease| {
            let Label { server, account, scope, .. } = lease.label.clone();
            [
                server,
                account,
                scope,
                lease.id.clone(),
                left(lease.expires_at),
                relative(lease.last_used),
            ]
        });
        table(["LEASE", "ACCOUNT", "SCOPE", "TOKEN", "TIME LEFT", "LAST USED"], rows)?;
        line("")?;
    }
    for failure in &status.failures {
        let since = if failure.recovered { ", and has worked since" } else { "" };
        line(&format!(
            "{} failed {}{since}: {}",
            failure.label,
            relative(failure.at),
            failure.problem.message
        ))?;
        if let Some(hint) = failure.problem.hint.as_ref().filter(|_| !failure.recovered) {
            line(&format!("  hint: {hint}"))?;
        }
    }
    notes(&status).iter().try_for_each(|note| line(&format!("note: {note}")))?;
    let place = status.daemon.store_path.as_ref().map(|path| format!(" ({})", path.display()));
    line(&format!("Store: {}{}", status.daemon.store.name(), place.unwrap_or_default()))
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
    let of_leases = status
        .leases
        .iter()
        .filter_map(|lease| Some(format!("lease {}: {}", lease.id, lease.note.as_ref()?)));
    of_logins.chain(of_leases).chain(status.daemon.store_notes.iter().cloned()).collect()
}

/// Scripts read this, so a field may be added but never changed. See docs/configuration.md.
fn to_json(status: &Status) -> Value {
    let seconds_left = |end: Moment| end.since(Moment::now()).as_secs();
    let logins = status.logins.iter().map(|login| {
        json!({
            "source": login.label.source,
            "server": login.label.server,
            "account": login.label.account,
            "state": login.state,
            "id": login.id,
            "rolling": login.rolling,
            "ends_at": login.ends_at.map(timestamp),
            "seconds_left": login.ends_at.map(seconds_left),
            "token_expires_at": login.token_expires_at.map(timestamp),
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
            "id": lease.id,
            "expires_at": timestamp(lease.expires_at),
            "seconds_left": seconds_left(lease.expires_at),
            "last_used_at": timestamp(lease.last_used),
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
            "at": timestamp(failure.at),
            "message": failure.problem.message,
            "hint": failure.problem.hint,
            "recovered": failure.recovered,
        })
    });
    let daemon = &status.daemon;
    json!({
        "logins": logins.collect::<Value>(),
        "leases": leases.collect::<Value>(),
        "failures": failures.collect::<Value>(),
        "store": {"kind": daemon.store, "path": daemon.store_path, "notes": daemon.store_notes},
    })
}
