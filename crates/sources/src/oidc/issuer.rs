//! An issuer's endpoints and keys.

use std::time::Duration;

use kubecred_protocol::{Credential, Details, Kind, Lease, Moment, Problem, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::arguments::parse_issuer;
use crate::http::{Method, Route, StatusCode};
use crate::jwt::{Expected, Jwt, Keys};
use crate::oauth::{Client, Grant, secure_url};
use crate::token_id;

/// The life assumed of an access token that states none.
const UNSTATED_LIFE: Duration = Duration::from_mins(5);

/// What discovery says, and the way there. Stored with a login.
#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    /// Exactly as its tokens spell it.
    pub name: String,
    pub route: Route,
    pub authorization_url: Option<Url>,
    pub device_url: Option<Url>,
    pub revocation_url: Option<Url>,
    pub is_entra_id: bool,
    token_url: Url,
    keys_url: Url,
    secret_in_form: bool,
}

impl Issuer {
    pub async fn discover(name: &str, route: Route) -> Result<Self, Problem> {
        let wrong = |fault: String| Problem::lasting(fault).hint("check --oidc-issuer-url");
        let url = Url::parse(&format!("{name}/.well-known/openid-configuration"));
        let url = url.map_err(|_| wrong(format!("{name} is not a URL")))?;
        let document: Value = fetch(&route, &url).await?;
        let named = document["issuer"].as_str().unwrap_or_default();
        if parse_issuer(named).as_deref() != Ok(name) {
            return Err(wrong(format!("{name} says that the issuer is `{named}`")));
        }
        let endpoint = |field: &str| secure_url(&document[field]);
        let required =
            |field| endpoint(field).ok_or_else(|| wrong(format!("{name} has no https `{field}`")));
        let methods = document["token_endpoint_auth_methods_supported"].as_array();
        Ok(Self {
            name: named.to_owned(),
            route,
            authorization_url: endpoint("authorization_endpoint"),
            device_url: endpoint("device_authorization_endpoint"),
            revocation_url: endpoint("revocation_endpoint"),
            is_entra_id: document["cloud_instance_name"].is_string(),
            token_url: required("token_endpoint")?,
            keys_url: required("jwks_uri")?,
            secret_in_form: methods.is_some_and(|all| !all.contains(&"client_secret_basic".into())),
        })
    }

    pub fn client(&self, id: &str, secret: Option<Secret>) -> Client {
        Client {
            id: id.to_owned(),
            secret,
            secret_in_form: self.secret_in_form,
            token_url: self.token_url.clone(),
            route: self.route.clone(),
            other_trust: None,
        }
    }

    pub async fn keys(&self) -> Result<Keys, Problem> {
        fetch(&self.route, &self.keys_url).await
    }

    /// The grant's ID token, checked. Keys are fetched anew unless one of `known` signed it.
    pub async fn verify<'a>(
        &self,
        grant: &'a Grant,
        client_id: &str,
        nonce: Option<&str>,
        known: Option<Keys>,
    ) -> Result<Jwt<'a>, Problem> {
        let token = grant.id_token.as_ref().and_then(Jwt::parse).ok_or_else(|| {
            Problem::lasting("the issuer gave no ID token that can be read")
                .hint("the client must be allowed the openid scope, and unencrypted ID tokens")
        })?;
        let keys = match known.filter(|keys| token.is_signed_by(keys)) {
            Some(keys) => keys,
            None => self.keys().await?,
        };
        token.verify(&keys, &Expected { issuer: &self.name, client_id, nonce }, grant.clock)?;
        Ok(token)
    }
}

/// The lease of a grant's access token or ID token, if it has that one.
pub fn lease_of(grant: &Grant, of_access_token: bool) -> Option<Lease> {
    let token = if of_access_token { &grant.access_token } else { &grant.id_token }.as_ref()?;
    let asked_at = grant.clock.asked_at;
    let claimed = Jwt::parse(token).and_then(|it| it.end(grant.clock));
    let stated = grant.life().filter(|_| of_access_token);
    let stated = stated.map(|life| asked_at + life - Duration::from_secs(1));
    let end = Moment::earliest(claimed, stated).unwrap_or(asked_at + UNSTATED_LIFE);
    Some(lease(token, asked_at, end))
}

pub fn lease(token: &Secret, issued_at: Moment, expires_at: Moment) -> Lease {
    Lease {
        credential: Credential::bearer(token.clone()),
        id: token_id(token.expose()),
        issued_at,
        expires_at,
        details: Details::new(),
        note: None,
    }
}

async fn fetch<T: DeserializeOwned>(route: &Route, url: &Url) -> Result<T, Problem> {
    let http = route.open()?;
    let response = http.send(http.request(Method::GET, url.clone(), None)).await;
    let response = response.map_err(|problem| match problem.kind {
        Kind::UnknownAuthority => problem.hint("name its CA with --certificate-authority FILE"),
        _ => problem,
    })?;
    // A gateway before an issuer that is down says this too.
    if response.status == StatusCode::NOT_FOUND {
        return Err(Problem::passing(format!("there is nothing at {url} (404)"))
            .hint("check --oidc-issuer-url, and that the issuer is up"));
    }
    response.json()
}
