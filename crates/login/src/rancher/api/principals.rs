//! The caller's principals: their identity at the auth provider, and their groups.

use kubecred_api::rancher::RancherClient;
use kubecred_protocol::Result;
use serde::Deserialize;

#[derive(Deserialize)]
struct Principals {
    data: Vec<Principal>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Principal {
    /// Whether this is the caller.
    me: Option<bool>,
    #[serde(rename = "principalType")]
    kind: Option<String>,
    login_name: Option<String>,
    /// The display name.
    name: Option<String>,
}

/// The caller's login name at their auth provider, or else their display name.
pub async fn own_username(client: &RancherClient) -> Result<Option<String>> {
    let principals: Principals = client.get("/v3/principals", &[]).await?.json()?;
    let is_caller = |it: &Principal| it.me == Some(true) && it.kind.as_deref() != Some("group");
    let names = principals.data.into_iter().filter(is_caller);
    Ok(names.flat_map(|it| [it.login_name, it.name]).flatten().find(|name| !name.is_empty()))
}
