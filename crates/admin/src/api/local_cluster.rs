//! Every user's tokens, and the server's users and settings, as an administrator reaches them:
//! through the Kubernetes API of the cluster `local`, in which Rancher runs.

use std::cell::RefCell;
use std::collections::HashMap;

use kubecred_api::rancher::settings::{self, TOKEN_HASHING};
use kubecred_api::rancher::{EXT_PREFIX, TokenJson, TokenRecord};
use kubecred_protocol::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::objects::{
    ClusterJson, Feature, FeatureJson, SettingJson, SettingObject, User, UserJson,
};
use super::paging::Named;
use super::resource_client::{Lookup, Resource, ResourceClient};

/// The settings after which Rancher deactivates or deletes a user who has not logged in. Their
/// values are Go durations, and a session may not last longer.
pub const RETENTION_SETTINGS: [&str; 2] =
    ["disable-inactive-user-after", "delete-inactive-user-after"];

pub const SERVER_URL: &str = "server-url";
pub const SERVER_VERSION: &str = "server-version";

const V3_TOKENS: Resource = management("tokens", 4000);
const EXT_TOKENS: Resource = Resource { group: "ext.cattle.io", version: "v1", ..V3_TOKENS };
const USERS: Resource = management("users", 2000);
const SETTINGS: Resource = management("settings", 500);
const FEATURES: Resource = management("features", 500);
const CLUSTERS: Resource = management("clusters", 100);
/// Rancher lets a user act on other users' ext tokens only if RBAC grants the verb on this.
const EVERY_RESOURCE: Resource = Resource { group: "", version: "", plural: "*", page_size: 0 };

const fn management(plural: &'static str, page_size: usize) -> Resource {
    Resource { group: "management.cattle.io", version: "v3", plural, page_size }
}

pub struct LocalCluster(pub ResourceClient);

impl LocalCluster {
    /// The time on the server's clock, which judges expiry.
    pub fn now(&self) -> jiff::Timestamp {
        self.0.server_time()
    }

    /// Calls `visit` for each token of both APIs. The ext API can fail while the rest of the server
    /// works, so its error is returned as a value.
    pub async fn visit_tokens(&self, visit: impl FnMut(TokenRecord)) -> Result<Option<Error>> {
        let visit = RefCell::new(visit);
        let v3 = self.list(V3_TOKENS, |json| visit.borrow_mut()(self.record(json)));
        let ext =
            async { Ok(self.visit_ext_tokens(|token| visit.borrow_mut()(token)).await.err()) };
        let ((), ext_error) = tokio::try_join!(v3, ext)?;
        Ok(ext_error)
    }

    async fn visit_ext_tokens(&self, mut visit: impl FnMut(TokenRecord)) -> Result<()> {
        let (mut first_owner, mut has_several_owners) = (None, false);
        let visit = |json| {
            let token = self.record(json);
            has_several_owners |=
                *first_owner.get_or_insert_with(|| token.user.clone()) != token.user;
            visit(token);
        };
        let has_ext_api = self.0.list(EXT_TOKENS, visit).await?;
        // Rancher gives everyone but an administrator a list of only their own, with no error.
        if has_ext_api && !has_several_owners {
            self.require_all_ext_tokens("list").await?;
        }
        Ok(())
    }

    /// `id` is a token's name, after `ext/` for an ext token.
    pub async fn token(&self, id: &str) -> Result<Option<TokenRecord>> {
        let (resource, name) = locate(id);
        match self.0.get(resource, name).await? {
            Lookup::Found(json) => Ok(Some(self.record(json))),
            Lookup::NoObject => self.confirm_miss(id, "get").await.map(|()| None),
            // Rancher has had the ext API only since 2.12.
            Lookup::NoResource if id.starts_with(EXT_PREFIX) => Ok(None),
            Lookup::NoResource => Err(no_resource(resource)),
        }
    }

    /// Succeeds only if the server says that it deleted the token, or that the token is gone.
    pub async fn delete_token(&self, id: &str) -> Result<()> {
        let (resource, name) = locate(id);
        let existed = self.0.delete(resource, name).await?;
        if existed { Ok(()) } else { self.confirm_miss(id, "delete").await }
    }

    /// Returns the token as the server now has it, or `None` if it is gone.
    pub async fn set_token_enabled(&self, id: &str, enabled: bool) -> Result<Option<TokenRecord>> {
        let (resource, name) = locate(id);
        let mut patch = json!({"enabled": enabled});
        if id.starts_with(EXT_PREFIX) {
            patch = json!({"spec": patch});
        }
        match self.0.patch(resource, name, &patch).await?.map(|json| self.record(json)) {
            Some(token) if token.id == id && token.enabled == enabled => Ok(Some(token)),
            Some(_) => Err(not_changed(id)),
            None => self.confirm_miss(id, "update").await.map(|()| None),
        }
    }

    /// Rancher also says "not found" for another user's ext token, if the caller lacks the right.
    async fn confirm_miss(&self, id: &str, verb: &str) -> Result<()> {
        if id.starts_with(EXT_PREFIX) { self.require_all_ext_tokens(verb).await } else { Ok(()) }
    }

    async fn require_all_ext_tokens(&self, verb: &str) -> Result<()> {
        if self.0.is_allowed(verb, EVERY_RESOURCE, "").await? {
            return Ok(());
        }
        Err(Error::permanent(format!("cannot {verb} other users' {EXT_TOKENS}")).hint(format!(
            "Rancher allows that only to a user who has `{verb}` on the resource `*`"
        )))
    }

    /// A v3 object's own `expired` is never updated, so the server's clock decides.
    fn record(&self, json: TokenJson) -> TokenRecord {
        let mut token = json.into_record();
        token.expired = token.expires().is_some_and(|end| end <= self.now());
        token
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

    /// The token settings and [`RETENTION_SETTINGS`] that this version of Rancher has, and its
    /// address and version.
    pub async fn settings(&self) -> Result<Vec<SettingObject>> {
        let mut found = Vec::new();
        let keep = |setting: SettingJson| {
            if settings::ALL.contains(&setting.name())
                || RETENTION_SETTINGS.contains(&setting.name())
                || [SERVER_URL, SERVER_VERSION].contains(&setting.name())
            {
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
        let changed: SettingJson =
            self.0.patch(SETTINGS, name, &patch).await?.ok_or_else(|| removed(name))?;
        if SettingObject::from(changed).setting.value == value {
            Ok(())
        } else {
            Err(not_changed(name))
        }
    }

    /// `None` if this Rancher has no such feature.
    pub async fn token_hashing(&self) -> Result<Option<Feature>> {
        Ok(self.hashing_object::<FeatureJson>().await?.map(Feature::from))
    }

    pub async fn turn_token_hashing_on(&self) -> Result<()> {
        let changed: Option<FeatureJson> =
            if self.0.is_allowed("patch", FEATURES, TOKEN_HASHING).await? {
                self.0.patch(FEATURES, TOKEN_HASHING, &json!({"spec": {"value": true}})).await?
            } else {
                // Rancher's role `features-manage` has `update`, but not `patch`.
                let feature = self.hashing_object::<Map<String, Value>>().await?;
                let mut feature = feature.ok_or_else(|| removed(TOKEN_HASHING))?;
                feature.insert("spec".into(), json!({"value": true}));
                self.0.update(FEATURES, TOKEN_HASHING, &feature.into()).await?
            };
        let changed = Feature::from(changed.ok_or_else(|| removed(TOKEN_HASHING))?);
        if changed.is_on { Ok(()) } else { Err(not_changed(TOKEN_HASHING)) }
    }

    async fn hashing_object<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.0.get(FEATURES, TOKEN_HASHING).await? {
            Lookup::Found(feature) => Ok(Some(feature)),
            Lookup::NoObject => Ok(None),
            Lookup::NoResource => Err(no_resource(FEATURES)),
        }
    }

    /// Lists a resource that every Rancher has.
    async fn list<T: Named>(&self, resource: Resource, visit: impl FnMut(T)) -> Result<()> {
        self.0.list(resource, visit).await?.then_some(()).ok_or_else(|| no_resource(resource))
    }
}

/// The resource and the object's name for a token's id.
fn locate(id: &str) -> (Resource, &str) {
    id.strip_prefix(EXT_PREFIX).map_or((V3_TOKENS, id), |name| (EXT_TOKENS, name))
}

fn no_resource(resource: Resource) -> Error {
    Error::permanent(format!("this cluster has no {resource}"))
        .hint("use the cluster that Rancher itself runs in, which Rancher calls `local`")
}

fn removed(name: &str) -> Error {
    Error::permanent(format!("{name} was removed meanwhile")).hint("run the command again")
}

fn not_changed(name: &str) -> Error {
    Error::permanent(format!("the server's answer shows {name} unchanged"))
        .hint("check for a proxy or an admission webhook that is in the way")
}
