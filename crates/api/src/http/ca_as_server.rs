//! Verifying a server certificate that is marked as a CA, which Go accepts and webpki refuses.
//!
//! webpki has no option for this. So it gets a copy of the certificate with the mark cleared, and
//! signature algorithms that check the original's bytes in place of the copy's. All of its other
//! rules still apply: issuers, dates, extended key usage and name constraints.

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
    TrustAnchor, UnixTime,
};
use webpki::{EndEntityCert, KeyUsage};

/// The DER of the OID of the basic constraints extension.
const BASIC_CONSTRAINTS: [u8; 5] = [0x06, 0x03, 0x55, 0x1d, 0x13];
/// The longest DER header of a certificate, which its signed part follows.
const MAX_HEADER_LENGTH: usize = 5;

/// Checks everything but the server's name.
pub fn verify_chain(
    certificate: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    anchors: &[TrustAnchor<'_>],
    provider: &CryptoProvider,
    now: UnixTime,
) -> Result<(), webpki::Error> {
    let mut copy = certificate.to_vec();
    let mark = ca_mark_position(&copy).ok_or(webpki::Error::CaUsedAsEndEntity)?;
    copy[mark] = 0;
    let copy = CertificateDer::from(copy);

    let on_original = |&inner| OnOriginal { inner, copy: &copy, original: certificate };
    let algorithms: Vec<_> =
        provider.signature_verification_algorithms.all.iter().map(on_original).collect();
    let algorithms: Vec<&dyn SignatureVerificationAlgorithm> =
        algorithms.iter().map(|algorithm| algorithm as _).collect();
    let parsed = EndEntityCert::try_from(&copy)?;
    let usage = KeyUsage::server_auth();
    parsed.verify_for_usage(&algorithms, anchors, intermediates, now, usage, None, None).map(drop)
}

/// The position of the byte that says `CA:TRUE`. If another field imitates the extension, the real
/// mark stays set in the copy, which webpki then refuses.
fn ca_mark_position(der: &[u8]) -> Option<usize> {
    (0..der.len()).find_map(|start| {
        let extension = der[start..].strip_prefix(&BASIC_CONSTRAINTS)?;
        // A BOOLEAN may say whether the extension is critical. The extension's value is an OCTET
        // STRING that holds a SEQUENCE, which starts with the mark.
        let ([0x01, 0x01, _, value @ ..] | value) = extension;
        let [0x04, _, 0x30, _, 0x01, 0x01, 0xff, rest @ ..] = value else { return None };
        Some(der.len() - rest.len() - 1)
    })
}

#[derive(Debug)]
struct OnOriginal<'a> {
    inner: &'static dyn SignatureVerificationAlgorithm,
    copy: &'a [u8],
    original: &'a [u8],
}

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let start = (0..=MAX_HEADER_LENGTH).find(|&start| self.copy[start..].starts_with(message));
        let message = match start {
            Some(start) => &self.original[start..start + message.len()],
            None => message,
        };
        self.inner.verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.inner.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.inner.signature_alg_id()
    }
}
