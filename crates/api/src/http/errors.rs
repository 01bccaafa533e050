//! Errors for failed connections, each with its cause and the next step.

use std::io;

use kubecred_protocol::{Component, Error, ErrorKind};
use rustls::CertificateError;

pub fn tls_setup(error: &dyn std::error::Error) -> Error {
    Error::permanent(format!("cannot set up TLS: {error}"))
}

pub fn connection(error: &reqwest::Error, host: &str, proxy: Option<&str>) -> Error {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &dyn std::error::Error), |it| cause(*it)).collect();
    if let Some(tls) = causes.iter().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        return tls_error(tls, host).component(Component::Tls);
    }
    let refused = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    let cause = if error.is_timeout() {
        "it did not answer in time".to_owned()
    } else if causes.iter().any(|cause| cause.downcast_ref().is_some_and(refused)) {
        "connection refused".to_owned()
    } else {
        // The outermost error quotes the URL, whose query may hold a secret.
        causes[1..].last().map_or_else(|| "the request failed".to_owned(), ToString::to_string)
    };
    match proxy {
        Some(proxy) => Error::transient(format!("cannot reach {host} (proxy {proxy}): {cause}"))
            .hint("check the address, HTTPS_PROXY and NO_PROXY")
            .component(Component::Proxy),
        None => Error::transient(format!("cannot reach {host}: {cause}"))
            .hint("check the address and port, and your network or VPN"),
    }
}

/// Whether the only fault is that the server's own certificate is marked as a CA, as
/// `openssl req -x509` marks it. webpki has checked the dates by then.
pub fn is_ca_used_as_server(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(CertificateError::Other(other))
        if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

/// The next error in a chain. `io::Error::source` would skip the error that it wraps.
fn cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a (dyn std::error::Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => error.source(),
    }
}

fn tls_error(error: &rustls::Error, host: &str) -> Error {
    use CertificateError::{
        BadSignature, ExpiredContext, NotValidForNameContext, NotValidYetContext, UnknownIssuer,
    };
    let unknown = || {
        let message = format!("the certificate of {host} is signed by an unknown authority (CA)");
        Error::new(ErrorKind::UnknownCa, message).hint("name the server's CA certificate")
    };
    let failed = |hint| Error::transient(format!("TLS with {host} failed: {error}")).hint(hint);
    match error {
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => unknown(),
        _ if is_ca_used_as_server(error) => unknown(),
        rustls::Error::InvalidCertificate(NotValidForNameContext { .. }) => {
            failed("use a host name that the certificate lists")
        }
        rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
            failed("check this machine's clock, then the server's certificate")
        }
        _ => failed("check that this port speaks HTTPS"),
    }
}
