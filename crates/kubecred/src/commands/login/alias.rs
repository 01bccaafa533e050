//! Saving the alias that `login --alias` gives a server.

use kubecred_api::rancher::Server;
use kubecred_protocol::Result;
use kubecred_protocol::requests::GetStatus;
use kubecred_sources::rancher::GetTrust;

use crate::client::{self, RancherAccount};
use crate::config::{Alias, Config, ServerConfig};
use crate::output;

/// Saves the alias if it is new and the account is logged in. Returns whether it did.
pub fn add_to_active_login(account: &RancherAccount, alias: &Alias) -> Result<bool> {
    let (config, server) = (Config::load()?, &account.server);
    if config.of(server).alias.as_ref() == Some(alias) {
        return Ok(false);
    }
    config.check_alias(server, alias)?;
    let status = client::send(GetStatus)?;
    let Some(login) = account.find_in(&status) else { return Ok(false) };
    let trust = account.query(GetTrust)?;
    save(server, alias, |saved| saved.add_login_choices(&trust, &login.details))?;
    output::message("You are already logged in, so no new login was made.");
    Ok(true)
}

/// Saves the alias, with what `add_options` records about the login.
pub fn save(
    server: &Server,
    alias: &Alias,
    add_options: impl FnOnce(&mut ServerConfig),
) -> Result<()> {
    let result = Config::update(server, |saved| {
        saved.alias = Some(alias.clone());
        add_options(saved);
    });
    if let Some(path) = result.map_err(|error| error.context("the alias was not saved"))? {
        let (name, path) = (alias.as_str(), path.display());
        output::message(&format!("Saved {name} as the alias of {server} in {path}."));
    }
    Ok(())
}
