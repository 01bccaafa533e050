//! Choosing which of a server's authentication providers to log in with.

use kubecred_api::rancher::{Provider, ProviderProtocol};
use kubecred_protocol::{Details, Error, Result};

use crate::Prompter;
use crate::rancher::variables::AUTH_PROVIDER;

/// The key of the provider's type name in a login's details.
pub const PROVIDER_DETAIL: &str = "provider";

pub fn provider_details(provider: &Provider) -> Details {
    Details::from([(PROVIDER_DETAIL.into(), provider.type_name.clone())])
}

#[derive(Default)]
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
        let mut candidates = self.candidates(enabled)?;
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
            _ if prompter.can_prompt() => {
                prompter.choose("Log in with", &ids(&candidates), last_index.unwrap_or(0))?
            }
            // With no terminal and no password, only a login in a browser can be finished.
            Some(index) if uses_browser(&candidates[index]) => index,
            None if last_used.is_none() && browser_indexes.len() == 1 => browser_indexes[0],
            _ => {
                let ids = ids(&candidates).join(", ");
                return Err(Error::permanent(format!("this server has several providers: {ids}"))
                    .hint(format!("name one with --auth-provider, or for a job {AUTH_PROVIDER}")));
            }
        };
        Ok(candidates.swap_remove(index))
    }

    /// The provider that is requested, was used last, or is the only one.
    pub fn without_asking(&self, enabled: Vec<Provider>) -> Result<Option<Provider>> {
        let candidates = self.candidates(enabled)?;
        let is_only = candidates.len() == 1;
        let was_last = |it: &Provider| self.last_used.is_some_and(|name| it.has_name(name));
        Ok(candidates.into_iter().find(|it| is_only || was_last(it)))
    }

    /// The providers that fit `requested` and `has_password`. There is at least one.
    fn candidates(&self, mut providers: Vec<Provider>) -> Result<Vec<Provider>> {
        let enabled = ids(&providers).join(", ");
        if let Some(name) = self.requested {
            providers.retain(|provider| provider.has_name(name));
            if providers.is_empty() {
                let message = format!("provider `{name}` is not enabled on this server");
                return Err(
                    Error::permanent(message).hint(format!("the enabled ones are: {enabled}"))
                );
            }
        }
        providers.retain(|it| !self.has_password || it.protocol() == ProviderProtocol::Password);
        if providers.is_empty() {
            let names = self.requested.unwrap_or(&enabled);
            return Err(Error::permanent(format!("no password login is possible with: {names}"))
                .hint("log in on a terminal without a password, or use an API key"));
        }
        Ok(providers)
    }
}

fn uses_browser(provider: &Provider) -> bool {
    provider.protocol() != ProviderProtocol::Password
}

fn ids(providers: &[Provider]) -> Vec<String> {
    providers.iter().map(|provider| provider.id.clone()).collect()
}
