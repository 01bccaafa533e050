//! The text that a caller prints for a credential.

use kubecred_protocol::{Credential, Error, ExecCredential, Result, Secret, Timestamp};
use kubecred_sources::{CredentialRequest, Output};

/// An `ExecCredential` that expires at `expires_at`, or for `-o token` the bare token.
pub fn render(
    request: &CredentialRequest,
    credential: Credential,
    expires_at: Timestamp,
) -> Result<Secret> {
    let mut text = match request.output {
        Output::Token => {
            credential.token.map(|token| token.expose().to_owned()).ok_or_else(|| {
                Error::permanent("this credential is a certificate, not a token")
                    .hint("leave out `-o token`")
            })?
        }
        Output::Json => {
            let expiry = jiff::Timestamp::from_millisecond(expires_at.0);
            let expiry = expiry.unwrap_or(jiff::Timestamp::MAX).to_string();
            let printed = ExecCredential::new(request.api_version, credential, expiry);
            serde_json::to_string(&printed).expect("credentials are plain data")
        }
    };
    text.push('\n');
    Ok(text.into())
}
