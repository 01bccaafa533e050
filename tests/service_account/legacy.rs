//! Legacy Secrets, and accounts that start from one.

use std::fs;

use kubecred_testbed::{PATIENCE, wait_until};
use serde_json::json;

use super::world::{A_MINUTE, NAMESPACE, World, call, life};
use crate::daemon::policy::{add_empty_policy, assert_refused, set_policy};
use crate::support::{assert_has, files_under, person};

#[test]
fn legacy_tokens_are_served_and_outlived() {
    let Some(mut world) = World::start(&[]) else { return };
    a_secret_is_read_again_when_it_changes(&world);
    policy_can_forbid_self_renewal(&world);
    policy_caps_bound_tokens_and_refuses_legacy_ones(&world);
    an_account_outlives_its_starting_token(&mut world);
}

fn a_secret_is_read_again_when_it_changes(world: &World) {
    world.add_account("app");
    let first = world.add_legacy_secret("shared", "app");
    assert_eq!(world.token("--secret default/shared"), first);
    world.delete("secrets/shared");
    let second = world.add_legacy_secret("shared", "default");
    wait_until("the new token", A_MINUTE, || world.token("--secret default/shared") == second);

    world.lab.create(&format!("{NAMESPACE}/secrets"), &json!({"metadata": {"name": "opaque"}}));
    for (arguments, expected) in [
        ("--secret default/absent", "there is no Secret default/absent"),
        ("--secret default/opaque", "is not of type kubernetes.io/service-account-token"),
        ("--secret shared", "write NAMESPACE/NAME"),
        ("default/app --secret shared", "belongs to default/default"),
        ("default/default --secret shared", "grant the account default/default `create` on"),
    ] {
        assert_has(&world.call(arguments).failure().stderr, expected);
    }
}

fn policy_can_forbid_self_renewal(world: &World) {
    let mut person = person();
    person.set_env("KUBECRED_POLICY", person.write("policy.toml", "allow-rolling-login = false"));
    person.set_env("KUBECONFIG", world.lab.admin_kubeconfig());
    person.write("token", world.add_self_renewing("limited"));
    assert_eq!(life(&call(&person, "default/limited --token-file token").success().token()), 3600);
    assert_eq!(person.kubecred(&["status", "-o", "json"]).success().json()["logins"], json!([]));
}

fn policy_caps_bound_tokens_and_refuses_legacy_ones(world: &World) {
    let mut person = person();
    add_empty_policy(&mut person);
    person.set_env("KUBECONFIG", world.lab.admin_kubeconfig());
    world.add_account("capped");
    person.write("token", world.add_legacy_secret("capped", "capped"));
    let legacy = ["--secret default/capped", "--token-file token"];
    for arguments in &legacy {
        call(&person, arguments).success();
    }
    set_policy(&person, "max-token-ttl = '20m'");
    for arguments in legacy {
        assert_refused(&person, call(&person, arguments), "max-token-ttl");
    }
    assert_eq!(life(&call(&person, "default/capped --ttl 8h").success().token()), 1200);
    // The API server makes no token shorter than ten minutes.
    set_policy(&person, "max-token-ttl = '5m'");
    assert_refused(&person, call(&person, "default/capped"), "max-token-ttl");
}

fn an_account_outlives_its_starting_token(world: &mut World) {
    let start = world.add_self_renewing("robot");
    world.add_context("robot", json!({"token": start}));
    let file = world.person.write("robot-token", &start);
    let ways = ["--context robot", "--secret robot", "--token-file robot-token"];
    for way in ways {
        assert_eq!(life(&world.token(&format!("default/robot {way}"))), 3600);
    }
    world.delete("secrets/robot");
    fs::remove_file(file).unwrap();
    wait_until("the starting token to die", PATIENCE, || !world.accepts(&start));
    world.person.kubecred(&["daemon", "stop"]).success();
    for file in files_under(&world.person.kubecred_home()) {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(&start));
    }
    for way in ways {
        let token = world.token(&format!("default/robot {way} --ttl 20m"));
        assert_eq!((life(&token), world.accepts(&token)), (1200, true));
    }

    world.delete("serviceaccounts/robot");
    wait_until("the deletion to be noticed", A_MINUTE, || {
        world
            .call("default/robot --context robot")
            .stderr
            .contains("does not accept context `robot`")
    });
}
