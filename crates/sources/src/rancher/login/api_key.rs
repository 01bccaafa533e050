//! Taking an API key as the login.

use kubecred_protocol::{Details, Kind, Login, Moment, Problem, Rolling};

use super::providers::Provider;
use crate::rancher::api::Api;
use crate::rancher::arguments::Wanted;
use crate::rancher::held::Held;
use crate::rancher::lease::SCOPED_KEY_NOTE;
use crate::rancher::tokens::Token;
use crate::rancher::{Bearer, TokenKind, TokenRecord};
use crate::{Person, load_kubeconfig};

/// Each costs a request, and a wrong key should fail quickly.
const CLUSTERS_TRIED: usize = 32;

/// An API key that the server accepts.
pub struct AdoptedKey(Token);

pub(super) fn ask_for_key(
    api: &Api,
    provider: Option<&Provider>,
    person: &dyn Person,
) -> Result<Bearer, Problem> {
    let page = api.server.url("/dashboard/account/create-key", &[]);
    if let Some(provider) = provider {
        person.tell(&format!(
            "Rancher has no terminal login for {}, so an API key is needed.",
            provider.id
        ));
    }
    person.tell("Create an API key with no scope on this page, and paste its bearer token here:");
    person.tell(&format!("  {page}"));
    person.open_browser(page.as_str());
    Bearer::parse(person.ask_secret("API key")?.expose())
}

pub async fn adopt_key(api: &Api, key: &Bearer, wanted: &Wanted) -> Result<AdoptedKey, Problem> {
    let (api, now) = (api.with(key), Moment::now());
    let unread = |cluster| {
        let record = TokenRecord { cluster, ..TokenRecord::unread(key.id(), TokenKind::ApiKey) };
        AdoptedKey(Token { bearer: key.clone(), record, issued_at: now, expires_at: None })
    };
    match api.read_token(key.id()).await {
        Ok(Some((record, response))) => {
            let issued_at = record.created.map_or(now, |time| response.local_time(time));
            let expires_at = record.expires().map(|time| response.local_time(time));
            return Ok(AdoptedKey(Token { bearer: key.clone(), record, issued_at, expires_at }));
        }
        // The server has no API for this kind of token, so ask for something that it does have.
        Ok(None) if api.lease_limit().await.is_ok() => return Ok(unread(None)),
        Err(problem) if problem.kind != Kind::LoginEnded => return Err(problem),
        _ => {}
    }
    // A scoped key is refused like a wrong one, everywhere but on its own cluster's path.
    for cluster in likely_clusters(key, wanted) {
        match api.reach_cluster(&cluster).await {
            Err(problem) if problem.kind == Kind::LoginEnded => {}
            reached => return reached.map(|()| unread(Some(cluster))),
        }
    }
    Err(Problem::lasting(format!(
        "{} refused API key {}: it is wrong, expired or deleted",
        api.server,
        key.id()
    ))
    .hint("create a new key; for a key that is limited to one cluster, add --cluster ID"))
}

fn likely_clusters(key: &Bearer, wanted: &Wanted) -> Vec<String> {
    // Such a token is named kubeconfig-<user id>.<cluster id><five letters>.
    let in_name = key.id().split_once('.').map(|(_, rest)| &rest[..rest.len().saturating_sub(5)]);
    let mut ids: Vec<String> =
        wanted.cluster.as_deref().into_iter().chain(in_name).map(str::to_owned).collect();
    if let Ok(config) = load_kubeconfig(&wanted.call, None) {
        let current = config.resolve(None).ok().map(|resolved| resolved.cluster);
        let clusters = current.into_iter().chain(config.clusters.values());
        ids.extend(clusters.filter_map(|cluster| wanted.server.proxied_cluster(&cluster.server)));
    }
    ids.dedup();
    ids.truncate(CLUSTERS_TRIED);
    ids
}

impl AdoptedKey {
    pub(super) fn into_login(self, api: &Api, rotate: bool) -> Result<Login, Problem> {
        let (mut held, token) = (Held::new(api, &self.0, false), &self.0);
        if rotate && (held.only_cluster.is_some() || token.record.ttl.is_none()) {
            return Err(Problem::lasting(
                "--rotate needs an API key that expires and has no scope",
            )
            .hint("create such a key, or log in without --rotate"));
        }
        held.rotation = token.record.ttl.filter(|_| rotate);
        Ok(Login { rolling: rotate.then(Rolling::default), ..self.login(api, &held) })
    }

    /// A login that does not hold the key.
    pub fn into_job_login(self, api: &Api) -> Login {
        self.login(api, &Held { bearer: None, ..Held::new(api, &self.0, false) })
    }

    fn login(&self, api: &Api, held: &Held) -> Login {
        let details = Details::from([("api_key".into(), self.0.record.id.clone())]);
        let note = held.only_cluster.as_ref().map(|_| SCOPED_KEY_NOTE.to_owned());
        let login = held.login(api, &self.0, details);
        Login { note: login.note.clone().or(note), ..login }
    }
}
