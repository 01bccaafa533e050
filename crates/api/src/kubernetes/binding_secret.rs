//! An empty Secret to which tokens are bound. Deleting it is the only way to revoke those tokens.

use kubecred_protocol::{Error, ErrorKind, Result};
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::is_unauthenticated;
use super::{KubeClient, NamespacedName};
use crate::http::Method;

impl KubeClient {
    /// Returns whether it was created. It is not, unless this client may also delete it.
    pub async fn create_binding_secret(&self, secret: &NamespacedName) -> Result<bool> {
        let url = self.endpoint.namespaced_url(&secret.namespace, &["secrets"]);
        let labels = json!({"app.kubernetes.io/managed-by": "kubecred"});
        let body = json!({"metadata": {"name": secret.name, "labels": labels}});
        let create = async {
            self.delete_secret(secret).await?;
            self.send(Method::POST, url, |request| request.json(&body)).await?.json::<IgnoredAny>()
        };
        match create.await {
            Ok(_) => Ok(true),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// Succeeds only if the server says that the Secret is gone.
    pub async fn delete_secret(&self, secret: &NamespacedName) -> Result<()> {
        let url = self.endpoint.namespaced_url(&secret.namespace, &["secrets", &secret.name]);
        let response = self.send(Method::DELETE, url, |request| request).await?;
        if response.confirms_deletion(&secret.name) || response.is_true_miss(&secret.name) {
            return Ok(());
        }
        let error = self.explain_failure(&response, &format!("`delete` on Secret {secret}"));
        if is_unauthenticated(&response) {
            return Err(Error { kind: ErrorKind::LoginEnded, ..error });
        }
        Err(error)
    }
}
