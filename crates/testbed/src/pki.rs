//! A private certificate authority and a server certificate for loopback.

use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// A CA, and a certificate from it for `127.0.0.1` and `localhost`. Clones share the files.
#[derive(Clone)]
pub struct Pki {
    ca_pem: String,
    ca_fingerprint: String,
    tls: Arc<ServerConfig>,
    folder: Arc<TempDir>,
}

impl Pki {
    /// A new CA, unrelated to any other.
    pub fn generate() -> Self {
        Self::try_generate().expect("generate test certificates")
    }

    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// SHA-256 of the CA certificate's DER form, in lower-case hex.
    pub fn ca_fingerprint(&self) -> &str {
        &self.ca_fingerprint
    }

    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.crt")
    }

    pub fn certificate_file(&self) -> PathBuf {
        self.folder.path().join("server.crt")
    }

    pub fn key_file(&self) -> PathBuf {
        self.folder.path().join("server.key")
    }

    /// A client that trusts this CA alone and uses no proxy.
    pub fn client(&self) -> reqwest::blocking::Client {
        reqwest::blocking::Client::builder()
            .tls_certs_only([self.root()])
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(crate::PATIENCE)
            .build()
            .expect("build an HTTP client")
    }

    pub(crate) fn root(&self) -> reqwest::Certificate {
        reqwest::Certificate::from_pem(self.ca_pem.as_bytes()).expect("parse our own CA")
    }

    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        self.tls.clone()
    }

    fn try_generate() -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        let name = format!("kubecred test CA {}", crate::random_text(8));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

        let mut params = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
        params.distinguished_name.push(DnType::CommonName, "localhost");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &ca)?;

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        let pki = Self {
            ca_pem: ca.pem(),
            ca_fingerprint: hex::encode(Sha256::digest(ca.der())),
            tls: Arc::new(tls),
            folder: Arc::new(TempDir::new()?),
        };
        std::fs::write(pki.ca_file(), &pki.ca_pem)?;
        std::fs::write(pki.certificate_file(), leaf.pem())?;
        std::fs::write(pki.key_file(), key.serialize_pem())?;
        Ok(pki)
    }
}
