//! `status --check`: whether a person must log in, as an exit status.

use std::collections::BTreeSet;
use std::time::Duration;

use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Error, ErrorKind, Label, LoginState, Result, Status, Timestamp};
use kubecred_sources::JOB_ACCOUNT;
use kubecred_sources::rancher::{self, CheckLogin, LoginFlags, ProviderFlags};

use crate::client::{self, LoginSelector, RancherAccount};
use crate::output;
use crate::rancher_contexts::{RancherContext, load_current_context, login_arguments};

/// Fails unless each selected login works, and will for `min_ttl` more.
pub fn run(selector: &LoginSelector, min_ttl: Duration) -> Result<()> {
    let labels = selected_logins(selector)?;
    if labels.is_empty() {
        return Err(Error::permanent("there is no login").hint("run `kubecred login HOST`"));
    }
    for label in labels {
        let is_from_job = label.source == rancher::NAME && check_at_rancher(&label)?;
        if !is_from_job {
            check_time_left(&client::send(GetStatus)?, &label, min_ttl)?;
        }
    }
    Ok(())
}

/// The named login, or else every person's login and those that the current context and a job's
/// variables need.
fn selected_logins(selector: &LoginSelector) -> Result<BTreeSet<Label>> {
    let label = |RancherAccount { server, account }| Label {
        source: rancher::NAME.into(),
        server: server.to_string(),
        account,
        scope: String::new(),
    };
    let logins = client::send(GetStatus)?.logins.into_iter();
    let mut labels: BTreeSet<_> = logins
        .filter(|it| it.state != LoginState::Revoking && it.label.account != JOB_ACCOUNT)
        .map(|login| login.label)
        .collect();
    if selector.server.is_some() || selector.account.is_some() {
        labels.retain(|it| {
            it.source != rancher::NAME && Some(&it.server) == selector.server.as_ref()
        });
        if labels.is_empty() {
            labels.insert(label(selector.resolve(None)?));
        }
        return Ok(labels);
    }
    let current = load_current_context().and_then(|config| RancherContext::find(&config, None));
    labels.extend(current.and_then(|it| Some(label(RancherAccount::new(it.server, &it.account?)))));
    if rancher::server_from_variables(&current_invocation(&[])).is_some() {
        let login = selector.resolve(None)?;
        labels.extend(login.is_from_job()?.then(|| label(login)));
    }
    Ok(labels)
}

/// Fails if Rancher has revoked the login. An outage passes, since logging in would not help.
/// Returns whether a job's variables supply the login.
fn check_at_rancher(label: &Label) -> Result<bool> {
    let login = RancherAccount::new(label.server.parse()?, &label.account);
    let is_from_job = login.is_from_job()?;
    match login.query(CheckLogin(LoginFlags::default(), ProviderFlags::default())) {
        Err(error) if error.kind == ErrorKind::LoginNeeded => Err(error),
        Err(error) if is_from_job && !error.is_transient() => Err(error),
        _ => Ok(is_from_job),
    }
}

fn check_time_left(status: &Status, label: &Label, min_ttl: Duration) -> Result<()> {
    let mut logins = status.logins.iter();
    let active = logins.find(|it| it.label == *label && it.state == LoginState::Active);
    let problem = match active.map(|login| login.ends_at) {
        None => "has ended".to_owned(),
        Some(Some(end)) if end < Timestamp::now() + min_ttl => {
            format!("ends {}, which is sooner than --min-ttl", output::relative(end))
        }
        Some(_) => return Ok(()),
    };
    let hint = if label.source == rancher::NAME {
        format!("run `kubecred login {}`", login_arguments(&label.server, &label.account))
    } else {
        "log in again with the flags of its exec entry; see `kubecred help login`".to_owned()
    };
    Err(Error::permanent(format!("the login to {} {problem}", label.server)).hint(hint))
}
