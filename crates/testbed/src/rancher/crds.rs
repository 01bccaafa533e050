//! Rancher's resources as CRDs in a real API server, and sample objects for them.
//!
//! Rancher serves ext tokens as an aggregated API. Here they are a CRD too.

use serde_json::{Value, json};

use crate::{Lab, PATIENCE, wait_until};

pub const MANAGEMENT_GROUP: &str = "management.cattle.io";
pub const EXT_GROUP: &str = "ext.cattle.io";
pub const V3_TOKENS: &str = "/apis/management.cattle.io/v3/tokens";
pub const EXT_TOKENS: &str = "/apis/ext.cattle.io/v1/tokens";
pub const USERS: &str = "/apis/management.cattle.io/v3/users";
pub const SETTINGS: &str = "/apis/management.cattle.io/v3/settings";
pub const FEATURES: &str = "/apis/management.cattle.io/v3/features";
pub const CLUSTERS: &str = "/apis/management.cattle.io/v3/clusters";

/// Returns once the API server serves every resource.
pub fn install(lab: &Lab) {
    let management = ["Token", "User", "Setting", "Feature", "Cluster"];
    let management = management.map(|kind| (MANAGEMENT_GROUP, "v3", kind));
    for (group, version, kind) in management.into_iter().chain([(EXT_GROUP, "v1", "Token")]) {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": version, "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        lab.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    }
    for path in [V3_TOKENS, EXT_TOKENS, USERS, SETTINGS, FEATURES, CLUSTERS] {
        wait_until(path, PATIENCE, || lab.request("GET", path, None).0 == 200);
    }
}

/// An object of the management group, with `fields` at its top level.
pub fn object(kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = format!("{MANAGEMENT_GROUP}/v3").into();
    fields["kind"] = kind.into();
    fields["metadata"]["name"] = name.into();
    fields
}

/// A local user, with the password hash that older servers keep there.
pub fn user(id: &str, name: &str, password_hash: &str) -> Value {
    let principals = [format!("local://{id}")];
    object(
        "User",
        id,
        json!({"username": name, "principalIds": principals, "password": password_hash}),
    )
}

/// An unhashed v3 API key that never expires.
pub fn v3_token(name: &str, user_id: &str, secret: &str) -> Value {
    let principal = json!({
        "metadata": {"name": format!("local://{user_id}"), "creationTimestamp": null},
        "displayName": user_id, "loginName": user_id, "me": true, "principalType": "user",
        "provider": "local",
    });
    let labels =
        json!({"authn.management.cattle.io/token-userId": user_id, "cattle.io/creator": "norman"});
    let fields = json!({
        "metadata": {"labels": labels}, "token": secret, "userId": user_id,
        "userPrincipal": principal, "authProvider": "local", "ttl": 0, "expiresAt": "",
        "expired": false, "current": false, "isDerived": true, "description": "",
    });
    object("Token", name, fields)
}
