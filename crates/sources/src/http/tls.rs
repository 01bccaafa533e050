//! Certificate checking that accepts what kubectl accepts.

use std::path::Path;
use std::sync::Arc;

use kubecred_protocol::Problem;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore};

use super::diagnosis::setup;
use super::{Route, Trust};

pub fn configuration(route: &Route) -> Result<ClientConfig, Problem> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let roots = roots(route);
    let chain: Option<Arc<dyn ServerCertVerifier>> = match &route.trust {
        Trust::Unverified => None,
        Trust::System if roots.is_empty() => Some(Arc::new(
            rustls_platform_verifier::Verifier::new(provider.clone()).map_err(|it| setup(&it))?,
        )),
        Trust::System | Trust::Authorities(_) => {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let builder =
                WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone());
            Some(builder.build().map_err(|_| {
                Problem::lasting("the CA certificate is damaged").hint("fetch it again")
            })?)
        }
    };
    let name = route.server_name.clone().map(ServerName::try_from).transpose();
    let name = name.map_err(|error| setup(&error))?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| setup(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chain, roots, name, provider }));
    let Some((certificate, key)) = &route.identity else {
        return Ok(builder.with_no_client_auth());
    };
    let unusable = || Problem::lasting("the client certificate or its key is not usable PEM");
    let certificates = CertificateDer::pem_slice_iter(certificate.as_bytes()).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| unusable())?;
    builder.with_client_auth_cert(certificates, key).map_err(|_| unusable())
}

fn roots(route: &Route) -> Vec<CertificateDer<'static>> {
    if route.trust != Trust::System {
        return route.trust.certificates();
    }
    let [file, folder] = [&route.network.cert_file, &route.network.cert_dir];
    let [file, folder] = [file, folder].map(|path| path.as_deref().map(Path::new));
    rustls_native_certs::load_certs_from_paths(file, folder).certs
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    name: Option<ServerName<'static>>,
    provider: Arc<CryptoProvider>,
}

/// Whether the only fault is that the server's own certificate is marked as an authority, as
/// `openssl req -x509` marks it. webpki has checked the dates by then.
pub fn is_authority_as_server(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if format!("{other:?}").contains("CaUsedAsEndEntity"))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let name = self.name.as_ref().unwrap_or(host);
        match chain.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(error) if is_authority_as_server(&error) && self.roots.contains(own) => {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            own,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            own,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
