//! Which certificates a server may present.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_protocol::{Error, Result};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Trust {
    System,
    /// Only certificates signed by these CAs, as canonical PEM: equal certificates give equal text.
    CaCertificates(String),
    Unverified,
}

impl Trust {
    /// `what` names the text's origin in an error.
    pub fn from_pem(text: &str, what: &str) -> Result<Self> {
        // A certificate pasted from YAML keeps its indentation.
        let lines: Vec<&str> = text.split(['\r', '\n']).map(str::trim).collect();
        let found: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()).collect();
        let mut blocks: Vec<String> = found.unwrap_or_default().iter().map(encode).collect();
        blocks.sort();
        blocks.dedup();
        if blocks.is_empty() {
            return Err(Error::permanent(format!("{what} holds no readable PEM certificate"))
                .hint("it must have a block that starts with -----BEGIN CERTIFICATE-----"));
        }
        Ok(Self::CaCertificates(blocks.concat()))
    }

    /// The text form, in which equal settings are equal strings. Logins store it.
    pub fn canonical(&self) -> &str {
        match self {
            Self::System => "system",
            Self::CaCertificates(pem) => pem,
            Self::Unverified => "unverified",
        }
    }

    pub fn certificates(&self) -> Vec<CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(self.canonical().as_bytes()).flatten().collect()
    }
}

impl From<String> for Trust {
    fn from(canonical: String) -> Self {
        match canonical.as_str() {
            "system" => Self::System,
            "unverified" => Self::Unverified,
            _ => Self::CaCertificates(canonical),
        }
    }
}

impl From<Trust> for String {
    fn from(trust: Trust) -> Self {
        trust.canonical().to_owned()
    }
}

fn encode(certificate: &CertificateDer<'_>) -> String {
    let lines: Vec<String> =
        certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_certificate_is_one_trust_however_it_was_saved() {
        let pem = encode(&CertificateDer::from(vec![7; 200]));
        let indented = format!("subject=CN = ca\n  {}", pem.replace('\n', "\r\n  "));
        for form in [pem.trim_end(), &indented, &pem.repeat(2)] {
            assert_eq!(Trust::from_pem(form, "it"), Ok(Trust::CaCertificates(pem.clone())));
        }
        assert!(Trust::from_pem("<html>", "it").is_err());
    }
}
