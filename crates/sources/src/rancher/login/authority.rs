//! Deciding which CA a new login trusts. An unknown one is never trusted silently.

use aws_lc_rs::digest::{SHA256, digest};
use kubecred_protocol::{Kind, Memory, Problem};

use super::LoginPlan;
use super::providers::Providers;
use crate::Person;
use crate::http::{Network, Route, Trust};
use crate::rancher::api::Api;

/// Finds trust settings under which the server answers. `suggested` is a CA that the person has
/// trusted for this server in another program.
pub async fn connect(
    plan: &LoginPlan<'_>,
    suggested: Option<Trust>,
    memory: &Memory,
    person: &dyn Person,
) -> Result<(Api, Providers), Problem> {
    if let Some(trust) = &plan.wanted.trust {
        return attempt(plan, trust.clone()).await.map_err(|problem| match problem.kind {
            Kind::UnknownAuthority => problem.hint("the CA file given is not this server's CA"),
            _ => problem,
        });
    }
    if let Some(expected) = &plan.ca_fingerprint {
        return attempt(plan, pinned(&published(plan).await?, expected)?).await;
    }
    let remembered = memory.trust.clone().map(Trust::from).into_iter().chain(suggested);
    for trust in remembered.filter(|trust| matches!(trust, Trust::Authorities(_))) {
        match attempt(plan, trust).await {
            Err(problem) if problem.kind == Kind::UnknownAuthority => {}
            result => return result,
        }
    }
    let unknown = match attempt(plan, Trust::System).await {
        Err(problem) if problem.kind == Kind::UnknownAuthority => problem
            .hint("add --cacerts FILE, or --ca-fingerprint with the SHA-256 of the server's CA"),
        result => return result,
    };
    if !person.is_present() {
        return Err(unknown);
    }
    let offered = published(plan).await.and_then(|pem| Trust::from_pem(&pem, "/cacerts"));
    let Ok(offered) = offered else { return Err(unknown) };
    let Ok(connected) = attempt(plan, offered.clone()).await else { return Err(unknown) };
    person
        .tell(&format!("{} uses a private CA, with this SHA-256 fingerprint:", plan.wanted.server));
    for certificate in offered.certificates() {
        let bytes = digest(&SHA256, &certificate);
        let pairs: Vec<_> = bytes.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        person.tell(&format!("  {}", pairs.join(":")));
    }
    person.tell("Compare it with the one that your administrator gave you.");
    if person.confirm("Trust this CA for this server?", false)? {
        Ok(connected)
    } else {
        Err(unknown)
    }
}

async fn attempt(plan: &LoginPlan<'_>, trust: Trust) -> Result<(Api, Providers), Problem> {
    let api = api(plan, trust)?;
    let providers = api.providers().await?;
    Ok((api, providers))
}

fn api(plan: &LoginPlan<'_>, trust: Trust) -> Result<Api, Problem> {
    Api::new(&plan.wanted.server, Route::new(trust, Network::of(&plan.wanted.call)))
}

/// What the server says its CA is. The request carries no credential.
async fn published(plan: &LoginPlan<'_>) -> Result<String, Problem> {
    let response = api(plan, Trust::Unverified)?.get("/cacerts", &[]).await?;
    if response.status.is_success() {
        Ok(response.text().into_owned())
    } else {
        Err(response.unexpected())
    }
}

/// Only what the fingerprint covers is trusted: anyone in the way could add to the rest.
fn pinned(published: &str, fingerprint: &str) -> Result<Trust, Problem> {
    let text = fingerprint.trim().to_lowercase();
    let text = text.rsplit('=').next().unwrap_or_default().trim_start_matches("sha256:");
    let expected = hex::decode(text.replace([':', ' '], "")).ok().filter(|bytes| bytes.len() == 32);
    let expected = expected.ok_or_else(|| {
        Problem::lasting("--ca-fingerprint is not a SHA-256 fingerprint")
            .hint("`openssl x509 -noout -fingerprint -sha256 -in CA.pem` prints it")
    })?;
    let matches = |bytes: &[u8]| digest(&SHA256, bytes).as_ref() == expected;
    let all = Trust::from_pem(published, "the server's /cacerts")?;
    // Rancher's own CA checksum is over the text, with one final newline.
    if matches(format!("{}\n", published.trim_end()).as_bytes()) {
        return Ok(all);
    }
    let blocks = all.canonical().split_inclusive("-----END CERTIFICATE-----\n");
    let mut singles = blocks.map(|pem| Trust::Authorities(pem.to_owned()));
    singles.find(|single| single.certificates().iter().any(|der| matches(der))).ok_or_else(|| {
        Problem::lasting("the server's CA does not have the fingerprint given")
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
            assert_eq!(pinned(&bundle, &form), Ok(Trust::Authorities(block("YWJj"))));
        }
        assert!(pinned(&block("eHl6"), of_abc).is_err());
    }
}
