//! Which proxy a request goes through, by the rules of Go, and so of kubectl.

use std::net::IpAddr;

use ipnet::IpNet;
use kubecred_protocol::{Component, Error, Result, Secret};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// A proxy and its exceptions. The default connects directly. Logins store a route, so its
/// serialised names never change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The proxy's URL, which may hold a password.
    pub proxy: Option<Secret>,
    pub no_proxy: Option<String>,
    /// Go never uses `HTTPS_PROXY` for a loopback address, but it does use a `proxy-url`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_loopback: bool,
}

impl Route {
    /// The route of a cluster's `proxy-url`, which has no exceptions.
    pub fn through(proxy: Secret) -> Self {
        Self { proxy: Some(proxy), ..Self::default() }
    }

    /// `None` if a request to `url` connects directly.
    pub(super) fn proxy_for(&self, url: &Url) -> Result<Option<Proxy>> {
        let mut exceptions = self.no_proxy.iter().flat_map(|list| list.split(','));
        let is_direct = self.skips_loopback && is_loopback(url)
            || exceptions.any(|entry| matches_no_proxy(entry.trim(), url));
        if is_direct {
            return Ok(None);
        }
        self.proxy.as_ref().map(Proxy::parse).transpose()
    }
}

pub(super) struct Proxy {
    /// The address without its user and password, for messages.
    pub name: String,
    pub setting: reqwest::Proxy,
}

impl Proxy {
    fn parse(address: &Secret) -> Result<Self> {
        let invalid = || {
            Error::permanent("the proxy's address is not an http, https or socks5 URL")
                .hint("set HTTPS_PROXY or `proxy-url` to one like http://proxy.example.com:3128")
                .component(Component::Proxy)
        };
        let address = address.expose().trim();
        let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
        let scheme = scheme.to_lowercase();
        let reqwest_scheme = match scheme.as_str() {
            // Go lets a SOCKS5 proxy resolve the host's name. reqwest calls that `socks5h`.
            "socks5" => "socks5h",
            known @ ("http" | "https" | "socks5h" | "socks4" | "socks4a") => known,
            _ => return Err(invalid()),
        };
        let url = Url::parse(&format!("{reqwest_scheme}://{rest}")).map_err(|_| invalid())?;
        let name = format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default());
        Ok(Self { name, setting: reqwest::Proxy::all(url).map_err(|_| invalid())? })
    }
}

fn ip_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost")
        || ip_address(url).is_some_and(|address| address.is_loopback())
}

/// An entry is `*`, a CIDR range, or an address or domain with an optional port. A domain covers
/// its subdomains, and after `.` or `*.` only those.
fn matches_no_proxy(entry: &str, url: &Url) -> bool {
    let is_address = |address: IpAddr| Some(address.to_canonical()) == ip_address(url);
    if let Ok(range) = entry.parse::<IpNet>() {
        return ip_address(url).is_some_and(|address| range.contains(&address));
    }
    if entry == "*" || entry.parse().is_ok_and(is_address) {
        return true;
    }
    let host = match entry.rsplit_once(':') {
        None => entry,
        Some((host, port)) if port.parse().ok() == url.port_or_known_default() => host,
        Some(_) => return false,
    };
    if let Ok(address) = host.trim_matches(['[', ']']).parse() {
        return is_address(address);
    }
    let parent = host.strip_prefix("*.").or(host.strip_prefix('.'));
    let Ok(Host::Domain(domain)) = Host::parse(parent.unwrap_or(host)) else { return false };
    let prefix = url.domain().and_then(|name| name.strip_suffix(&domain));
    prefix.is_some_and(|prefix| prefix.ends_with('.') || prefix.is_empty() && parent.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_name(route: &Route, host: &str) -> Result<Option<String>> {
        let proxy = route.proxy_for(&format!("https://{host}").parse().unwrap())?;
        Ok(proxy.map(|it| it.name))
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (no_proxy, direct, proxied) in [
            ("", "localhost:1 127.0.0.9 [::1]", "a.test a.localhost"),
            ("b.test, *", "a.test 10.0.0.1", ""),
            (",A.test ,", "a.test x.a.test:1", "xa.test test"),
            (".a.test,*.b.test", "x.a.test x.b.test", "a.test b.test"),
            ("a.test:443,b.test:8443", "a.test x.b.test:8443", "a.test:8443 b.test"),
            ("10.0.0.1/8,fd00::/8", "10.9.9.9:1 [fd00::5]", "11.0.0.1 10.test"),
            ("10.0.0.1:1,[fd00::1]:1", "10.0.0.1:1 [fd00::1]:1", "10.0.0.1 [fd00::1]"),
            ("fd00::1,10.0.0.1", "[fd00::1]:2 10.0.0.1:2", "[fd00::2] 110.0.0.1"),
            ("bücher.test", "xn--bcher-kva.test", "bucher.test"),
            ("https://a.test,:443,.", "", "a.test"),
        ] {
            let (proxy, list) = (Some("proxy:3128".into()), Some(no_proxy.into()));
            let route = Route { proxy, no_proxy: list, skips_loopback: true };
            let is_direct = |host| proxy_name(&route, host).unwrap().is_none();
            assert!(direct.split_whitespace().all(is_direct), "{no_proxy}");
            assert!(!proxied.split_whitespace().any(is_direct), "{no_proxy}");
        }
    }

    #[test]
    fn a_proxy_is_named_without_its_password_and_an_unknown_kind_is_refused() {
        let name = |address: &str| proxy_name(&Route::through(address.into()), "localhost");
        assert_eq!(name("ann:secret@proxy:3128"), Ok(Some("http://proxy:3128".into())));
        assert_eq!(name("SOCKS5://ann:a@b@proxy"), Ok(Some("socks5://proxy".into())));
        assert!(name("ftp://proxy").is_err() && name("http://").is_err());
    }
}
