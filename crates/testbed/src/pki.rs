//! A private certificate authority and a server certificate for loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// A CA, and a certificate from it for `127.0.0.1` and `localhost`. Clones share the files.
#[derive(Clone)]
pub struct Pki {
    ca_pem: String,
    ca_fingerprint: String,
    /// A name in the certificate that no resolver knows.
    host: Option<String>,
    tls: Arc<ServerConfig>,
    folder: Arc<TempDir>,
}

impl Pki {
    /// A new CA, unrelated to any other.
    pub fn generate() -> Self {
        Self::try_generate(None, IsCa::NoCa).expect("generate test certificates")
    }

    /// A new CA whose server certificate is also for `host`, such as `rancher.test`.
    pub fn generate_for(host: &str) -> Self {
        Self::try_generate(Some(host), IsCa::NoCa).expect("generate test certificates")
    }

    /// A new CA whose server certificate is marked as a CA too.
    pub fn generate_marked_as_ca() -> Self {
        let is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        Self::try_generate(None, is_ca).expect("generate test certificates")
    }

    /// A server certificate that signs itself, and is all that the CA file holds. `is_ca` marks it
    /// as a CA, as `openssl req -x509` does.
    pub fn self_signed(is_ca: bool) -> Self {
        let mut params = server_params(None).expect("valid names");
        if is_ca {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        let key = KeyPair::generate().expect("generate a key");
        let pem = params.self_signed(&key).expect("sign a certificate").pem();
        Self::from_pem(&pem, &pem, &key.serialize_pem())
    }

    /// The caller's own certificates. `chain` begins with the server's; `ca` need not have signed it.
    pub fn from_pem(ca: &str, chain: &str, key: &str) -> Self {
        Self::try_from_pem(ca, chain, key).expect("load the certificates and their key")
    }

    /// The same server certificate, with a CA file that holds it instead of its issuer.
    pub fn trusting_only_the_server(&self) -> Self {
        let read = |path| std::fs::read_to_string(path).expect("read our own file");
        let certificate = read(self.certificate_file());
        let pki = Self::from_pem(&certificate, &certificate, &read(self.key_file()));
        Self { host: self.host.clone(), ..pki }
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
        let mut builder = reqwest::blocking::Client::builder();
        if let Some(host) = &self.host {
            builder = builder.resolve(host, SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        }
        builder
            .tls_certs_only([self.root()])
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(crate::PATIENCE)
            .build()
            .expect("build an HTTP client")
    }

    /// Keeps the files below `parent`, for a holder that is never dropped and so cannot remove them.
    #[cfg(unix)]
    pub(crate) fn moved_to(self, parent: &std::path::Path) -> std::io::Result<Self> {
        let folder = TempDir::new_in(parent)?;
        std::fs::rename(self.folder.path(), folder.path())?;
        Ok(Self { folder: Arc::new(folder), ..self })
    }

    pub(crate) fn root(&self) -> reqwest::Certificate {
        reqwest::Certificate::from_pem(self.ca_pem.as_bytes()).expect("parse our own CA")
    }

    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        self.tls.clone()
    }

    fn try_generate(host: Option<&str>, server_is_ca: IsCa) -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        let name = format!("kubecred test CA {}", crate::random_text(8));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

        let mut params = server_params(host)?;
        params.is_ca = server_is_ca;
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &ca)?;
        let pki = Self::try_from_pem(&ca.pem(), &leaf.pem(), &key.serialize_pem())?;
        Ok(Self { host: host.map(str::to_owned), ..pki })
    }

    fn try_from_pem(ca: &str, chain: &str, key: &str) -> anyhow::Result<Self> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?,
                PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            )?;
        let pki = Self {
            ca_pem: ca.to_owned(),
            ca_fingerprint: hex::encode(Sha256::digest(CertificateDer::from_pem_slice(
                ca.as_bytes(),
            )?)),
            host: None,
            tls: Arc::new(tls),
            folder: Arc::new(TempDir::new()?),
        };
        std::fs::write(pki.ca_file(), &pki.ca_pem)?;
        std::fs::write(pki.certificate_file(), chain)?;
        std::fs::write(pki.key_file(), key)?;
        Ok(pki)
    }
}

fn server_params(host: Option<&str>) -> anyhow::Result<CertificateParams> {
    let names = ["127.0.0.1", "localhost"].into_iter().chain(host).map(str::to_owned);
    let mut params = CertificateParams::new(names.collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, "localhost");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params)
}
