//! Rancher's Kubernetes objects on the cluster `local`.
//!
//! A v3 token's `token` can be its secret, a user's `password` is a hash, and an annotation can
//! hold a copy of either. These types must never name those fields, or use a map, `flatten` or
//! `untagged`, which would parse them.

use serde::Deserialize;

use super::bearer::EXT_PREFIX;
use super::settings::Setting;
use super::token_record::{TokenKind, TokenRecord, lifetime};
use crate::kubernetes::Named;

/// Any user's token, without its secret.
pub struct TokenObject {
    pub record: TokenRecord,
    pub is_hashed: bool,
}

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
    creation_timestamp: Option<String>,
    labels: Option<Labels>,
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "authn.management.cattle.io/kind")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "authn.management.cattle.io/token-hashed")]
    token_hashed: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct V3TokenJson {
    metadata: Metadata,
    user_id: Option<String>,
    ttl: Option<i64>,
    last_used_at: Option<String>,
    description: Option<String>,
    cluster_name: Option<String>,
    enabled: Option<bool>,
}

impl V3TokenJson {
    /// `now` is the server's time, which decides whether the token has expired.
    pub fn into_object(self, now: jiff::Timestamp) -> TokenObject {
        let Metadata { name, creation_timestamp, labels, annotations, .. } = self.metadata;
        let description = self.description.unwrap_or_default();
        let label = labels.and_then(|it| it.kind).unwrap_or_default();
        let mut record = TokenRecord {
            kind: TokenKind::classify(&name, &description, &label),
            ttl: lifetime(&name, self.ttl.unwrap_or(0)),
            id: name,
            user: self.user_id.unwrap_or_default(),
            cluster: non_empty(self.cluster_name),
            description,
            created: creation_timestamp.and_then(|time| time.parse().ok()),
            last_used: self.last_used_at.and_then(|time| time.parse().ok()),
            enabled: self.enabled.unwrap_or(true),
            ..TokenRecord::placeholder("", TokenKind::ApiKey)
        };
        record.expired = record.expires().is_some_and(|end| end <= now);
        let hashed = annotations.and_then(|it| it.token_hashed);
        TokenObject { is_hashed: record.is_ext() || hashed.as_deref() == Some("true"), record }
    }
}

#[derive(Deserialize)]
pub(super) struct ExtTokenJson {
    metadata: Metadata,
    spec: ExtSpec,
    status: Option<ExtStatus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExtSpec {
    #[serde(rename = "userID")]
    user_id: Option<String>,
    kind: Option<String>,
    ttl: Option<i64>,
    description: Option<String>,
    cluster_name: Option<String>,
    enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExtStatus {
    last_used_at: Option<String>,
}

impl ExtTokenJson {
    pub fn into_object(self, now: jiff::Timestamp) -> TokenObject {
        let Self { mut metadata, spec, status } = self;
        // An ext token's owner chooses its kind and labels, so they cannot make it a system token.
        let kind = non_empty(spec.kind).or(metadata.labels.and_then(|it| it.kind));
        let kind = kind.filter(|it| it == "session" || it == "kubeconfig");
        metadata.labels = Some(Labels { kind });
        metadata.name.insert_str(0, EXT_PREFIX);
        let token = V3TokenJson {
            metadata,
            user_id: spec.user_id,
            ttl: spec.ttl,
            last_used_at: status.and_then(|it| it.last_used_at),
            description: spec.description,
            cluster_name: spec.cluster_name,
            enabled: spec.enabled,
        };
        token.into_object(now)
    }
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

named!(V3TokenJson, ExtTokenJson, UserJson, SettingJson, ClusterJson);

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}
