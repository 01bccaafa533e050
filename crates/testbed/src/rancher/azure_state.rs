//! What the Azure AD double remembers between requests.

use std::collections::HashMap;

use jiff::Timestamp;

use super::User;

#[derive(Default)]
pub(super) struct Azure {
    pub url: String,
    /// Every token handed out.
    pub issued: Vec<String>,
    /// By device code or authorization code.
    pub grants: HashMap<String, Grant>,
}

pub(super) struct Grant {
    /// `None` until the person signs in.
    pub user: Option<User>,
    /// The PKCE challenge and the redirect address. A device code has neither.
    pub binding: Option<(String, String)>,
    pub scope: String,
    pub nonce: Option<String>,
    pub made: Timestamp,
}
