//! Every user's tokens, and the server's users and settings, as an administrator reaches them:
//! through the Kubernetes API of the cluster `local`, in which Rancher runs.

use std::collections::HashMap;

use kubecred_protocol::{Error, Result};
use serde_json::json;

use super::bearer::EXT_PREFIX;
use super::objects::{
    ClusterJson, ExtTokenJson, Feature, FeatureJson, SettingJson, SettingObject, TokenObject, User,
    UserJson, V3TokenJson,
};
use super::settings::{self, TOKEN_HASHING};
use crate::kubernetes::{Named, Resource, ResourceClient};

const V3_TOKENS: Resource = management("tokens", 4000);
const EXT_TOKENS: Resource = Resource { group: "ext.cattle.io", version: "v1", ..V3_TOKENS };
const USERS: Resource = management("users", 2000);
const SETTINGS: Resource = management("settings", 500);
const FEATURES: Resource = management("features", 500);
const CLUSTERS: Resource = management("clusters", 100);

const fn management(plural: &'static str, page_size: usize) -> Resource {
    Resource { group: "management.cattle.io", version: "v3", plural, page_size }
}

pub struct LocalCluster(pub ResourceClient);

impl LocalCluster {
    /// The time on the server's clock, which judges expiry.
    pub fn now(&self) -> jiff::Timestamp {
        self.0.server_time()
    }

    /// Calls `visit` for each v3 token, and then for each ext token. The ext API can fail while the
    /// rest of the server works, so its error is returned as a value.
    pub async fn visit_tokens(&self, mut visit: impl FnMut(TokenObject)) -> Result<Option<Error>> {
        self.list(V3_TOKENS, |it: V3TokenJson| visit(it.into_object(self.now()))).await?;
        Ok(self.visit_ext_tokens(visit).await.err())
    }

    async fn visit_ext_tokens(&self, mut visit: impl FnMut(TokenObject)) -> Result<()> {
        let (mut first_owner, mut has_several_owners) = (None, false);
        let visit = |json: ExtTokenJson| {
            let token = json.into_object(self.now());
            let owner = &token.record.user;
            has_several_owners |= first_owner.get_or_insert_with(|| owner.clone()) != owner;
            visit(token);
        };
        let has_ext_api = self.0.list(EXT_TOKENS, visit).await?;
        // Rancher gives everyone but an administrator a list of only their own, with no error.
        if has_ext_api && !has_several_owners && !self.0.may_list_everything().await? {
            let message = format!("cannot list other users' {EXT_TOKENS}");
            return Err(Error::permanent(message)
                .hint("Rancher shows them only to a user who has `list` on the resource `*`"));
        }
        Ok(())
    }

    /// `id` is a token's name, after `ext/` for an ext token.
    pub async fn token(&self, id: &str) -> Result<Option<TokenObject>> {
        Ok(if let Some(name) = id.strip_prefix(EXT_PREFIX) {
            self.0.get::<ExtTokenJson>(EXT_TOKENS, name).await?.map(|it| it.into_object(self.now()))
        } else {
            self.0.get::<V3TokenJson>(V3_TOKENS, id).await?.map(|it| it.into_object(self.now()))
        })
    }

    /// Succeeds too if the token is already gone.
    pub async fn delete_token(&self, id: &str) -> Result<()> {
        match id.strip_prefix(EXT_PREFIX) {
            Some(name) => self.0.delete(EXT_TOKENS, name).await,
            None => self.0.delete(V3_TOKENS, id).await,
        }
    }

    /// Returns whether the token exists.
    pub async fn set_token_enabled(&self, id: &str, enabled: bool) -> Result<bool> {
        let patch = json!({"enabled": enabled});
        match id.strip_prefix(EXT_PREFIX) {
            Some(name) => self.0.patch(EXT_TOKENS, name, &json!({"spec": patch})).await,
            None => self.0.patch(V3_TOKENS, id, &patch).await,
        }
    }

    pub async fn users(&self) -> Result<Vec<User>> {
        let mut users = Vec::new();
        self.list(USERS, |user: UserJson| users.push(user.into())).await?;
        Ok(users)
    }

    /// The display names of the clusters, by id.
    pub async fn cluster_names(&self) -> Result<HashMap<String, String>> {
        let mut names = HashMap::new();
        self.list(CLUSTERS, |it: ClusterJson| names.extend(it.into_id_and_name())).await?;
        Ok(names)
    }

    /// The token settings that this version of Rancher has.
    pub async fn settings(&self) -> Result<Vec<SettingObject>> {
        let mut found = Vec::new();
        let keep = |setting: SettingJson| {
            if settings::ALL.contains(&setting.name()) {
                found.push(setting.into());
            }
        };
        self.list(SETTINGS, keep).await?;
        Ok(found)
    }

    /// Fails if somebody has changed the setting since it was read.
    pub async fn change_setting(&self, old: &SettingObject, value: &str) -> Result<()> {
        let patch = json!({"metadata": {"resourceVersion": old.resource_version}, "value": value});
        let name = &old.setting.id;
        self.0.patch(SETTINGS, name, &patch).await?.then_some(()).ok_or_else(|| removed(name))
    }

    /// `None` if this Rancher has no such feature.
    pub async fn token_hashing(&self) -> Result<Option<Feature>> {
        Ok(self.0.get::<FeatureJson>(FEATURES, TOKEN_HASHING).await?.map(Feature::from))
    }

    pub async fn turn_token_hashing_on(&self) -> Result<()> {
        let patch = json!({"spec": {"value": true}});
        let exists = self.0.patch(FEATURES, TOKEN_HASHING, &patch).await?;
        exists.then_some(()).ok_or_else(|| removed(TOKEN_HASHING))
    }

    /// Lists a resource that every Rancher has.
    async fn list<T: Named>(&self, resource: Resource, visit: impl FnMut(T)) -> Result<()> {
        self.0.list(resource, visit).await?.then_some(()).ok_or_else(|| {
            Error::permanent(format!("this cluster has no {resource}"))
                .hint("use the cluster that Rancher itself runs in, which Rancher calls `local`")
        })
    }
}

fn removed(name: &str) -> Error {
    Error::permanent(format!("{name} was removed meanwhile")).hint("run the command again")
}
