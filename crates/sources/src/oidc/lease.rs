//! Making a lease from an issuer's token.

use std::time::Duration;

use kubecred_api::oauth::TokenResponse;
use kubecred_api::oauth::jwt::Jwt;
use kubecred_protocol::{Credential, Details, Error, Lease, Secret, Timestamp};
use serde_json::Value;

use crate::{ASSUMED_EXPIRY_DETAIL, token_id};

/// The lifetime assumed for an access token that states none.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);
/// The audiences of an issuer's own APIs: four of Keycloak, and Microsoft Graph by id and by URL.
const ISSUER_AUDIENCES: [&str; 6] = [
    "account",
    "broker",
    "master-realm",
    "realm-management",
    "00000003-0000-0000-c000-000000000000",
    "https://graph.microsoft.com",
];

/// A lease of the access token or of the ID token. `None` if the response lacks that token.
pub fn lease_from_tokens(tokens: &TokenResponse, uses_access_token: bool) -> Option<Lease> {
    let token = if uses_access_token { &tokens.access_token } else { &tokens.id_token }.as_ref()?;
    let issued_at = tokens.clock.requested_at;
    let by_claims = Jwt::parse(token).and_then(|jwt| jwt.local_expiry(tokens.clock));
    let expires_in = if uses_access_token { tokens.expires_in() } else { None };
    let by_expires_in = expires_in.map(|lifetime| issued_at + lifetime - Duration::from_secs(1));
    let expires_at = Timestamp::earliest(by_claims, by_expires_in);
    let mut lease =
        bearer_lease(token, issued_at, expires_at.unwrap_or(issued_at + DEFAULT_LIFETIME));
    if expires_at.is_none() {
        lease.details.insert(ASSUMED_EXPIRY_DETAIL.into(), "assumed".into());
    }
    let note = if uses_access_token { audience_note(token) } else { None };
    Some(Lease { note, ..lease })
}

/// Warns of an access token that has no audience, or is only for the issuer's own APIs. Any other
/// audience may be the one that a cluster expects.
fn audience_note(token: &Secret) -> Option<String> {
    let claim = Jwt::parse(token)?.claims["aud"].take();
    let all = claim.as_array().map_or(std::slice::from_ref(&claim), Vec::as_slice);
    let fault = match all.iter().filter_map(Value::as_str).collect::<Vec<_>>().as_slice() {
        [] => "the access token has no audience".to_owned(),
        names if !names.iter().all(|name| ISSUER_AUDIENCES.contains(name)) => return None,
        [only] => format!("the access token's only audience is \"{only}\""),
        _ => format!("the access token's only audiences are {claim}"),
    };
    Some(format!(
        "{fault}, so a cluster is unlikely to accept it; ask the issuer's administrator to add \
         the cluster's audience, at Keycloak with an audience mapper"
    ))
}

pub fn bearer_lease(token: &Secret, issued_at: Timestamp, expires_at: Timestamp) -> Lease {
    let credential = Credential::bearer(token.clone());
    let id = token_id(token.expose());
    Lease { credential, id, issued_at, expires_at, details: Details::new(), note: None }
}

pub fn no_access_token_error() -> Error {
    Error::permanent("the issuer gave no access token").hint("leave out --oidc-use-access-token")
}
