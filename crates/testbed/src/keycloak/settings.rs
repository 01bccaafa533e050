//! What a test can choose about a realm and its clients, and how Keycloak spells it.

use std::time::Duration;

use serde_json::{Value, json};

/// Every user's password.
pub const PASSWORD: &str = "pw-of-a-keycloak-user";
/// Every confidential client's secret, with characters that must be encoded.
pub const CLIENT_SECRET: &str = "s3cret+/=:%41 of-a-client";

/// A realm's settings. `None` keeps Keycloak's default.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Of access and ID tokens.
    pub token_life: Option<Duration>,
    pub session_idle: Option<Duration>,
    pub session_max: Option<Duration>,
    pub offline_session_idle: Option<Duration>,
    /// By default an offline session has no end.
    pub offline_session_max: Option<Duration>,
    /// Each refresh token works once.
    pub revoke_refresh_token: bool,
    /// Such as `ES256`, `PS256` or `HS256`.
    pub signature_algorithm: Option<&'a str>,
}

impl Options<'_> {
    pub(super) fn representation(&self, name: &str) -> Value {
        let seconds = |duration: Option<Duration>| duration.map(|it| it.as_secs());
        json!({
            "realm": name,
            "enabled": true,
            "accessTokenLifespan": seconds(self.token_life),
            "ssoSessionIdleTimeout": seconds(self.session_idle),
            "ssoSessionMaxLifespan": seconds(self.session_max),
            "offlineSessionIdleTimeout": seconds(self.offline_session_idle),
            "offlineSessionMaxLifespanEnabled": self.offline_session_max.is_some(),
            "offlineSessionMaxLifespan": seconds(self.offline_session_max),
            "revokeRefreshToken": self.revoke_refresh_token,
            "defaultSignatureAlgorithm": self.signature_algorithm.unwrap_or("RS256"),
            // The default of five seconds would only make tests wait.
            "oauth2DevicePollingInterval": 1,
        })
    }
}

/// A client that takes a redirect to any port and path of `http://localhost` or `http://127.0.0.1`.
#[derive(Clone)]
pub struct Client(pub(super) Value);

impl Client {
    pub fn public(id: &str) -> Self {
        Self(json!({
            "clientId": id,
            "publicClient": true,
            "redirectUris": ["http://localhost", "http://localhost/*", "http://127.0.0.1", "http://127.0.0.1/*"],
            "attributes": {},
            "protocolMappers": [],
        }))
    }

    /// Its secret is [`CLIENT_SECRET`].
    pub fn confidential(id: &str) -> Self {
        Self::public(id).with_field("publicClient", false).with_field("secret", CLIENT_SECRET)
    }

    /// In the device flow too.
    pub fn requiring_pkce(self) -> Self {
        self.with_attribute("pkce.code.challenge.method", "S256")
    }

    pub fn requiring_consent(self) -> Self {
        self.with_field("consentRequired", true)
    }

    pub fn with_device_flow(self) -> Self {
        self.with_attribute("oauth2.device.authorization.grant.enabled", "true")
    }

    /// Only for a confidential client.
    pub fn with_client_credentials(self) -> Self {
        self.with_field("serviceAccountsEnabled", true)
    }

    /// Adds `audience` to access tokens, which are otherwise for `account` alone.
    pub fn with_audience(mut self, audience: &str) -> Self {
        self.0["protocolMappers"].as_array_mut().expect("a list").push(json!({
            "name": format!("audience {audience}"),
            "protocol": "openid-connect",
            "protocolMapper": "oidc-audience-mapper",
            "config": {"included.custom.audience": audience, "access.token.claim": "true"},
        }));
        self
    }

    /// Signs this client's tokens with `algorithm` instead of the realm's.
    pub fn signing_with(self, algorithm: &str) -> Self {
        self.with_attribute("id.token.signed.response.alg", algorithm)
            .with_attribute("access.token.signed.response.alg", algorithm)
    }

    /// Any field of Keycloak's `ClientRepresentation`.
    pub fn with_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }

    pub fn with_attribute(mut self, name: &str, value: &str) -> Self {
        self.0["attributes"][name] = value.into();
        self
    }
}
