//! Reading legacy Secrets: those of type `kubernetes.io/service-account-token`.

use k8s_openapi::api::core::v1 as core;
use kubecred_protocol::{Error, Result, Secret};

use super::{KubeClient, NamespacedName, TokenClaims};
use crate::http::{Method, StatusCode};

pub const SECRET_TYPE: &str = "kubernetes.io/service-account-token";
/// The API server rejects the token of a Secret with this label.
const INVALID_LABEL: &str = "kubernetes.io/legacy-token-invalid-since";

pub struct LegacySecret {
    pub name: NamespacedName,
    /// `None` until the controller manager has filled it in.
    pub token: Option<Secret>,
    pub claims: TokenClaims,
    pub is_invalidated: bool,
    pub resource_version: Option<String>,
}

impl From<core::Secret> for LegacySecret {
    fn from(secret: core::Secret) -> Self {
        let bytes = secret.data.and_then(|mut data| data.remove("token"));
        let token = bytes.and_then(|bytes| String::from_utf8(bytes.0).ok());
        let token = token.filter(|token| !token.is_empty()).map(Secret::from);
        let metadata = secret.metadata;
        Self {
            name: NamespacedName {
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
            },
            claims: token.as_ref().map(TokenClaims::parse).unwrap_or_default(),
            token,
            is_invalidated: metadata
                .labels
                .is_some_and(|labels| labels.contains_key(INVALID_LABEL)),
            resource_version: metadata.resource_version,
        }
    }
}

impl KubeClient {
    /// Returns `None` if there is no such Secret.
    pub async fn legacy_secret(&self, name: &NamespacedName) -> Result<Option<LegacySecret>> {
        let url = self.endpoint.namespaced_url(&name.namespace, &["secrets", &name.name]);
        let response = self.send(Method::GET, url, |request| request).await?;
        if response.is_api_error(StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        let secret: core::Secret = response.json().map_err(|_| {
            let error = self.explain_failure(&response, "`get` on that Secret");
            error.context(format!("cannot read Secret {name}"))
        })?;
        if secret.type_.as_deref() != Some(SECRET_TYPE) {
            return Err(Error::permanent(format!("Secret {name} is not of type {SECRET_TYPE}"))
                .hint("name a service account's token Secret"));
        }
        Ok(Some(secret.into()))
    }

    /// The token in a Secret. Fails if the Secret is missing, invalidated or still empty.
    pub async fn legacy_token(&self, name: &NamespacedName) -> Result<Secret> {
        let secret = self.legacy_secret(name).await?.ok_or_else(|| {
            Error::permanent(format!("there is no Secret {name}"))
                .hint("check the name, the namespace and the cluster")
        })?;
        if secret.is_invalidated {
            return Err(Error::permanent(format!("Secret {name} was invalidated for lack of use"))
                .hint(format!("remove its label {INVALID_LABEL}, or use a bound token")));
        }
        secret.token.ok_or_else(|| {
            Error::transient(format!("Secret {name} has no token yet"))
                .hint("the controller manager fills it in, if its account exists")
        })
    }
}
