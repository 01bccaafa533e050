//! Re-signing a legacy Secret. When its token is removed, the controller manager fills in a new
//! token, signed with the current key.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1 as core;
use kubecred_api::http::{Method, RequestBuilder, retry};
use kubecred_api::kubernetes::{KubeClient, LegacySecret};
use kubecred_protocol::{Error, Result, Secret};
use serde_json::json;

/// The controller manager usually takes 0.1 s, but after a restart it first waits to be elected.
const NEW_TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RESTORE_DELAYS: [Duration; 4] = [Duration::from_secs(1); 4];

/// How re-signing ended. None of these outcomes leaves the Secret without a token.
pub enum ResignOutcome {
    /// The Secret has a new token, signed by the key with this id.
    Signed(Option<String>),
    /// No new token arrived, so the old token was put back.
    Restored,
    /// This Secret could not be changed, but others may still work.
    Failed(Error),
}

impl ResignOutcome {
    fn deleted() -> Self {
        Self::Failed(Error::permanent("it was deleted meanwhile"))
    }
}

pub struct Resigner<'a>(pub &'a KubeClient);

impl Resigner<'_> {
    /// Removes the Secret's token and waits for a new one. After a timeout, or when `cancel`
    /// completes, the old token is put back. `Err` means stop, because other Secrets are likely to
    /// fail too.
    pub async fn resign_secret(
        &self,
        secret: &LegacySecret,
        cancel: impl Future<Output = ()>,
    ) -> Result<ResignOutcome> {
        let emptied = match self.set_token(secret, None).await {
            Ok(emptied) => emptied,
            Err(error) if !error.is_transient() => return Ok(ResignOutcome::Failed(error)),
            // The server may have removed the token even though its response was lost.
            Err(error) => {
                return match self.restore_token(secret, None).await? {
                    ResignOutcome::Restored => Err(error.context("it keeps its old token")),
                    outcome => Ok(outcome),
                };
            }
        };
        tokio::select! {
            outcome = self.wait_for_new_token(secret) => return Ok(outcome),
            () = tokio::time::sleep(NEW_TOKEN_TIMEOUT) => {}
            () = cancel => {}
        }
        self.restore_token(secret, Some(emptied)).await
    }

    async fn wait_for_new_token(&self, secret: &LegacySecret) -> ResignOutcome {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match self.0.legacy_secret(&secret.name).await {
                Ok(Some(current)) if current.token.is_some() => {
                    return ResignOutcome::Signed(current.claims.key_id);
                }
                Ok(None) => return ResignOutcome::deleted(),
                // Returning an error here would skip restoring the old token.
                Ok(Some(_)) | Err(_) => {}
            }
        }
    }

    /// Puts the old token back, unless a new token has arrived after all. `emptied` is the Secret
    /// as it was last seen, which saves the first attempt from reading it.
    async fn restore_token(
        &self,
        old: &LegacySecret,
        mut emptied: Option<LegacySecret>,
    ) -> Result<ResignOutcome> {
        let attempt = || self.try_restore_token(old, emptied.take());
        retry(&RESTORE_DELAYS, |_| true, attempt).await.map_err(|error| {
            error
                .context("it may have no token now, as its old one could not be put back")
                .hint("kube-controller-manager fills an empty Secret: check that it runs")
        })
    }

    async fn try_restore_token(
        &self,
        old: &LegacySecret,
        known: Option<LegacySecret>,
    ) -> Result<ResignOutcome> {
        let current = match known {
            None => self.0.legacy_secret(&old.name).await?,
            known => known,
        };
        let Some(current) = current else { return Ok(ResignOutcome::deleted()) };
        match &current.token {
            token if *token == old.token => {}
            Some(_) => return Ok(ResignOutcome::Signed(current.claims.key_id)),
            None => drop(self.set_token(&current, old.token.as_ref()).await?),
        }
        Ok(ResignOutcome::Restored)
    }

    /// Sets or removes the token. Fails if the Secret has changed since it was read.
    async fn set_token(
        &self,
        secret: &LegacySecret,
        token: Option<&Secret>,
    ) -> Result<LegacySecret> {
        let name = &secret.name;
        let url = self.0.endpoint.namespaced_url(&name.namespace, &["secrets", &name.name]);
        let encoded = token.map(|token| BASE64_STANDARD.encode(token.expose()));
        let metadata = json!({"resourceVersion": secret.resource_version});
        let patch = json!({"metadata": metadata, "data": {"token": encoded}});
        let with_patch = |request: RequestBuilder| {
            request.header("content-type", "application/merge-patch+json").json(&patch)
        };
        let mut response = self.0.send(Method::PATCH, url, with_patch).await?;
        response.redact(&encoded.unwrap_or_default().into());
        let patched = response.json::<core::Secret>().map(LegacySecret::from);
        patched.map_err(|_| self.0.explain_failure(&response, "`patch` on secrets"))
    }
}
