//! Errors for failed connections, each with its cause and the next step.

use std::io;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use kubecred_protocol::{Component, Error, ErrorKind};
use rustls::{AlertDescription, CertificateError};

/// `EMFILE` and `ENFILE`, or Winsock's `WSAEMFILE`. `io::ErrorKind` has no stable name for them.
const TOO_MANY_OPEN_FILES: &[i32] = if cfg!(windows) { &[10024] } else { &[24, 23] };
const CLIENT_CERTIFICATE_HINT: &str =
    "the server wants a client certificate that it trusts; check the user's, and its dates";

/// hyper-util does not export this type by name.
type TunnelError = <Tunnel<HttpConnector> as tower_service::Service<http::Uri>>::Error;

pub fn tls_setup(error: &dyn std::error::Error) -> Error {
    Error::permanent(format!("cannot set up TLS: {error}"))
}

pub fn connection(error: &reqwest::Error, host: &str, proxy: Option<&str>) -> Error {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| cause(*error))
            .collect();
    if let Some(tls) = causes.iter().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        return tls_error(tls, host).component(Component::Tls);
    }
    if error.is_timeout() {
        return timeout(host, proxy);
    }
    let system_error = causes.iter().rev().find_map(|cause| cause.downcast_ref::<io::Error>());
    let is_macos = cfg!(target_os = "macos");
    if let Some((cause, hint)) = system_error.and_then(|error| local_fault(error, is_macos)) {
        return Error::transient(format!("cannot connect to {host}: {cause}")).hint(hint);
    }
    // The outermost error quotes the URL, whose query may hold a secret.
    let innermost = causes[1..].last().map_or("the request failed".into(), ToString::to_string);
    let tunnel_error = causes.iter().find_map(|cause| cause.downcast_ref::<TunnelError>());
    let failed = |cause| unreachable(host, proxy, cause);
    match (system_error.map(io::Error::kind), tunnel_error) {
        (Some(io::ErrorKind::ConnectionRefused), _) => failed("connection refused"),
        // In TLS 1.3 a server refuses the client's certificate after the handshake. HTTP/2 keeps
        // only the kind and the text of that error.
        (Some(io::ErrorKind::InvalidData), _) if !error.is_connect() && !error.is_decode() => {
            let error = Error::transient(format!("TLS with {host} failed: {innermost}"));
            error.hint(CLIENT_CERTIFICATE_HINT).component(Component::Tls)
        }
        (_, Some(TunnelError::ProxyAuthRequired)) => failed(
            "the proxy wants a valid user and password (407)",
        )
        .hint("put them in the proxy's URL, as in http://USER:PASSWORD@proxy.example.com:3128"),
        (_, Some(TunnelError::TunnelUnsuccessful)) => {
            failed("the proxy refused the connection, or cannot reach the server")
        }
        _ => failed(&innermost),
    }
}

pub fn timeout(host: &str, proxy: Option<&str>) -> Error {
    unreachable(host, proxy, "it did not answer in time")
}

fn unreachable(host: &str, proxy: Option<&str>, cause: &str) -> Error {
    match proxy {
        Some(proxy) => Error::transient(format!("cannot reach {host} (proxy {proxy}): {cause}"))
            .hint(
                "check the address, the cluster's `proxy-url`, HTTPS_PROXY, ALL_PROXY and NO_PROXY",
            )
            .component(Component::Proxy),
        None => Error::transient(format!("cannot reach {host}: {cause}"))
            .hint("check the address and port, and your network or VPN")
            .component(Component::Network),
    }
}

/// The cause and the next step, if the fault is this machine's and not the network's.
fn local_fault(error: &io::Error, is_macos: bool) -> Option<(&'static str, &'static str)> {
    if error.raw_os_error().is_some_and(|code| TOO_MANY_OPEN_FILES.contains(&code)) {
        let hint = "raise the limit with `ulimit -n`, then run `kubecred daemon stop`";
        return Some(("too many open files", hint));
    }
    match error.kind() {
        io::ErrorKind::HostUnreachable if is_macos => Some((
            "no route to host; on macOS this usually means that the Local Network permission is missing",
            "allow kubecred, or the program that started its daemon, in System Settings > Privacy & \
             Security > Local Network, then run `kubecred daemon restart`; if it is allowed, check \
             your network or VPN",
        )),
        io::ErrorKind::OutOfMemory => {
            Some(("this machine is out of memory", "close some programs"))
        }
        io::ErrorKind::PermissionDenied => Some((
            "this machine forbids the connection",
            "allow kubecred in the firewall, or in the sandbox that started its daemon",
        )),
        io::ErrorKind::AddrNotAvailable => Some((
            "this machine has no free port, or no address of the server's kind",
            "check for a program with very many connections, and whether IPv6 is turned off",
        )),
        _ => None,
    }
}

/// Whether webpki found no trusted issuer for a certificate whose dates it has accepted.
pub fn is_issuer_unknown(error: &CertificateError) -> bool {
    matches!(error, CertificateError::UnknownIssuer | CertificateError::BadSignature)
}

/// Whether webpki refused a server certificate, whose dates it has accepted, for being marked as a
/// CA. Those from `openssl req -x509` are.
pub fn is_marked_as_ca(error: &CertificateError) -> bool {
    matches!(webpki_error(error), Some(webpki::Error::CaUsedAsEndEntity))
}

pub fn is_signature_unsupported(error: &CertificateError) -> bool {
    matches!(
        error,
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. }
    )
}

fn webpki_error(error: &CertificateError) -> Option<&webpki::Error> {
    let CertificateError::Other(other) = error else { return None };
    other.0.downcast_ref()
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
    use AlertDescription as Alert;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};
    let hint = match error {
        InvalidCertificate(fault) if is_issuer_unknown(fault) => {
            let message =
                format!("the certificate of {host} is signed by an unknown authority (CA)");
            return Error::new(ErrorKind::UnknownCa, message)
                .hint("name the server's CA certificate");
        }
        InvalidCertificate(fault) => certificate_hint(fault),
        // A TLS 1.2 server sends the same alert for both causes.
        AlertReceived(Alert::HandshakeFailure) => {
            "the server shares no cipher with kubecred, or wants a client certificate; it must \
             allow TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or ChaCha20"
        }
        AlertReceived(Alert::InsufficientSecurity | Alert::ProtocolVersion)
        | PeerIncompatible(_) => {
            "the server shares no TLS version or cipher with kubecred; it must allow TLS 1.3, or \
             TLS 1.2 with ECDHE and AES-GCM or ChaCha20"
        }
        AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnsupportedCertificate
            | Alert::UnknownCA,
        ) => CLIENT_CERTIFICATE_HINT,
        AlertReceived(Alert::UnrecognisedName) => "the server does not serve this host name",
        InvalidMessage(_) => "check that this port speaks HTTPS",
        _ => "the server's log should say why",
    };
    Error::transient(format!("TLS with {host} failed: {error}")).hint(hint)
}

fn certificate_hint(fault: &CertificateError) -> &'static str {
    use CertificateError::{
        Expired, ExpiredContext, InvalidPurpose, InvalidPurposeContext, NotValidForName,
        NotValidForNameContext, NotValidYet, NotValidYetContext,
    };
    match fault {
        NotValidForName | NotValidForNameContext { .. } => {
            "use a host name that the certificate lists"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "check this machine's clock, then the server's certificate"
        }
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "the server needs a certificate that allows server authentication"
        }
        _ if is_signature_unsupported(fault) => {
            "the server needs a certificate with a current signature, such as RSA with SHA-256"
        }
        _ if matches!(webpki_error(fault), Some(webpki::Error::UnsupportedCertVersion)) => {
            "the server needs an X.509 v3 certificate that lists its names"
        }
        _ => "ask the server's administrator for a new certificate",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_route_to_host_names_the_local_network_permission_only_on_macos() {
        let error = io::Error::from(io::ErrorKind::HostUnreachable);
        let (_, hint) = local_fault(&error, true).unwrap();
        assert!(hint.contains("Privacy & Security > Local Network"), "{hint}");
        assert_eq!(local_fault(&error, false), None);
    }
}
