//! Logging out of an account that renews itself.

use kubecred_testbed::{PATIENCE, wait_until};
use serde_json::{Value, json};

use super::world::{NAMESPACE, World};
use crate::support::{assert_has, files_under};

/// The token of the only login, from the plain store.
fn login_token(world: &World) -> String {
    world.person.kubecred(&["daemon", "stop"]).success();
    let files = files_under(&world.person.kubecred_home());
    let store = files.iter().find(|path| path.ends_with("store.json")).unwrap();
    let store: Value = serde_json::from_slice(&std::fs::read(store).unwrap()).unwrap();
    let data = &store["contents"]["lifecycle"]["logins"][0][1]["standing"]["held"]["login"]["held"];
    let data: Value = serde_json::from_str(data.as_str().unwrap()).unwrap();
    data["token"].as_str().unwrap().to_owned()
}

fn binding_secrets(world: &World) -> usize {
    let path = format!("{NAMESPACE}/secrets?labelSelector=app.kubernetes.io/managed-by=kubecred");
    world.lab.request("GET", &path, None).1["items"].as_array().unwrap().len()
}

fn allow_on_secrets(world: &World, start: &str, verb: &str) {
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
    let grant = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]});
    let role = json!({"metadata": {"name": verb}, "rules": [grant]});
    world.lab.create(&format!("{rbac}/roles"), &role);
    let binding = json!({
        "metadata": {"name": verb},
        "roleRef": {"kind": "Role", "name": verb},
        "subjects": [{"kind": "ServiceAccount", "name": "robot", "namespace": "default"}],
    });
    world.lab.create(&format!("{rbac}/rolebindings"), &binding);
    let attributes = json!({"namespace": "default", "resource": "secrets", "verb": verb});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    wait_until("the grant", PATIENCE, || {
        world.lab.request_as(start, "POST", path, Some(&review)).1["status"]["allowed"] == true
    });
}

#[test]
fn logout_revokes_the_logins_token_if_the_account_may_create_and_delete_a_secret() {
    let Some(mut world) = World::start(&[]) else { return };
    let start = world.add_self_renewing("robot");
    world.add_context("start", json!({"token": start}));
    let log_out = || world.person.kubecred(&["logout", "--all"]).success().stderr;

    allow_on_secrets(&world, &start, "create");
    world.token("default/robot --context start");
    assert_eq!(binding_secrets(&world), 0, "it could not have deleted one");
    assert_has(&log_out(), "were not revoked");

    allow_on_secrets(&world, &start, "delete");
    world.token("default/robot --context start");
    let token = login_token(&world);
    assert!(world.accepts(&token));
    assert_eq!(binding_secrets(&world), 1);
    assert_has(&log_out(), "revoked 1 token");
    assert_eq!(binding_secrets(&world), 0);
    wait_until("the token's refusal", PATIENCE, || !world.accepts(&token));
}
