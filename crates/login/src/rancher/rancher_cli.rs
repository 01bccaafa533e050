//! Finding the tokens that Rancher's CLI has saved in `cli2.json`. The file is never changed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kubecred_api::http::Trust;
use kubecred_api::rancher::{Bearer, Server};
use kubecred_protocol::{Error, Invocation, Result, Secret};
use kubecred_sources::input;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::LoginContext;

const CONFIG_DIR_VARIABLE: &str = "RANCHER_CONFIG_DIR";

#[derive(Deserialize)]
struct CliConfig {
    #[serde(rename = "Servers")]
    servers: Option<BTreeMap<String, Option<CliServer>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CliServer {
    url: Option<String>,
    token_key: Option<Secret>,
    access_key: Option<String>,
    secret_key: Option<Secret>,
    /// `CLUSTER:PROJECT`.
    project: Option<String>,
    cacert: Option<String>,
    /// By `USER_CLUSTER`, where the cluster is empty for an unscoped token.
    kube_credentials: Option<BTreeMap<String, Value>>,
    /// The kubeconfigs that `rancher kubectl` has cached.
    kube_configs: Option<BTreeMap<String, Value>>,
}

/// A token in `cli2.json`.
pub struct CliToken {
    pub file: PathBuf,
    /// `None` if the file's address is not valid.
    pub server: Option<Server>,
    pub bearer: Bearer,
    /// A cluster that the token is used for.
    pub cluster: Option<String>,
}

/// Every token that the file holds. A missing or empty file holds none.
pub fn rancher_cli_tokens(invocation: &Invocation) -> Result<Vec<CliToken>> {
    let Some(file) = config_path(invocation).filter(|path| path.exists()) else {
        return Ok(Vec::new());
    };
    let text = input::read_file(&file, "the Rancher CLI's file")?;
    if text.expose().trim().is_empty() {
        return Ok(Vec::new());
    }
    // The parser's own message may quote a token.
    let config: CliConfig = serde_json::from_str(text.expose()).map_err(|error| {
        let message = format!("{} cannot be read at line {}", file.display(), error.line());
        Error::permanent(message).hint("correct the file, or delete it")
    })?;
    let mut tokens = Vec::new();
    for (name, saved) in config.servers.iter().flatten() {
        let Some(saved) = saved else { continue };
        tokens.extend(saved.tokens().into_iter().map(|(bearer, cluster)| CliToken {
            file: file.clone(),
            server: saved.server(name),
            bearer,
            cluster: cluster.filter(|id| !id.is_empty()).map(str::to_owned),
        }));
    }
    Ok(tokens)
}

impl CliServer {
    /// `rancher token` saves no URL, and names the entry after its `--server`.
    fn server(&self, name: &str) -> Option<Server> {
        self.url.as_deref().filter(|url| !url.is_empty()).unwrap_or(name).parse().ok()
    }

    /// Each token, with the cluster that it is used for.
    fn tokens(&self) -> Vec<(Bearer, Option<&str>)> {
        let mut tokens = Vec::new();
        let mut add = |text: Option<&str>, cluster| {
            let bearer = text.and_then(|text| Bearer::parse(text).ok());
            tokens.extend(bearer.map(|bearer| (bearer, cluster)));
        };
        let cluster = self.project.as_ref().and_then(|project| project.split(':').next());
        add(self.token_key.as_ref().map(Secret::expose), cluster);
        if let (Some(id), Some(secret)) = (&self.access_key, &self.secret_key) {
            add(Some(Secret::from(format!("{id}:{}", secret.expose())).expose()), cluster);
        }
        for (name, entry) in self.kube_credentials.iter().flatten() {
            add(entry["status"]["token"].as_str(), name.rsplit_once('_').map(|(_, id)| id));
        }
        for kubeconfig in self.kube_configs.iter().flat_map(BTreeMap::values) {
            for user in kubeconfig["users"].as_object().into_iter().flat_map(Map::values) {
                add(user["token"].as_str(), cluster);
            }
        }
        tokens
    }
}

/// Asks whether to use the best saved token for this server. Returns it with the saved CA, if any.
pub fn offer_token(
    server: &Server,
    context: &LoginContext<'_>,
) -> Result<Option<(Bearer, Option<Trust>)>> {
    let prompter = context.prompter;
    let Some(path) = config_path(context.invocation).filter(|_| prompter.can_prompt()) else {
        return Ok(None);
    };
    let text = input::read_file(&path, "").ok();
    let Some((key, trust)) = text.and_then(|text| best_token(text.expose(), server)) else {
        return Ok(None);
    };
    prompter.show(&format!("{} holds token {} for {server}.", path.display(), key.id()));
    Ok(prompter.confirm("Use it? The file stays as it is.", true)?.then_some((key, trust)))
}

fn config_path(invocation: &Invocation) -> Option<PathBuf> {
    let folder = invocation.variable(CONFIG_DIR_VARIABLE).map(|folder| invocation.path(folder));
    Some(folder.or_else(|| Some(invocation.home()?.join(".rancher")))?.join("cli2.json"))
}

/// An API key from `rancher login`, or else the unscoped `rancher token` entry that expires last.
fn best_token(text: &str, server: &Server) -> Option<(Bearer, Option<Trust>)> {
    let servers = serde_json::from_str::<CliConfig>(text).ok()?.servers?;
    let servers = servers.iter().filter_map(|(name, saved)| Some((name, saved.as_ref()?)));
    let matching: Vec<_> = servers
        .filter(|(name, saved)| saved.server(name).as_ref() == Some(server))
        .map(|(_, saved)| saved)
        .collect();
    let keys = matching.iter().filter_map(|saved| saved.token_key.as_ref().map(Secret::expose));
    let mut cached: Vec<_> =
        matching.iter().flat_map(|it| it.kube_credentials.iter().flatten()).collect();
    // Entries are named <user>_<cluster>, so an unscoped one ends in the underscore.
    cached.retain(|(name, _)| name.ends_with('_'));
    cached.sort_by_key(|(_, entry)| entry["status"]["expirationTimestamp"].as_str());
    let cached = cached.iter().rev().filter_map(|(_, entry)| entry["status"]["token"].as_str());
    let key = keys.chain(cached).find_map(|text| Bearer::parse(text).ok())?;
    Some((key, matching.iter().find_map(|saved| Trust::from_pem(saved.cacert.as_ref()?, "").ok())))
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
