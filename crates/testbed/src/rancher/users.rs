//! Authentication providers and their users.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provider {
    Local,
    ActiveDirectory,
    OpenLdap,
    FreeIpa,
    Ping,
    Adfs,
    KeyCloak,
    Okta,
    Shibboleth,
    GenericSaml,
    AzureAd,
    GitHub,
    GitHubApp,
    Google,
    Oidc,
    KeyCloakOidc,
    GenericOidc,
    Cognito,
}

impl Provider {
    pub const PASSWORD: [Self; 4] =
        [Self::Local, Self::ActiveDirectory, Self::OpenLdap, Self::FreeIpa];
    pub const SAML: [Self; 6] =
        [Self::Ping, Self::Adfs, Self::KeyCloak, Self::Okta, Self::Shibboleth, Self::GenericSaml];
    /// Listed, but only the dashboard can log in with them.
    pub const BROWSER_ONLY: [Self; 7] = [
        Self::GitHub,
        Self::GitHubApp,
        Self::Google,
        Self::Oidc,
        Self::KeyCloakOidc,
        Self::GenericOidc,
        Self::Cognito,
    ];

    /// Such as `openLdapProvider`.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Local => "localProvider",
            Self::ActiveDirectory => "activeDirectoryProvider",
            Self::OpenLdap => "openLdapProvider",
            Self::FreeIpa => "freeIpaProvider",
            Self::Ping => "pingProvider",
            Self::Adfs => "adfsProvider",
            Self::KeyCloak => "keyCloakProvider",
            Self::Okta => "oktaProvider",
            Self::Shibboleth => "shibbolethProvider",
            Self::GenericSaml => "genericSAMLProvider",
            Self::AzureAd => "azureADProvider",
            Self::GitHub => "githubProvider",
            Self::GitHubApp => "githubAppProvider",
            Self::Google => "googleOAuthProvider",
            Self::Oidc => "oidcProvider",
            Self::KeyCloakOidc => "keyCloakOIDCProvider",
            Self::GenericOidc => "genericOIDCProvider",
            Self::Cognito => "cognitoProvider",
        }
    }

    /// Such as `openldap`.
    pub fn id(self) -> String {
        self.type_name().trim_end_matches("Provider").to_lowercase()
    }

    pub(super) fn from_type_name(name: &str) -> Option<Self> {
        let all = [&Self::PASSWORD[..], &Self::SAML, &[Self::AzureAd], &Self::BROWSER_ONLY];
        all.concat().into_iter().find(|provider| provider.type_name() == name)
    }
}

#[derive(Clone)]
pub struct User {
    /// Such as `u-ann`. Clusters know the user by this.
    pub id: String,
    /// The login name at the user's provider.
    pub name: String,
    /// The login name for a local user, and such as `Dr ann` for others.
    pub display_name: String,
    pub password: String,
    pub provider: Provider,
}

impl User {
    /// Such as `local://u-ann` or `keycloak_user://ann`.
    pub fn principal_id(&self) -> String {
        match self.provider {
            Provider::Local => format!("local://{}", self.id),
            provider => format!("{}_user://{}", provider.id(), self.name),
        }
    }

    /// The user's principal at their provider, and the local one that every user has.
    pub(super) fn principal_ids(&self) -> Vec<String> {
        let mut ids = vec![self.principal_id(), format!("local://{}", self.id)];
        ids.dedup();
        ids
    }

    /// The fields that every form of the user's principal has. The forms differ in the id's place.
    pub(super) fn principal(&self) -> Value {
        json!({
            "displayName": self.display_name, "loginName": self.name, "me": true,
            "principalType": "user", "provider": self.provider.id(),
        })
    }
}
