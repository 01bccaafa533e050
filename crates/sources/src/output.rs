//! The text that a caller prints for a credential.

use kubecred_protocol::{ApiVersion, Error, ExecCredential, Lease, Result, Secret, Timestamp};

use crate::wrap::PRINTS_V1_DETAIL;
use crate::{CredentialRequest, Output};

impl CredentialRequest {
    /// An `ExecCredential` that expires at `expires_at`, or for `-o token` the bare token.
    pub fn render(&self, lease: &Lease, expires_at: Timestamp) -> Result<Secret> {
        let credential = lease.credential.clone();
        let mut text = match self.output {
            Output::Token => {
                credential.token.map(|token| token.expose().to_owned()).ok_or_else(|| {
                    Error::permanent("this credential is a certificate, not a token")
                        .hint("leave out `-o token`")
                })?
            }
            Output::Json => {
                let expiry = jiff::Timestamp::from_millisecond(expires_at.0);
                let expiry = expiry.unwrap_or(jiff::Timestamp::MAX).to_string();
                let prints_v1 = lease.details.contains_key(PRINTS_V1_DETAIL);
                let version = if prints_v1 { ApiVersion::V1 } else { self.api_version };
                let printed = ExecCredential::new(version, credential, expiry);
                serde_json::to_string(&printed).expect("credentials are plain data")
            }
        };
        text.push('\n');
        Ok(text.into())
    }
}
