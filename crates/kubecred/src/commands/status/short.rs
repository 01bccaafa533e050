//! `status --short`: the current context's login in a few characters, for a shell prompt.
//!
//! A prompt runs this after every command, so it starts no daemon, waits for no lock and prints no
//! error.

use kubecred_daemon::saved_login_ends;
use kubecred_kubeconfig::Kubeconfig;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetLoginEnds;
use kubecred_protocol::{Connection, Key, LoginEnd, Result, Timestamp};
use kubecred_sources::Sources;
use kubecred_sources::kube_context::kubeconfig_files;

use crate::exec_plugin::runs_kubecred;
use crate::{client, output};

pub fn run() -> Result<()> {
    let Some(key) = current_login() else { return Ok(()) };
    let Some(ends) = login_ends() else { return Ok(()) };
    let now = Timestamp::now();
    match ends.iter().find(|end| end.key == key).map(|end| end.at) {
        Some(None) => output::line("logged in"),
        Some(Some(end)) if now < end => output::line(&output::short_duration(end.since(now))),
        _ => output::line("login needed"),
    }
}

/// The key of the person's login that the current context depends on, if it depends on one.
fn current_login() -> Option<Key> {
    let caller = current_invocation(&[]);
    let user = Kubeconfig::load_current_user(&kubeconfig_files(&caller, None).ok()?).ok()??;
    let exec = user.active_exec().filter(|exec| runs_kubecred(exec))?;
    let env = exec.env.iter().map(|(name, value)| (name.clone(), value.expose().into()));
    Sources::new()
        .parse(&caller.for_exec_entry(&exec.args, env.collect()))
        .ok()?
        .interactive_login()
}

/// A running daemon is asked first, because it has a memory store's logins and the latest use.
fn login_ends() -> Option<Vec<LoginEnd>> {
    let paths = client::existing_paths();
    let response = Connection::open(&paths).and_then(|mut daemon| daemon.send(GetLoginEnds));
    response.ok().and_then(Result::ok).or_else(|| {
        let mut ends = saved_login_ends(&paths)?;
        // With no daemon, nothing renews a rolling login's token.
        for end in &mut ends {
            end.at = Timestamp::earliest(end.at, end.token_expires_at);
        }
        Some(ends)
    })
}
