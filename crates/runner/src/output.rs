//! Reading what a plugin prints, as client-go does.

use kubecred_kubeconfig::decode_plugin_output;
use kubecred_protocol::{ApiVersion, Credential, Timestamp};
use serde_json::Value;

use crate::error::RunError;

pub struct PluginOutput {
    pub api_version: ApiVersion,
    /// It has a token, a certificate with its key, or both.
    pub credential: Credential,
    pub expires_at: Option<Timestamp>,
}

impl PluginOutput {
    pub fn parse(stdout: &[u8]) -> Result<Self, RunError> {
        let printed = decode_plugin_output(stdout).as_ref().and_then(Printed::read);
        let Printed { api_version, mut credential, expiration } =
            printed.ok_or(RunError::InvalidOutput("no ExecCredential"))?;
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
        let expiry = expiration.as_deref().map(str::parse::<jiff::Timestamp>).transpose();
        let expiry = expiry
            .map_err(|_| RunError::InvalidOutput("an expirationTimestamp that is not RFC 3339"))?;
        let expires_at = expiry.map(|time| Timestamp(time.as_millisecond()));
        Ok(Self { api_version, credential, expires_at })
    }
}

/// The fields of an `ExecCredential`.
struct Printed {
    api_version: ApiVersion,
    credential: Credential,
    expiration: Option<String>,
}

impl Printed {
    /// As in client-go, `kind` is optional, the field names `kind` and `apiVersion` are
    /// case-insensitive, and an empty field counts as missing.
    fn read(output: &Value) -> Option<Self> {
        let field = |name: &str| {
            let mut fields = output.as_object()?.iter();
            let (_, value) = fields.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value).filter(|value| !value.is_null() && *value != "")
        };
        let status = &output["status"];
        if field("kind").is_some_and(|kind| kind != "ExecCredential") || !status.is_object() {
            return None;
        }
        let api_version = serde_json::from_value(field("apiVersion")?.clone()).ok()?;
        let mut credential: Credential = serde_json::from_value(status.clone()).ok()?;
        credential.client_certificate_data.take_if(|pem| pem.is_empty());
        credential.client_key_data.take_if(|pem| pem.expose().is_empty());
        let mut expiration: Option<String> =
            serde_json::from_value(status["expirationTimestamp"].clone()).ok()?;
        // Go prints this for a time that was never set, and client-go takes it as no expiry.
        expiration.take_if(|time| time == "0001-01-01T00:00:00Z");
        if let Some(time) = &mut expiration {
            // Go accepts an hour of one digit.
            if time.get(10..11) == Some("T") && time.get(12..13) == Some(":") {
                time.insert(11, '0');
            }
            // The last days of the year 9999 stand for "never", and are out of jiff's range.
            if time.starts_with("9999-12-3") {
                time.replace_range(..4, "9998");
            }
        }
        Some(Self { api_version, credential, expiration })
    }
}
