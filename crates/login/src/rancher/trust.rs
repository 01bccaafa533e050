//! Deciding which CA a new login trusts. An unknown CA is never trusted without the user's consent.

use kubecred_api::http::{ConnectionConfig, NetworkConfig, Trust};
use kubecred_api::rancher::{Provider, RancherClient, Server};
use kubecred_protocol::{Component, Error, ErrorKind, Invocation, Result};
use kubecred_sources::network_config;
use kubecred_sources::rancher::login::{LoginOptions, ProxyUrlCache, caller_settings};

use super::api::certificates::ca_certificates;
use super::pinned_ca::pinned_cas;
use crate::{Fingerprint, LoginContext};

/// A client whose trust settings work, and the provider list, whose request tested those settings.
type Connected = (RancherClient, Vec<Provider>);

pub struct Connector<'a> {
    pub options: &'a LoginOptions,
    /// The trust settings that flags or variables name. No others are then tried.
    pub required_trust: Option<&'a Trust>,
    pub context: &'a LoginContext<'a>,
}

impl Connector<'_> {
    /// Unless the user names a CA, this tries the last login's CA, the Rancher CLI's, the system's,
    /// and the kubeconfig's. As a last resort it offers the CA that the server publishes.
    pub async fn connect(&self, rancher_cli_trust: Option<Trust>) -> Result<Connected> {
        if let Some(trust) = self.required_trust {
            return self.connect_with(trust.clone()).await.map_err(|error| match error.kind {
                ErrorKind::UnknownCa => error.hint("the CA file given is not this server's CA"),
                _ => error,
            });
        }
        if let Some(fingerprint) = &self.options.ca_fingerprint {
            let pinned = pin_by_fingerprint(&self.published_ca().await?, fingerprint);
            return self.connect_with(pinned.map_err(|it| it.component(Component::Tls))?).await;
        }
        let last_used = self.context.defaults.trust.clone().map(Trust::from);
        let known = last_used.into_iter().chain(rancher_cli_trust);
        let known = known.filter(|trust| matches!(trust, Trust::CaCertificates(_)));
        if let Some(connected) = self.connect_with_any(known).await? {
            return Ok(connected);
        }
        let unknown_ca = match self.connect_with(Trust::System).await {
            Err(error) if error.kind == ErrorKind::UnknownCa => error,
            result => return result,
        };
        let pinned = pinned_cas(&self.options.server, self.context.invocation);
        if let Some(connected) = self.connect_with_any(pinned).await? {
            return Ok(connected);
        }
        let hint = "add --cacerts FILE, or --ca-fingerprint with the SHA-256 of the server's CA";
        self.offer_published_ca().await?.ok_or_else(|| unknown_ca.hint(hint))
    }

    /// `None` if none of these CAs has signed the server's certificate.
    async fn connect_with_any(
        &self,
        cas: impl IntoIterator<Item = Trust>,
    ) -> Result<Option<Connected>> {
        for trust in cas {
            match self.connect_with(trust).await {
                Err(error) if error.kind == ErrorKind::UnknownCa => {}
                result => return result.map(Some),
            }
        }
        Ok(None)
    }

    /// `None` if nobody can be asked, the published CA does not work, or the user declines it.
    async fn offer_published_ca(&self) -> Result<Option<Connected>> {
        let (server, prompter) = (&self.options.server, self.context.prompter);
        if !prompter.can_prompt() {
            return Ok(None);
        }
        let trust = self.published_ca().await.and_then(|pem| Trust::from_pem(&pem, "/cacerts"));
        let Ok(trust) = trust else { return Ok(None) };
        let Ok(connected) = self.connect_with(trust.clone()).await else { return Ok(None) };
        prompter.show(&format!("{server} uses a private CA, with this SHA-256 fingerprint:"));
        for certificate in trust.certificates() {
            prompter.show(&format!("  {}", Fingerprint::of_bytes(&certificate)));
        }
        prompter.show("Compare it with the one that your administrator gave you.");
        Ok(prompter.confirm("Trust this CA for this server?", false)?.then_some(connected))
    }

    async fn connect_with(&self, trust: Trust) -> Result<Connected> {
        let client = self.client(trust)?;
        let providers = client.providers().await?;
        Ok((client, providers))
    }

    /// The CA that the server claims to use. The request is unverified, and carries no credential.
    async fn published_ca(&self) -> Result<String> {
        ca_certificates(&self.client(Trust::Unverified)?).await
    }

    fn client(&self, trust: Trust) -> Result<RancherClient> {
        let network = login_network(&self.options.server, self.context.invocation);
        let connection = ConnectionConfig::new(trust, network);
        RancherClient::new(self.context.http, &self.options.server, connection)
    }
}

/// The settings to make a new login with.
fn login_network(server: &Server, invocation: &Invocation) -> NetworkConfig {
    caller_settings(server, invocation, &ProxyUrlCache::default())
        .apply_to(network_config(invocation))
}

/// Trusts only the part of `published` that has this fingerprint. That text was fetched without
/// verification, so an attacker could have added certificates to it.
fn pin_by_fingerprint(published: &str, fingerprint: &str) -> Result<Trust> {
    let expected: Fingerprint = fingerprint.parse()?;
    let matches = |bytes: &[u8]| Fingerprint::of_bytes(bytes) == expected;
    let all = Trust::from_pem(published, "the server's /cacerts")?;
    // The "CA checksum" that Rancher displays covers the whole text, with one final newline.
    if matches(format!("{}\n", published.trim_end()).as_bytes())
        || Fingerprint::of_trust(&all) == Some(expected)
    {
        return Ok(all);
    }
    let blocks = all.canonical().split_inclusive("-----END CERTIFICATE-----\n");
    let mut singles = blocks.map(|pem| Trust::CaCertificates(pem.to_owned()));
    singles.find(|single| single.certificates().iter().any(|der| matches(der))).ok_or_else(|| {
        Error::permanent("the server's CA does not have the fingerprint given")
            .hint("check the fingerprint; if it is right, something is impersonating the server")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_pins_one_certificate_of_a_bundle() {
        let block =
            |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
        let bundle = block("YWJj") + &block("eHl6");
        let of_abc = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
        for form in
            [of_abc.to_owned(), format!("sha256 Fingerprint={of_abc}"), format!("sha256:{of_abc}")]
        {
            assert_eq!(
                pin_by_fingerprint(&bundle, &form),
                Ok(Trust::CaCertificates(block("YWJj")))
            );
        }
        assert!(pin_by_fingerprint(&block("eHl6"), of_abc).is_err());
    }
}
