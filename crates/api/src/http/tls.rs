//! Certificate checking that accepts what kubectl accepts.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use kubecred_protocol::{Error, Result, Secret};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore};

use super::errors::{is_issuer_unknown, is_marked_as_ca, is_signature_unsupported, tls_setup};
use super::{ConnectionConfig, Trust, ca_as_server};

/// Receives the certificates that each server presents, as DER, before they are checked.
pub type ChainObserver = Sender<Vec<Vec<u8>>>;

pub fn client_config(
    config: &ConnectionConfig,
    observer: Option<ChainObserver>,
) -> Result<ClientConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let roots = roots(config)?;
    let chain: Option<Arc<dyn ServerCertVerifier>> = match &config.trust {
        Trust::Unverified => None,
        Trust::System if roots.is_empty() => Some(Arc::new(
            rustls_platform_verifier::Verifier::new(provider.clone())
                .map_err(|error| tls_setup(&error))?,
        )),
        Trust::System | Trust::CaCertificates(_) => {
            let store = Arc::new(root_store(&roots));
            let builder = WebPkiServerVerifier::builder_with_provider(store, provider.clone());
            Some(builder.build().map_err(|_| {
                Error::permanent("the CA certificate is damaged").hint("fetch it again")
            })?)
        }
    };
    let name = config.server_name.clone().map(ServerName::try_from).transpose();
    let name = name.map_err(|error| tls_setup(&error))?;
    let client_key = config.client_certificate.as_ref();
    let client_key =
        client_key.map(|(chain, key)| certified_key(chain, key, &provider)).transpose()?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| tls_setup(&error))?;
    let verifier = Arc::new(Verifier { chain, roots, name, provider, observer });
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut tls = match client_key {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(tls)
}

/// rustls's own check that a key fits its certificate refuses X.509 v1, which microk8s issues.
fn certified_key(chain: &str, key: &Secret, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let unusable = || Error::permanent("the client certificate or its key is not usable PEM");
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain.as_bytes()).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| unusable())?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        Error::permanent("the client certificate's key is of a kind that kubecred cannot use")
            .hint("use RSA with at least 2048 bits, ECDSA or Ed25519")
    })?;
    // webpki reads a v1 certificate only as a trust anchor. Nothing is trusted here.
    let parsed = chain.first().and_then(|own| webpki::anchor_from_trusted_cert(own).ok());
    let public_key = webpki::spki_for_anchor(&parsed.ok_or_else(unusable)?);
    if key.public_key().is_some_and(|actual| actual != public_key) {
        return Err(Error::permanent("the client key does not belong to the client certificate")
            .hint("check the user's `client-certificate` and `client-key`"));
    }
    Ok(CertifiedKey::new(chain, key))
}

fn roots(config: &ConnectionConfig) -> Result<Vec<CertificateDer<'static>>> {
    if config.trust != Trust::System {
        return Ok(config.trust.certificates());
    }
    let file = config.network.cert_file.as_deref().map(Path::new);
    let folder = config.network.cert_dir.as_deref().map(Path::new);
    // The daemon cannot read a caller's `<(command)`, and a named pipe would block it.
    let is_special = |path: &&Path| {
        path.starts_with("/dev/fd") || path.metadata().is_ok_and(|file| !file.is_file())
    };
    if let Some(path) = file.filter(is_special).filter(|path| *path != Path::new("/dev/null")) {
        let message = format!("SSL_CERT_FILE {} is not a regular file", path.display());
        return Err(Error::permanent(message).hint("save it to a file, and name that"));
    }
    Ok(rustls_native_certs::load_certs_from_paths(file, folder).certs)
}

fn root_store(roots: &[CertificateDer<'_>]) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    store
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    name: Option<ServerName<'static>>,
    provider: Arc<CryptoProvider>,
    observer: Option<ChainObserver>,
}

impl Verifier {
    /// Makes the checks that webpki skips once it finds that a server's certificate is a CA's.
    fn verify_marked_as_ca(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let is_trusted = self.roots.contains(certificate);
        let store = if is_trusted {
            // webpki then checks the certificate itself, and ends by finding no issuer.
            RootCertStore::empty()
        } else if self.roots.is_empty() {
            // The platform's verifier keeps its roots to itself.
            root_store(&rustls_native_certs::load_native_certs().certs)
        } else {
            root_store(&self.roots)
        };
        let anchors = &store.roots;
        match ca_as_server::verify_chain(certificate, intermediates, anchors, &self.provider, now) {
            Ok(()) => Ok(()),
            Err(webpki::Error::UnknownIssuer) if is_trusted => Ok(()),
            Err(webpki::Error::UnknownIssuer | webpki::Error::InvalidSignatureForPublicKey) => {
                Err(CertificateError::UnknownIssuer)
            }
            Err(other) => Err(CertificateError::Other(OtherError(Arc::new(other)))),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(observer) = &self.observer {
            let presented = [certificate].into_iter().chain(intermediates);
            let _ = observer.send(presented.map(|der| der.to_vec()).collect());
        }
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let name = self.name.as_ref().unwrap_or(host);
        // As in Go, a certificate that is itself trusted needs no issuer. Its dates, usage and
        // name still count.
        let is_trusted = self.roots.contains(certificate);
        let intermediates = if is_trusted { &[] } else { intermediates };
        let fault = match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(fault)) => fault,
            result => return result,
        };
        let is_about_issuer = is_issuer_unknown(&fault) || is_signature_unsupported(&fault);
        if is_marked_as_ca(&fault) {
            self.verify_marked_as_ca(certificate, intermediates, now)?;
        } else if !(is_trusted && is_about_issuer) {
            return Err(fault.into());
        }
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
