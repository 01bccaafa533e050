//! Secrets of type `kubernetes.io/service-account-token`.

use std::time::Duration;

use k8s_openapi::List;
use k8s_openapi::api::core::v1 as core;
use kubecred_protocol::{Problem, Secret};
use serde_json::{Value, json};

use super::{Api, Claims, Name};
use crate::http::{Method, StatusCode};

const TYPE: &str = "kubernetes.io/service-account-token";
/// The API server refuses the token of a Secret with this label.
const INVALID_LABEL: &str = "kubernetes.io/legacy-token-invalid-since";
/// The controller manager takes a tenth of a second, or a leader election's time after a restart.
const REFILL_WAIT: Duration = Duration::from_secs(30);
const REFILL_POLL: Duration = Duration::from_millis(200);
const PUT_BACK_TRIES: u32 = 5;
const PUT_BACK_PAUSE: Duration = Duration::from_secs(1);

/// The ways in which signing a Secret again can end without leaving it empty.
pub enum Signing {
    /// With the id of the new token's key.
    Signed(Option<String>),
    PutBack,
    /// For a reason that is this Secret's own.
    Refused(Problem),
}

impl Signing {
    fn deleted() -> Self {
        Self::Refused(Problem::lasting("it was deleted meanwhile"))
    }
}

pub struct LegacySecret {
    pub name: Name,
    /// `None` until the controller manager has filled it in.
    pub token: Option<Secret>,
    pub claims: Claims,
    pub is_invalidated: bool,
    version: Option<String>,
}

impl From<core::Secret> for LegacySecret {
    fn from(secret: core::Secret) -> Self {
        let bytes = secret.data.and_then(|mut data| data.remove("token"));
        let token = bytes.and_then(|it| String::from_utf8(it.0).ok()).filter(|it| !it.is_empty());
        let (token, about) = (token.map(Secret::from), secret.metadata);
        Self {
            name: Name {
                namespace: about.namespace.unwrap_or_default(),
                name: about.name.unwrap_or_default(),
            },
            claims: token.as_ref().map(Claims::of).unwrap_or_default(),
            token,
            is_invalidated: about.labels.is_some_and(|it| it.contains_key(INVALID_LABEL)),
            version: about.resource_version,
        }
    }
}

impl Api {
    /// `None` if there is no such Secret.
    pub async fn secret(&self, name: &Name) -> Result<Option<LegacySecret>, Problem> {
        let url = self.url(&[&name.namespace, "secrets", &name.name]);
        let response = self.send(Method::GET, url, None).await?;
        if response.is_definitely(StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        let secret: core::Secret = response.json().map_err(|_| {
            self.explain(&response, "`get` on that Secret")
                .context(format!("cannot read Secret {name}"))
        })?;
        if secret.type_.as_deref() != Some(TYPE) {
            return Err(Problem::lasting(format!("Secret {name} is not of type {TYPE}"))
                .hint("name a service account's token Secret"));
        }
        Ok(Some(secret.into()))
    }

    /// Those of one namespace or of all, or `None` if we may not list them.
    pub async fn secrets(
        &self,
        namespace: Option<&str>,
    ) -> Result<Option<Vec<LegacySecret>>, Problem> {
        let (mut secrets, mut next) = (Vec::new(), String::new());
        loop {
            let mut url = match namespace {
                Some(namespace) => self.url(&[namespace, "secrets"]),
                None => self.cluster.url("api/v1/secrets", &[]),
            };
            url.query_pairs_mut()
                .append_pair("fieldSelector", &format!("type={TYPE}"))
                .extend_pairs([("limit", "500"), ("continue", &next)]);
            let response = self.send(Method::GET, url, None).await?;
            if response.is_definitely(StatusCode::FORBIDDEN) {
                return Ok(None);
            }
            let page: List<core::Secret> =
                response.json().map_err(|_| self.explain(&response, "`list` on secrets"))?;
            secrets.extend(page.items.into_iter().map(LegacySecret::from));
            next = page.metadata.continue_.unwrap_or_default();
            if next.is_empty() {
                return Ok(Some(secrets));
            }
        }
    }

    /// Removes the Secret's token, which has the controller manager sign another. If none comes in
    /// time, or before `stop`, the old token is put back. After an error, the same could befall the
    /// next Secret.
    pub async fn sign_again(
        &self,
        secret: &LegacySecret,
        stop: impl Future<Output = ()>,
    ) -> Result<Signing, Problem> {
        let emptied = match self.set_token(secret, Value::Null).await {
            Ok(emptied) => emptied,
            Err(problem) if !problem.is_passing() => return Ok(Signing::Refused(problem)),
            // Only the reply may have been lost.
            Err(problem) => {
                return match self.put_back(secret, None).await? {
                    Signing::PutBack => Err(problem.context("it keeps its old token")),
                    signing => Ok(signing),
                };
            }
        };
        tokio::select! {
            signing = self.refilled(secret) => return Ok(signing),
            () = tokio::time::sleep(REFILL_WAIT) => {}
            () = stop => {}
        }
        self.put_back(secret, Some(emptied)).await
    }

    async fn refilled(&self, secret: &LegacySecret) -> Signing {
        loop {
            tokio::time::sleep(REFILL_POLL).await;
            // A failure to look must not skip putting the token back.
            match self.secret(&secret.name).await {
                Ok(Some(filled)) if filled.token.is_some() => {
                    return Signing::Signed(filled.claims.key);
                }
                Ok(None) => return Signing::deleted(),
                _ => {}
            }
        }
    }

    /// Gives the Secret its old token, unless the controller manager came first after all.
    async fn put_back(
        &self,
        old: &LegacySecret,
        mut emptied: Option<LegacySecret>,
    ) -> Result<Signing, Problem> {
        let token = json!(old.token.as_ref().map(|it| k8s_openapi::ByteString(it.expose().into())));
        let mut attempt = async || {
            let now = match emptied.take() {
                None => self.secret(&old.name).await?,
                known => known,
            };
            match now {
                None => Ok(Signing::deleted()),
                Some(now) if now.token == old.token => Ok(Signing::PutBack),
                Some(now) if now.token.is_some() => Ok(Signing::Signed(now.claims.key)),
                Some(now) => self.set_token(&now, token.clone()).await.map(|_| Signing::PutBack),
            }
        };
        for _ in 1..PUT_BACK_TRIES {
            if let Ok(signing) = attempt().await {
                return Ok(signing);
            }
            tokio::time::sleep(PUT_BACK_PAUSE).await;
        }
        attempt().await.map_err(|problem| {
            problem
                .context("it may have no token now, as its old one could not be put back")
                .hint("kube-controller-manager fills an empty Secret: check that it runs")
        })
    }

    /// Fails if the Secret has changed since it was read.
    async fn set_token(
        &self,
        secret: &LegacySecret,
        token: Value,
    ) -> Result<LegacySecret, Problem> {
        let url = self.url(&[&secret.name.namespace, "secrets", &secret.name.name]);
        let patch =
            json!({"metadata": {"resourceVersion": secret.version}, "data": {"token": token}});
        let mut response = self.send(Method::PATCH, url, Some(&patch)).await?;
        response.conceal(&token.as_str().unwrap_or_default().into());
        let patched = response.json::<core::Secret>();
        patched.map(LegacySecret::from).map_err(|_| self.explain(&response, "`patch` on secrets"))
    }
}
