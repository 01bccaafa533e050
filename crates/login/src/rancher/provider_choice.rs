//! Choosing which of a server's authentication providers to log in with.

use kubecred_api::rancher::{Provider, ProviderProtocol};
use kubecred_protocol::Result;
use kubecred_sources::rancher::login::{eligible_providers, provider_ids, several_providers_error};

use crate::Prompter;

pub struct ProviderChoice<'a> {
    /// The provider that a flag or variable names. No other is then used.
    pub requested: Option<&'a str>,
    pub last_used: Option<&'a str>,
    /// Use `last_used` without asking.
    pub reuses_last: bool,
    /// A password has been supplied, so the provider must take one.
    pub has_password: bool,
}

impl ProviderChoice<'_> {
    pub fn choose(&self, enabled: Vec<Provider>, prompter: &dyn Prompter) -> Result<Provider> {
        let mut candidates = eligible_providers(enabled, self.requested, self.has_password)?;
        let last_used = self.last_used.filter(|_| self.requested.is_none());
        let last_index =
            last_used.and_then(|name| candidates.iter().position(|it| it.has_name(name)));
        if let Some(name) = last_used.filter(|_| last_index.is_none() && !self.has_password) {
            let name = Provider::short_name(name);
            prompter.show(&format!("The provider you used last, {name}, is no longer enabled."));
        }
        let browser_indexes: Vec<_> =
            (0..candidates.len()).filter(|index| uses_browser(&candidates[*index])).collect();
        let index = match last_index {
            _ if candidates.len() == 1 => 0,
            Some(index) if self.reuses_last || self.has_password => index,
            _ if prompter.can_prompt() => prompter.choose(
                "Log in with",
                &provider_ids(&candidates),
                last_index.unwrap_or(0),
            )?,
            // With no terminal and no password, only a login in a browser can be finished.
            Some(index) if uses_browser(&candidates[index]) => index,
            None if last_used.is_none() && browser_indexes.len() == 1 => browser_indexes[0],
            _ => return Err(several_providers_error(&candidates)),
        };
        Ok(candidates.swap_remove(index))
    }

    /// The provider that is requested, was used last, or is the only one.
    pub fn without_asking(&self, enabled: Vec<Provider>) -> Result<Option<Provider>> {
        let candidates = eligible_providers(enabled, self.requested, self.has_password)?;
        let is_only = candidates.len() == 1;
        let was_last = |it: &Provider| self.last_used.is_some_and(|name| it.has_name(name));
        Ok(candidates.into_iter().find(|it| is_only || was_last(it)))
    }
}

fn uses_browser(provider: &Provider) -> bool {
    provider.protocol() != ProviderProtocol::Password
}
