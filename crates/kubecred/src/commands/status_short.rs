//! `status --short`: the current context's login in a few characters, for a shell prompt.
//!
//! A prompt runs this after every command, so it starts no daemon, waits for no lock and prints no
//! error.

use kubecred_daemon::saved_login_ends;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetLoginEnds;
use kubecred_protocol::{Connection, Key, LoginEnd, Result, Timestamp};
use kubecred_sources::Sources;
use kubecred_sources::kube_context::{Authentication, KubeContext, load_kubeconfig};

use crate::exec_plugin::runs_kubecred;
use crate::{client, output};

pub fn run() -> Result<()> {
    let Some(key) = current_login() else { return Ok(()) };
    let Some(ends) = login_ends() else { return output::line("unknown") };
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
    let config = load_kubeconfig(&caller, None).ok()?;
    config.resolve(None).ok()?.user?.exec.as_ref().filter(|exec| runs_kubecred(exec))?;
    match KubeContext::resolve(&config, None, &caller).ok()?.authentication {
        Authentication::Exec(entry) => Sources::new().parse(&entry).ok()?.interactive_login(),
        Authentication::Static(_) => None,
    }
}

/// A running daemon is asked first, because it has a memory store's logins and the latest use.
fn login_ends() -> Option<Vec<LoginEnd>> {
    let paths = client::existing_paths();
    let response = Connection::open(&paths).and_then(|mut daemon| daemon.send(GetLoginEnds));
    response.ok().and_then(Result::ok).or_else(|| saved_login_ends(&paths))
}
