//! Rancher's Kubernetes objects on the cluster `local`.
//!
//! A user's `password` is a hash, and an annotation can hold a copy of it. These types must never
//! name those fields, or use a map, `flatten` or `untagged`, which would parse them.

use kubecred_api::rancher::TokenJson;
use kubecred_api::rancher::settings::Setting;
use serde::Deserialize;

use super::paging::Named;

pub struct User {
    pub id: String,
    /// Only local users have one.
    pub username: Option<String>,
    pub display_name: Option<String>,
    pub principal_ids: Vec<String>,
    pub is_enabled: bool,
}

impl User {
    pub fn name(&self) -> &str {
        self.username.as_ref().or(self.display_name.as_ref()).unwrap_or(&self.id)
    }

    /// Whether Rancher made this user for its own agents and controllers.
    pub fn is_system(&self) -> bool {
        self.principal_ids.iter().any(|id| id.starts_with("system://"))
    }
}

pub struct SettingObject {
    /// Its `value` is the one in effect.
    pub setting: Setting,
    /// Whether a variable of Rancher's process fixes the value.
    pub is_from_environment: bool,
    pub(super) resource_version: Option<String>,
}

pub struct Feature {
    pub is_on: bool,
    pub is_locked: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    name: String,
    resource_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UserJson {
    metadata: Metadata,
    username: Option<String>,
    display_name: Option<String>,
    principal_ids: Option<Vec<String>>,
    enabled: Option<bool>,
}

impl From<UserJson> for User {
    fn from(user: UserJson) -> Self {
        Self {
            id: user.metadata.name,
            username: non_empty(user.username),
            display_name: non_empty(user.display_name),
            principal_ids: user.principal_ids.unwrap_or_default(),
            is_enabled: user.enabled.unwrap_or(true),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct SettingJson {
    metadata: Metadata,
    value: Option<String>,
    default: Option<String>,
    source: Option<String>,
}

impl From<SettingJson> for SettingObject {
    fn from(json: SettingJson) -> Self {
        let default = json.default.unwrap_or_default();
        let value = non_empty(json.value).unwrap_or_else(|| default.clone());
        Self {
            setting: Setting { id: json.metadata.name, value, default },
            is_from_environment: json.source.as_deref() == Some("env"),
            resource_version: json.metadata.resource_version,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct FeatureJson {
    metadata: Metadata,
    spec: Option<FeatureSpec>,
    status: Option<FeatureStatus>,
}

#[derive(Deserialize)]
struct FeatureSpec {
    value: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FeatureStatus {
    default: Option<bool>,
    locked_value: Option<bool>,
}

impl From<FeatureJson> for Feature {
    fn from(json: FeatureJson) -> Self {
        let FeatureStatus { default, locked_value } = json.status.unwrap_or_default();
        let value = locked_value.or(json.spec.and_then(|it| it.value)).or(default);
        Self { is_on: value.unwrap_or(false), is_locked: locked_value.is_some() }
    }
}

#[derive(Deserialize)]
pub(super) struct ClusterJson {
    metadata: Metadata,
    spec: Option<ClusterSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterSpec {
    display_name: Option<String>,
}

impl ClusterJson {
    pub fn into_id_and_name(self) -> Option<(String, String)> {
        Some((self.metadata.name, non_empty(self.spec?.display_name)?))
    }
}

macro_rules! named {
    ($($object:ty),*) => {
        $(impl Named for $object {
            fn name(&self) -> &str {
                &self.metadata.name
            }
        })*
    };
}

named!(UserJson, SettingJson, FeatureJson, ClusterJson);

impl Named for TokenJson {
    fn name(&self) -> &str {
        self.name()
    }
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}
