//! Making a login from an API key.

use kubecred_api::http::run_blocking;
use kubecred_api::rancher::{Bearer, RancherClient, Server, Token, TokenKind, TokenRecord};
use kubecred_kubeconfig::{FileList, Kubeconfig};
use kubecred_protocol::{Details, Error, ErrorKind, Login, Result, Timestamp};

use crate::input::check_file;
use crate::rancher::lease_limit::LeaseLimit;
use crate::rancher::stored_login::{SCOPED_KEY_NOTE, StoredRancherLogin};

/// Each cluster costs a request, and a wrong key should fail quickly.
const MAX_CLUSTERS_TRIED: usize = 32;

/// Checks that the server accepts a key, and finds its user, expiry and scope where possible.
/// `cluster` and `kubeconfig` suggest clusters that the key may be scoped to.
pub async fn verify_key(
    client: &RancherClient,
    key: &Bearer,
    cluster: Option<&str>,
    kubeconfig: Option<&FileList>,
) -> Result<(Token, StoredRancherLogin)> {
    let client = client.with_bearer(key);
    let now = Timestamp::now();
    let (inspected, limit) = tokio::join!(client.inspect_token(key), client.lease_settings());
    let lease_limit = limit.ok().map(LeaseLimit::read_now);
    let verified = |token| {
        let stored = StoredRancherLogin::new(&client, &token, false);
        (token, StoredRancherLogin { lease_limit, ..stored })
    };
    let without_record = |cluster| {
        let record =
            TokenRecord { cluster, ..TokenRecord::placeholder(key.id(), TokenKind::ApiKey) };
        verified(Token { bearer: key.clone(), record, issued_at: now, expires_at: None })
    };
    match inspected {
        Ok(Some(token)) => return Ok(verified(token)),
        // The server has no API for this kind of token, but it let the key read a setting.
        Ok(None) if lease_limit.is_some() => return Ok(without_record(None)),
        Err(error) if error.kind != ErrorKind::LoginEnded => return Err(error),
        _ => {}
    }
    // Rancher refuses a scoped key just like a wrong key, except on the path of the key's cluster.
    for cluster in likely_clusters(&client.server, key, cluster, kubeconfig) {
        match client.check_cluster_access(&cluster).await {
            Err(error) if error.kind == ErrorKind::LoginEnded => {}
            result => return result.map(|()| without_record(Some(cluster))),
        }
    }
    let server = &client.server;
    let id = key.id();
    Err(Error::permanent(format!("{server} refused API key {id}: it is wrong, expired or deleted"))
        .hint("create a new key; for a key that is limited to one cluster, add --cluster ID"))
}

fn likely_clusters(
    server: &Server,
    key: &Bearer,
    cluster: Option<&str>,
    kubeconfig: Option<&FileList>,
) -> Vec<String> {
    // A scoped kubeconfig token is named kubeconfig-<user id>.<cluster id><five letters>.
    let in_name = key.id().split_once('.').map(|(_, rest)| &rest[..rest.len().saturating_sub(5)]);
    let mut ids: Vec<String> = cluster.into_iter().chain(in_name).map(str::to_owned).collect();
    let load = |files: &FileList| {
        files.paths().iter().try_for_each(|path| check_file(path, "the kubeconfig")).ok()?;
        Kubeconfig::load(files).ok()
    };
    if let Some(config) = run_blocking(|| kubeconfig.and_then(load)) {
        let current = config.resolve(None).ok().map(|resolved| resolved.cluster);
        let clusters = current.into_iter().chain(config.clusters.values());
        ids.extend(clusters.filter_map(|cluster| server.proxied_cluster(&cluster.server)));
    }
    ids.dedup();
    ids.truncate(MAX_CLUSTERS_TRIED);
    ids
}

/// A login that lasts as long as the key.
pub fn key_login(stored: &StoredRancherLogin, client: &RancherClient, key: &Token) -> Login {
    let details = Details::from([("api_key".into(), key.record.id.clone())]);
    stored.to_login(client, key, details, stored.only_cluster.is_some().then_some(SCOPED_KEY_NOTE))
}
