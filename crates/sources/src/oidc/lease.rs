//! Making a lease from an issuer's token.

use std::time::Duration;

use kubecred_api::oauth::TokenResponse;
use kubecred_api::oauth::jwt::Jwt;
use kubecred_protocol::{Credential, Details, Error, Lease, Secret, Timestamp};

use crate::token_id;

/// The lifetime assumed for an access token that states none.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);

/// A lease of the access token or of the ID token. `None` if the response lacks that token.
pub fn lease_from_tokens(tokens: &TokenResponse, uses_access_token: bool) -> Option<Lease> {
    let token = if uses_access_token { &tokens.access_token } else { &tokens.id_token }.as_ref()?;
    let issued_at = tokens.clock.requested_at;
    let by_claims = Jwt::parse(token).and_then(|jwt| jwt.local_expiry(tokens.clock));
    let expires_in = tokens.expires_in().filter(|_| uses_access_token);
    let by_expires_in = expires_in.map(|lifetime| issued_at + lifetime - Duration::from_secs(1));
    let expires_at = Timestamp::earliest(by_claims, by_expires_in);
    let lease = bearer_lease(token, issued_at, expires_at.unwrap_or(issued_at + DEFAULT_LIFETIME));
    Some(Lease { note: audience_note(token), ..lease })
}

/// Warns of Keycloak's default audience. Any other audience may be the one that a cluster expects.
fn audience_note(token: &Secret) -> Option<String> {
    let note = "the access token's only audience is \"account\", which a cluster is unlikely to \
                accept; ask for an audience mapper on the client";
    (Jwt::parse(token)?.claims["aud"] == "account").then(|| note.into())
}

pub fn bearer_lease(token: &Secret, issued_at: Timestamp, expires_at: Timestamp) -> Lease {
    let (credential, id) = (Credential::bearer(token.clone()), token_id(token.expose()));
    Lease { credential, id, issued_at, expires_at, details: Details::new(), note: None }
}

pub fn no_access_token_error() -> Error {
    Error::permanent("the issuer gave no access token").hint("leave out --oidc-use-access-token")
}
