//! Asking for an API key, and making a login that rotates one.

use kubecred_api::rancher::{Bearer, RancherClient, Server, Token};
use kubecred_protocol::{Error, Login, Result, RollingLimits};
use kubecred_sources::rancher::StoredRancherLogin;
use kubecred_sources::rancher::login::key_login;

use crate::Prompter;

pub fn prompt_for_key(server: &Server, prompter: &dyn Prompter) -> Result<Bearer> {
    let page = server.url("/dashboard/account/create-key", &[]);
    if !prompter.can_prompt() {
        return Err(Error::permanent("there is no terminal on which to ask for an API key")
            .hint(format!("create a key at {page}, and pass it with --token-stdin")));
    }
    prompter.show("Create an API key with no scope on this page, and paste its bearer token here:");
    prompter.show(&format!("  {page}"));
    prompter.open_browser(page.as_str());
    Bearer::parse(prompter.ask_secret("API key")?.expose())
}

/// A login that replaces the key, before it expires, with a new key of the same lifetime.
pub fn rotating_login(
    mut stored: StoredRancherLogin,
    client: &RancherClient,
    key: &Token,
) -> Result<Login> {
    if stored.only_cluster.is_some() || key.record.ttl.is_none() {
        return Err(Error::permanent("--rotate needs an API key that expires and has no scope")
            .hint("create such a key, or log in without --rotate"));
    }
    stored.rotation_ttl = key.record.ttl;
    Ok(Login { renewal: Some(RollingLimits::default()), ..key_login(&stored, client, key) })
}
