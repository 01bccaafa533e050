//! Turning a failed connection into its cause and the next step.

use std::error::Error;
use std::io;

use kubecred_protocol::{Kind, Problem};
use rustls::CertificateError;

pub fn setup(error: &dyn Error) -> Problem {
    Problem::lasting(format!("cannot set up TLS: {error}"))
}

pub fn connection(error: &reqwest::Error, host: &str, proxy: Option<&str>) -> Problem {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &dyn Error), |it| cause(*it)).collect();
    if let Some(tls) = causes.iter().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        return tls_problem(tls, host);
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
        Some(proxy) => Problem::passing(format!("cannot reach {host} (proxy {proxy}): {cause}"))
            .hint("check the address, HTTPS_PROXY and NO_PROXY"),
        None => Problem::passing(format!("cannot reach {host}: {cause}"))
            .hint("check the address and port, and your network or VPN"),
    }
}

/// `io::Error::source` skips the error that it wraps.
fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => error.source(),
    }
}

fn tls_problem(error: &rustls::Error, host: &str) -> Problem {
    use CertificateError::{
        BadSignature, ExpiredContext, NotValidForNameContext, NotValidYetContext, UnknownIssuer,
    };
    let unknown = || {
        let message = format!("the certificate of {host} is signed by an unknown authority (CA)");
        Problem::new(Kind::UnknownAuthority, message).hint("name the server's CA certificate")
    };
    let failed = |hint| Problem::passing(format!("TLS with {host} failed: {error}")).hint(hint);
    match error {
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => unknown(),
        _ if super::tls::is_authority_as_server(error) => unknown(),
        rustls::Error::InvalidCertificate(NotValidForNameContext { .. }) => {
            failed("use a host name that the certificate lists")
        }
        rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
            failed("check this machine's clock, then the server's certificate")
        }
        _ => failed("check that this port speaks HTTPS"),
    }
}
