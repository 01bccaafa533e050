//! Reading what a plugin prints, as client-go does.

use kubecred_kubeconfig::decode_plugin_output;
use kubecred_protocol::{ApiVersion, Credential, ExecCredential, Timestamp};

use crate::error::RunError;

pub struct PluginOutput {
    pub api_version: ApiVersion,
    /// It has a token, a certificate with its key, or both.
    pub credential: Credential,
    pub expires_at: Option<Timestamp>,
}

impl PluginOutput {
    pub fn parse(stdout: &[u8]) -> Result<Self, RunError> {
        let printed = decode_plugin_output(stdout).as_ref().and_then(ExecCredential::from_output);
        let printed = printed.ok_or(RunError::InvalidOutput("no ExecCredential"))?;
        let mut credential = printed.credential().clone();
        credential.token = credential.token.map(|token| token.expose().trim().into());
        credential.token.take_if(|token| token.expose().is_empty());
        let has_certificate = credential.client_certificate_data.is_some();
        if has_certificate != credential.client_key_data.is_some() {
            let what = "a certificate without its key, or a key without its certificate";
            return Err(RunError::InvalidOutput(what));
        }
        if credential.token.is_none() && !has_certificate {
            return Err(RunError::InvalidOutput("neither a token nor a certificate"));
        }
        let expiry = printed.expiration().map(str::parse::<jiff::Timestamp>).transpose();
        let expiry = expiry
            .map_err(|_| RunError::InvalidOutput("an expirationTimestamp that is not RFC 3339"))?;
        let expires_at = expiry.map(|time| Timestamp(time.as_millisecond()));
        Ok(Self { api_version: printed.api_version(), credential, expires_at })
    }
}
