//! Parsing a token in any of its three forms: from `/v3/tokens`, as a v3 Kubernetes object, and as
//! an ext token.
//!
//! A v3 token's `token` can be its secret, and an annotation can hold a copy. [`TokenJson`] must
//! never name those fields, or read them with a map, `flatten` or `untagged`.

use kubecred_protocol::Secret;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::bearer::{Bearer, EXT_PREFIX};
use super::token_record::{TokenKind, TokenRecord, lifetime};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenJson {
    /// Absent in the replies of `/v3/tokens`, which have the next five fields instead.
    metadata: Option<Metadata>,
    name: Option<String>,
    created: Option<String>,
    labels: Option<Labels>,
    annotations: Option<Annotations>,
    owner_references: Option<Vec<IgnoredAny>>,

    /// Only an ext token has these two parts, which take the place of the fields below.
    spec: Option<Spec>,
    status: Option<Status>,
    user_id: Option<String>,
    user_principal: Option<Principal>,
    #[serde(alias = "clusterId")]
    cluster_name: Option<String>,
    description: Option<String>,
    ttl: Option<i64>,
    enabled: Option<bool>,
    last_used_at: Option<String>,
    expired: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    creation_timestamp: Option<String>,
    labels: Option<Labels>,
    annotations: Option<Annotations>,
    owner_references: Option<Vec<IgnoredAny>>,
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
    /// Rancher's controllers put this on what they manage, such as a cloud credential's token.
    #[serde(rename = "objectset.rio.cattle.io/owner-gvk")]
    owner_kind: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    kind: Option<String>,
    #[serde(rename = "userID")]
    user_id: Option<String>,
    user_principal: Option<Principal>,
    cluster_name: Option<String>,
    description: Option<String>,
    ttl: Option<i64>,
    enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    last_used_at: Option<String>,
    expired: Option<bool>,
}

/// `/v3/tokens` sends a principal as text that is not meant to be parsed.
#[derive(Deserialize)]
#[serde(untagged)]
enum Principal {
    Named {
        #[serde(rename = "loginName")]
        login_name: String,
    },
    Other(IgnoredAny),
}

impl TokenJson {
    /// Empty if the JSON is not a token.
    pub fn name(&self) -> &str {
        let in_metadata = self.metadata.as_ref().map(|metadata| &metadata.name);
        in_metadata.or(self.name.as_ref()).map_or("", String::as_str)
    }

    /// A v3 Kubernetes object does not say whether it has expired, so its record says no.
    pub fn into_record(self) -> TokenRecord {
        let metadata = self.metadata.unwrap_or(Metadata {
            name: self.name.unwrap_or_default(),
            creation_timestamp: self.created,
            labels: self.labels,
            annotations: self.annotations,
            owner_references: self.owner_references,
        });
        let label = metadata.labels.and_then(|labels| labels.kind);
        let is_ext = self.spec.is_some();
        let spec = self.spec.unwrap_or(Spec {
            kind: None,
            user_id: self.user_id,
            user_principal: self.user_principal,
            cluster_name: self.cluster_name,
            description: self.description,
            ttl: self.ttl,
            enabled: self.enabled,
        });
        let status = self
            .status
            .unwrap_or(Status { last_used_at: self.last_used_at, expired: self.expired });

        let id = if is_ext { format!("{EXT_PREFIX}{}", metadata.name) } else { metadata.name };
        let description = spec.description.unwrap_or_default();
        let label = spec.kind.filter(|kind| !kind.is_empty()).or(label).unwrap_or_default();
        let annotations = metadata.annotations.as_ref();
        let has_owner = metadata.owner_references.is_some_and(|owners| !owners.is_empty())
            || annotations.is_some_and(|fields| fields.owner_kind.is_some());
        let is_hashed = is_ext
            || annotations.is_some_and(|fields| fields.token_hashed.as_deref() == Some("true"));
        let login_name = match spec.user_principal {
            Some(Principal::Named { login_name }) if !login_name.is_empty() => Some(login_name),
            _ => None,
        };
        let kind = match TokenKind::classify(&id, &description, &label) {
            // An ext token's user chooses its kind and metadata, so those cannot make it Rancher's.
            TokenKind::System if is_ext => TokenKind::classify(&id, &description, ""),
            _ if has_owner && !is_ext => TokenKind::System,
            kind => kind,
        };
        TokenRecord {
            ttl: lifetime(&id, spec.ttl.unwrap_or(0)),
            id,
            kind,
            user: spec.user_id.unwrap_or_default(),
            cluster: spec.cluster_name.filter(|id| !id.is_empty()),
            description,
            created: metadata.creation_timestamp.and_then(|time| time.parse().ok()),
            last_used: status.last_used_at.and_then(|time| time.parse().ok()),
            enabled: spec.enabled.unwrap_or(true),
            expired: status.expired.unwrap_or(false),
            login_name,
            is_hashed,
            has_owner,
        }
    }
}

/// The secret in the reply to a token's creation.
#[derive(Deserialize)]
pub(super) struct NewSecret {
    /// A whole v3 bearer.
    token: Option<Secret>,
    status: Option<NewExtSecret>,
}

#[derive(Deserialize)]
struct NewExtSecret {
    value: Secret,
}

impl NewSecret {
    pub fn into_bearer(self, id: &str) -> Option<Bearer> {
        let ext = self.status.map(|status| format!("{id}:{}", status.value.expose()).into());
        Bearer::parse(ext.or(self.token)?.expose()).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;

    fn record(json: Value) -> TokenRecord {
        serde_json::from_value::<TokenJson>(json).unwrap().into_record()
    }

    #[test]
    fn the_three_forms_of_a_token_give_the_same_record() {
        let time = "2030-01-01T10:00:00Z";
        let metadata = json!({"name": "token-a", "creationTimestamp": time});
        let forms = [
            json!({"name": "token-a", "created": time, "userId": "u-1", "clusterId": "c-1",
                   "ttl": 1000, "enabled": false, "lastUsedAt": time}),
            json!({"metadata": metadata, "userId": "u-1", "clusterName": "c-1",
                   "ttl": 1000, "enabled": false, "lastUsedAt": time}),
            json!({"metadata": metadata, "status": {"lastUsedAt": time},
                   "spec": {"userID": "u-1", "clusterName": "c-1", "ttl": 1000, "enabled": false}}),
        ];
        for (form, id) in forms.into_iter().zip(["token-a", "token-a", "ext/token-a"]) {
            let record = record(form);
            assert_eq!(record.id, id);
            assert_eq!(record.user, "u-1");
            assert_eq!(record.cluster.as_deref(), Some("c-1"));
            assert_eq!(record.ttl, Some(Duration::from_secs(1)));
            assert_eq!(record.created, time.parse().ok());
            assert_eq!(record.last_used, record.created);
            assert!(!record.is_live());
        }
    }

    #[test]
    fn only_a_v3_token_can_be_marked_as_ranchers_own() {
        for mark in [
            json!({"name": "token-a", "ownerReferences": [{"kind": "Cluster"}]}),
            json!({"name": "token-a", "annotations": {"objectset.rio.cattle.io/owner-gvk": "x"}}),
            json!({"name": "token-a", "labels": {"authn.management.cattle.io/kind": "autoscaler"}}),
        ] {
            assert_eq!(record(json!({"metadata": mark})).kind, TokenKind::System);
            assert_eq!(record(json!({"metadata": mark, "spec": {}})).kind, TokenKind::ApiKey);
            assert_eq!(record(mark).kind, TokenKind::System);
        }
    }
}
