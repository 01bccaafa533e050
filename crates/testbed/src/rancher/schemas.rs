//! What Rancher's Go client reads before any other request. The `rancher2` provider and the
//! `rancher` CLI both use that client, which finds each collection's address in the schemas.

use serde_json::json;

use super::http::Reply;
use super::state::State;

/// `/v3`, whose header leads to the schemas.
pub(super) fn api_root(state: &State) -> Reply {
    let root = json!({"type": "apiRoot", "links": {"self": format!("{}/v3", state.url)}});
    Reply::json(200, &root).with_header("x-api-schemas", &format!("{}/v3/schemas", state.url))
}

/// Only the schemas of the collections that the double has.
pub(super) fn list(state: &State) -> Reply {
    let data = ["cluster", "setting", "token"].map(|id| {
        json!({
            "id": id,
            "type": "schema",
            "pluralName": format!("{id}s"),
            "collectionMethods": ["GET"],
            "resourceMethods": ["GET"],
            "links": {
                "self": format!("{}/v3/schemas/{id}", state.url),
                "collection": format!("{}/v3/{id}s", state.url),
            },
        })
    });
    Reply::json(200, &json!({"type": "collection", "resourceType": "schema", "data": data}))
}

/// The provider fails to start without this setting.
pub(super) fn kubernetes_version() -> Reply {
    let name = "k8s-version";
    Reply::json(200, &json!({"id": name, "name": name, "type": "setting", "value": "v1.32.5"}))
}
