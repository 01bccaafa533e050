//! Rancher as an OIDC provider: finding out whether a login through it can work.

use kubecred_api::http::{Response, StatusCode};
use kubecred_api::rancher::RancherClient;
use kubecred_protocol::{Error, Result};
use serde_json::Value;

/// The first release whose API accepts the provider's access tokens.
const MIN_VERSION: (u32, u32) = (2, 14);
const ISSUER_PATH: &str = "/oidc";

pub enum OidcProviderState {
    /// The provider has at least one client. The value is its issuer URL.
    Ready(String),
    /// Rancher is too old to accept access tokens. The value is its version.
    TooOld(String),
    /// The `oidc-provider` feature is off.
    Disabled,
    NoClients,
}

pub async fn oidc_provider_state(client: &RancherClient) -> Result<OidcProviderState> {
    let about = client.get("/rancherversion", &[]).await?.parse::<Value>().unwrap_or_default();
    if let Some(version) = about["Version"].as_str().filter(|version| is_too_old(version)) {
        return Ok(OidcProviderState::TooOld(version.to_owned()));
    }
    let response = client.get(ISSUER_PATH, &[".well-known", "openid-configuration"]).await?;
    if response.status == StatusCode::NOT_FOUND {
        return Ok(OidcProviderState::Disabled);
    }
    if message_contains(&response, "no OIDCClients") {
        return Ok(OidcProviderState::NoClients);
    }
    // The issuer is under the `server-url` setting, which may be another name of this server.
    let issuer = client.server.url(ISSUER_PATH, &[]).to_string();
    match response.json::<Value>()?["issuer"].as_str() {
        Some(stated) if stated.eq_ignore_ascii_case(&issuer) => {
            Ok(OidcProviderState::Ready(issuer))
        }
        stated => {
            let stated = stated.unwrap_or_default();
            Err(Error::permanent(format!("{} calls its OIDC issuer `{stated}`", client.server))
                .hint("log in to the host that Rancher's `server-url` setting names"))
        }
    }
}

/// The provider gives one error code to many faults, so only the description tells them apart.
fn message_contains(response: &Response, phrase: &str) -> bool {
    response.message().is_some_and(|message| message.contains(phrase))
}

/// A development build, whose version has no number, is taken to be new enough.
fn is_too_old(version: &str) -> bool {
    let mut numbers = version.trim_start_matches('v').split(['.', '-']).map(str::parse::<u32>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor)))
        if (major, minor) < MIN_VERSION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert!(["v2.9.12", "v2.13.1", "v2.13-head"].into_iter().all(is_too_old));
        assert!(!["v2.14.0-rc1", "v2.100.0", "v3.0.0", "head", ""].into_iter().any(is_too_old));
    }
}
