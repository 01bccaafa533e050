//! A server's authentication providers.

use kubecred_protocol::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use super::client::RancherClient;
use crate::http::StatusCode;

/// The API for anonymous requests. Rancher 2.13 added `/v1-public`, and from 2.14 `/v3-public` can
/// be turned off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PublicApi {
    #[default]
    V1,
    V3,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Provider {
    pub id: String,
    /// Such as `localProvider`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The remaining fields, which differ between providers.
    #[serde(flatten)]
    pub settings: Value,
    /// The API that listed this provider, which is also the one to log in through.
    #[serde(skip)]
    pub public_api: PublicApi,
}

/// How a user logs in at a provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderProtocol {
    Password,
    Saml,
    AzureAd,
    /// Only Rancher's dashboard can log in at this provider.
    DashboardOnly,
}

impl ProviderProtocol {
    /// `name` is a provider's id or its type name.
    pub fn of(name: &str) -> Self {
        match Provider::short_name(name).as_str() {
            "local" | "activedirectory" | "openldap" | "freeipa" => Self::Password,
            "ping" | "adfs" | "keycloak" | "okta" | "shibboleth" | "genericsaml" => Self::Saml,
            "azuread" => Self::AzureAd,
            _ => Self::DashboardOnly,
        }
    }
}

impl Provider {
    pub fn protocol(&self) -> ProviderProtocol {
        ProviderProtocol::of(&self.type_name)
    }

    pub fn has_name(&self, name: &str) -> bool {
        Self::short_name(name) == Self::short_name(&self.type_name)
    }

    /// Normalises a provider's name: `activeDirectoryProvider` becomes `activedirectory`.
    pub fn short_name(name: &str) -> String {
        let name = name.trim().to_lowercase();
        name.strip_suffix("provider").unwrap_or(&name).to_owned()
    }
}

impl RancherClient {
    /// The enabled providers.
    pub async fn providers(&self) -> Result<Vec<Provider>> {
        #[derive(Deserialize)]
        struct List {
            data: Vec<Provider>,
        }
        let mut public_api = PublicApi::V1;
        let mut response = self.get("/v1-public/authproviders", &[]).await?;
        if response.status == StatusCode::NOT_FOUND {
            public_api = PublicApi::V3;
            response = self.get("/v3-public/authProviders", &[]).await?;
        }
        if response.status == StatusCode::NOT_FOUND && !response.text().starts_with('<') {
            let error = Error::transient(format!("{} has no Rancher login API (404)", self.server));
            return Err(error.hint("check that this is a Rancher server, and that it is up"));
        }
        let providers = response.json::<List>()?.data.into_iter();
        Ok(providers.map(|provider| Provider { public_api, ..provider }).collect())
    }
}
