//! The SHA-256 fingerprint by which people compare and pin a CA.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use kubecred_api::http::Trust;
use kubecred_protocol::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(digest(&SHA256, bytes).as_ref().try_into().expect("a SHA-256 has 32 bytes"))
    }

    /// The fingerprint of the only CA, or else of the canonical text of all. `None` if there is none.
    pub fn of_trust(trust: &Trust) -> Option<Self> {
        match trust.certificates().as_slice() {
            [] => None,
            [only] => Some(Self::of_bytes(only)),
            _ => Some(Self::of_bytes(trust.canonical().as_bytes())),
        }
    }
}

impl FromStr for Fingerprint {
    type Err = Error;

    /// Accepts the forms that OpenSSL, browsers and Rancher show.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let text = text.rsplit('=').next().unwrap_or_default().trim_start_matches("sha256:");
        hex::FromHex::from_hex(text.replace([':', ' '], "")).map(Self).map_err(|_| {
            Error::permanent("the CA's fingerprint is not a SHA-256 fingerprint")
                .hint("`openssl x509 -noout -fingerprint -sha256 -in CA.pem` prints it")
        })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02X}")).join(":"))
    }
}
