//! Proof Key for Code Exchange (RFC 7636), which ties a code to the process that asked for it.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_api::oauth::random_string;
use kubecred_protocol::Secret;

pub struct Pkce {
    verifier: Secret,
    challenge: String,
}

impl Pkce {
    pub fn generate() -> Self {
        let verifier = Secret::from(random_string());
        let hash = digest(&SHA256, verifier.expose().as_bytes());
        Self { verifier, challenge: BASE64_URL_SAFE_NO_PAD.encode(hash) }
    }

    /// The parameters of the request that starts a login.
    pub fn challenge_parameters(&self) -> [(&str, &str); 2] {
        [("code_challenge", &self.challenge), ("code_challenge_method", "S256")]
    }

    /// The parameter of the request for tokens.
    pub fn verifier_parameter(&self) -> (&str, &str) {
        ("code_verifier", self.verifier.expose())
    }
}
