//! What the double's login page and OIDC provider remember between requests.

use std::collections::HashMap;

use aws_lc_rs::rsa::KeyPair;
use jiff::Timestamp;

/// What the person does on the dashboard's login page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AtLoginPage {
    /// The page reloads until the test chooses something else.
    #[default]
    Waits,
    LogsIn,
    ClosesWindow,
    LogsInAndClosesWindow,
}

#[derive(Default)]
pub(super) struct Dashboard {
    pub person: AtLoginPage,
    /// The URL of the real OIDC server that the page sends people to, and a client that trusts it.
    pub identity_provider: Option<(String, reqwest::Client)>,
    /// By OAuth `state`, which is also the PKCE verifier: the page to go to after the login.
    pub pending: HashMap<String, String>,
    pub encodes_cookie: bool,
    pub forces_single_logout: bool,
    /// `None` while the `oidc-provider` feature is off.
    pub oidc_provider: Option<OidcProvider>,
}

pub(super) struct OidcProvider {
    pub key: KeyPair,
    pub clients: Vec<OidcClient>,
    pub codes: HashMap<String, Code>,
    /// The name of the session that each access token stands for, and the access token's expiry.
    pub access_tokens: HashMap<String, (String, Timestamp)>,
    /// The authorization that each refresh token came from.
    pub refresh_tokens: HashMap<String, Code>,
}

/// An `OIDCClient` object, with the id and the secret that Rancher generated for it.
#[derive(Clone)]
pub struct OidcClient {
    pub id: String,
    pub secret: String,
    pub redirect_uri: String,
}

#[derive(Clone)]
pub(super) struct Code {
    pub client: OidcClient,
    pub session: String,
    pub challenge: String,
    pub nonce: Option<String>,
    pub has_offline_access: bool,
}
