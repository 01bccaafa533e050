//! A Rancher server's address.

use std::fmt;
use std::str::FromStr;

use kubecred_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

/// A Rancher server's host and port, normalised. Rancher is always at the root of its host and
/// speaks only HTTPS, so a scheme or path is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Server(String);

impl Server {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The URL of `path`, followed by `segments`, each of which is escaped.
    pub fn url(&self, path: &str, segments: &[&str]) -> Url {
        let mut url =
            Url::parse(&format!("https://{}{path}", self.0)).expect("checked when parsed");
        if !segments.is_empty() {
            url.path_segments_mut().expect("https URLs have paths").extend(segments);
        }
        url
    }

    /// The cluster id in a kubeconfig's `server`, if that address is this Rancher's cluster proxy.
    pub fn proxied_cluster(&self, address: &str) -> Option<String> {
        let (server, path) = address.split_once("/k8s/clusters/")?;
        let id = path.split('/').next().filter(|id| !id.is_empty())?;
        (server.parse::<Self>().ok()? == *self).then(|| id.to_owned())
    }
}

impl FromStr for Server {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let example = "name the Rancher server like rancher.example.com";
        let text = text.trim();
        if text.is_empty() {
            return Err(Error::permanent("the server's name is empty").hint(format!(
                "{example}; `kubecred kubeconfig convert` repairs kubeconfigs from Rancher 2.12 to \
                 2.14.1, which leave it out"
            )));
        }
        // The text is not repeated, because it may be a token passed to the wrong flag.
        let invalid = |cause: &str| Error::permanent(cause).hint(example);
        if text.contains('@') {
            return Err(invalid("a server's address cannot hold a user or password"));
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let is_http = ["https", "http"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
        let url = Url::parse(&format!("https://{rest}"))
            .map_err(|error| invalid(&format!("the server's address is not valid: {error}")))?;
        if !is_http || rest.starts_with('/') {
            return Err(invalid("the server's address is not a host name or https URL"));
        }
        Ok(Self(url.authority().to_owned()))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_the_same_however_it_is_typed() {
        for text in [
            "r.example.com",
            " HTTPS://R.Example.com:443/ ",
            "http://r.example.com/v3",
            "r.example.com/dashboard/home?x=1",
        ] {
            assert_eq!(text.parse::<Server>().unwrap().as_str(), "r.example.com", "{text}");
        }
        assert_eq!("[::1]:8443/v3/".parse::<Server>().unwrap().as_str(), "[::1]:8443");
    }

    #[test]
    fn an_invalid_address_is_refused_without_repeating_a_password() {
        for text in
            ["", "ftp://r", "r:port", "two words", "/v3", "ann:hunter2@r.test", "token-a:hunter2"]
        {
            assert!(!text.parse::<Server>().unwrap_err().report().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn a_name_stays_one_segment() {
        let url = Server("r".into()).url("/v3/tokens", &["a/../b?c"]);
        assert_eq!(url.as_str(), "https://r/v3/tokens/a%2F..%2Fb%3Fc");
    }
}
