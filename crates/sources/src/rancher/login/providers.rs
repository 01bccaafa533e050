//! Which of a server's authentication providers a login can use.

use kubecred_api::rancher::{Provider, ProviderProtocol};
use kubecred_protocol::{Details, Error, Result};

use crate::rancher::variables::AUTH_PROVIDER;

/// The key of the provider's type name in a login's details.
pub const PROVIDER_DETAIL: &str = "provider";

/// The key of the flow's name in a login's details.
pub const FLOW_DETAIL: &str = "flow";

pub fn provider_details(provider: &Provider) -> Details {
    Details::from([(PROVIDER_DETAIL.into(), provider.type_name.clone())])
}

/// The providers that fit `requested` and `has_password`. There is at least one.
pub fn eligible_providers(
    mut providers: Vec<Provider>,
    requested: Option<&str>,
    has_password: bool,
) -> Result<Vec<Provider>> {
    let enabled = provider_ids(&providers).join(", ");
    if let Some(name) = requested {
        providers.retain(|provider| provider.has_name(name));
        if providers.is_empty() {
            let message = format!("provider `{name}` is not enabled on this server");
            return Err(Error::permanent(message).hint(format!("the enabled ones are: {enabled}")));
        }
    }
    providers.retain(|provider| !has_password || provider.protocol() == ProviderProtocol::Password);
    if providers.is_empty() {
        let names = requested.unwrap_or(&enabled);
        return Err(Error::permanent(format!("no password login is possible with: {names}"))
            .hint("log in on a terminal without a password, or use an API key"));
    }
    Ok(providers)
}

pub fn several_providers_error(providers: &[Provider]) -> Error {
    let ids = provider_ids(providers).join(", ");
    Error::permanent(format!("this server has several providers: {ids}"))
        .hint(format!("name one with --auth-provider, or for a job {AUTH_PROVIDER}"))
}

pub fn provider_ids(providers: &[Provider]) -> Vec<String> {
    providers.iter().map(|provider| provider.id.clone()).collect()
}
