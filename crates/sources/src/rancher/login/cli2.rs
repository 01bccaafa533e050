//! Taking over what Rancher's own CLI has saved. Its file is only read.

use std::collections::BTreeMap;

use kubecred_protocol::{Call, Login, Memory, Problem, Secret, variables};
use serde::Deserialize;
use serde_json::Value;

use super::{LoginPlan, authority};
use crate::http::Trust;
use crate::rancher::{Bearer, Server};
use crate::{Person, input};

#[derive(Deserialize)]
struct Saved {
    #[serde(rename = "Servers")]
    servers: Option<BTreeMap<String, Option<SavedServer>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedServer {
    url: Option<String>,
    token_key: Option<Secret>,
    cacert: Option<String>,
    kube_credentials: Option<BTreeMap<String, Value>>,
}

/// Offers the best saved token for this server. `None` means that the login goes on as usual.
pub async fn offer(
    plan: &LoginPlan<'_>,
    memory: &Memory,
    person: &dyn Person,
) -> Result<Option<Login>, Problem> {
    let path = file(&plan.wanted.call).filter(|_| person.is_present());
    let text = path.as_deref().and_then(|path| input::read_file(path, "").ok());
    let Some((path, text)) = path.zip(text) else { return Ok(None) };
    let Some((key, ca)) = best_token(text.expose(), &plan.wanted.server) else { return Ok(None) };
    person.tell(&format!(
        "{} holds token {} for {}.",
        path.display(),
        key.id(),
        plan.wanted.server
    ));
    if !person.confirm("Use it? The file stays as it is.", true)? {
        return Ok(None);
    }
    let (api, _) = authority::connect(plan, ca, memory, person).await?;
    let login = plan.with_key(&api, &key, None).await;
    Ok(login.inspect_err(|problem| person.tell(&format!("It cannot be used: {problem}"))).ok())
}

fn file(call: &Call) -> Option<std::path::PathBuf> {
    let named = call.variable(variables::RANCHER_CONFIG_DIR).map(|folder| call.path(folder));
    Some(named.or_else(|| Some(call.home()?.join(".rancher")))?.join("cli2.json"))
}

/// An API key from `rancher login`, or else an unscoped token from `rancher token`.
fn best_token(text: &str, server: &Server) -> Option<(Bearer, Option<Trust>)> {
    let servers = serde_json::from_str::<Saved>(text).ok()?.servers?;
    let servers = servers.iter().filter_map(|(name, saved)| Some((name, saved.as_ref()?)));
    let ours: Vec<_> = servers
        .filter(|(name, saved)| {
            let address = saved.url.as_ref().filter(|url| !url.is_empty()).unwrap_or(name);
            address.parse().as_ref() == Ok(server)
        })
        .map(|(_, saved)| saved)
        .collect();
    let keys = ours.iter().filter_map(|saved| saved.token_key.as_ref().map(Secret::expose));
    let mut cached: Vec<_> =
        ours.iter().flat_map(|it| it.kube_credentials.iter().flatten()).collect();
    // Entries are named <user>_<cluster>, so an unscoped one ends in the underscore.
    cached.retain(|(name, _)| name.ends_with('_'));
    cached.sort_by_key(|(_, entry)| entry["status"]["expirationTimestamp"].as_str());
    let cached = cached.iter().rev().filter_map(|(_, entry)| entry["status"]["token"].as_str());
    let key = keys.chain(cached).find_map(|text| Bearer::parse(text).ok())?;
    Some((key, ours.iter().find_map(|saved| Trust::from_pem(saved.cacert.as_ref()?, "").ok())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_servers_unscoped_tokens_are_offered() {
        let text = r#"{"Servers":{"none":null,
            "a":{"url":"https://a.test/v3","tokenKey":"token-a:s","kubeCredentials":null},
            "B.test":{"url":"","tokenKey":"","kubeCredentials":{"gone_":null,
              "x_c-1":{"status":{"token":"scoped:s","expirationTimestamp":"2033-01-01T00:00:00Z"}},
              "y_":{"status":{"token":"later:s","expirationTimestamp":"2032-01-01T00:00:00Z"}},
              "z_":{"status":{"token":"sooner:s","expirationTimestamp":"2031-01-01T00:00:00Z"}}}}}}"#;
        let best =
            |host: &str| best_token(text, &host.parse().unwrap()).map(|it| it.0.id().to_owned());
        assert_eq!(best("a.test").as_deref(), Some("token-a"));
        assert_eq!(best("b.test").as_deref(), Some("later"));
        assert_eq!(best("c.test"), None);
    }
}
