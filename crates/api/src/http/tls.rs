//! Certificate checking that accepts what kubectl accepts.

use std::path::Path;
use std::sync::Arc;

use kubecred_protocol::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore};

use super::errors::{is_ca_used_as_server, tls_setup};
use super::{ConnectionConfig, Trust};

pub fn client_config(config: &ConnectionConfig) -> Result<ClientConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let roots = roots(config);
    let chain: Option<Arc<dyn ServerCertVerifier>> = match &config.trust {
        Trust::Unverified => None,
        Trust::System if roots.is_empty() => Some(Arc::new(
            rustls_platform_verifier::Verifier::new(provider.clone())
                .map_err(|it| tls_setup(&it))?,
        )),
        Trust::System | Trust::CaCertificates(_) => {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let builder =
                WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone());
            Some(builder.build().map_err(|_| {
                Error::permanent("the CA certificate is damaged").hint("fetch it again")
            })?)
        }
    };
    let name = config.server_name.clone().map(ServerName::try_from).transpose();
    let name = name.map_err(|error| tls_setup(&error))?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| tls_setup(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chain, roots, name, provider }));
    let Some((certificate, key)) = &config.client_certificate else {
        return Ok(builder.with_no_client_auth());
    };
    let unusable = || Error::permanent("the client certificate or its key is not usable PEM");
    let certificates = CertificateDer::pem_slice_iter(certificate.as_bytes()).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| unusable())?;
    builder.with_client_auth_cert(certificates, key).map_err(|_| unusable())
}

fn roots(config: &ConnectionConfig) -> Vec<CertificateDer<'static>> {
    if config.trust != Trust::System {
        return config.trust.certificates();
    }
    let [file, folder] = [&config.network.cert_file, &config.network.cert_dir];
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

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let name = self.name.as_ref().unwrap_or(host);
        match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(error) if is_ca_used_as_server(&error) && self.roots.contains(certificate) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
