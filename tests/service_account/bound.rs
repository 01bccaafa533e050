//! Tokens by `TokenRequest`.

use kubecred_testbed::wait_until;
use serde_json::json;

use super::world::{A_MINUTE, NAMESPACE, World, claims, exec, life, now};
use crate::support::assert_has;

#[test]
fn tokens_are_made_as_the_flags_say() {
    let Some(mut world) = World::start(&["--service-account-max-token-expiration=2h"]) else {
        return;
    };
    world.add_account("app");
    kubectl_acts_as_the_account(&mut world);
    the_servers_limits_count(&world);
    failures_name_the_next_step(&mut world);
    a_pod_uses_its_own_account(&mut world);
    a_token_dies_with_its_pod_or_node(&world);
    only_a_revoked_token_is_replaced(&world);
}

fn kubectl_acts_as_the_account(world: &mut World) {
    world.add_context("app", exec("kubecred-exec service-account default/app --context admin"));
    assert_eq!(world.whoami("app"), "system:serviceaccount:default:app");
    let token = world.token("default/app");
    assert_eq!(life(&token), 3600);
    let file = world.lab.admin_kubeconfig();
    assert_eq!(world.token(&format!("default/app --kubeconfig {}", file.display())), token);
    assert_eq!(world.status()["leases"].as_array().unwrap().len(), 1);
}

fn the_servers_limits_count(world: &World) {
    for (ttl, seconds) in [("30s", 600), ("20m", 1200), ("24h", 7200)] {
        assert_eq!(life(&world.token(&format!("default/app --ttl {ttl}"))), seconds);
    }
    let status = world.status();
    assert_has(&status.to_string(), "it lasts 10m, the cluster's minimum");
    assert_has(&status.to_string(), "it lasts 2h, the cluster's maximum");
    let long = world.call("default/app --ttl 24h --min-ttl 100m").success();
    let (printed, real) = (long.expires_at().as_second(), claims(&long.token())["exp"].as_i64());
    assert!(now() + 5900 < printed && Some(printed) < real);
    assert_has(&world.call("default/app --min-ttl 3h").failure().stderr, "cannot guarantee");
}

fn failures_name_the_next_step(world: &mut World) {
    world.add_context("weak", json!({"token": world.token("default/default")}));
    world.add_context("stale", json!({"token": "no-longer-valid"}));
    world.add_context("posing", json!({"token": world.lab.admin_token(), "as": "nobody"}));
    for (arguments, expected) in [
        ("default/absent", "serviceaccounts \"absent\" not found"),
        ("default/app --context weak", "grant the account default/default `create` on"),
        ("default/app --context posing", "User \"nobody\" cannot create"),
        ("default/app --context stale", "does not accept context `stale`"),
        ("default/app --context typo", "typo"),
        ("default/app --in-cluster", "this is not a pod"),
        ("app", "write NAMESPACE/NAME"),
    ] {
        assert_has(&world.call(arguments).failure().stderr, expected);
    }
}

fn a_pod_uses_its_own_account(world: &mut World) {
    world.lab.grant_cluster_admin("system:serviceaccount:default:app");
    world.person.write("pod/token", world.token("default/app"));
    world.person.write("pod/ca.crt", world.lab.pki().ca_pem());
    world.person.set_env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    world.person.set_env("KUBERNETES_SERVICE_PORT", world.lab.url().rsplit(':').next().unwrap());
    let token = world.token("default/default --in-cluster=pod");
    assert_eq!(claims(&token)["sub"], "system:serviceaccount:default:default");
    assert!(world.accepts(&token));
}

fn a_token_dies_with_its_pod_or_node(world: &World) {
    let spec = json!({"serviceAccountName": "app", "containers": [{"name": "a", "image": "a"}]});
    let (pods, nodes) = (format!("{NAMESPACE}/pods"), "/api/v1/nodes".to_owned());
    for (kind, path, spec) in [("Pod", pods, spec), ("Node", nodes, json!({}))] {
        let made = world.lab.create(&path, &json!({"metadata": {"name": "anchor"}, "spec": spec}));
        let call = format!("default/app --bound-object-kind {kind} --bound-object-name anchor");
        let token = world.token(&call);
        let anchor = &claims(&token)["kubernetes.io"][kind.to_lowercase()];
        assert_eq!(anchor["uid"], made["metadata"]["uid"]);
        assert_eq!(world.lab.request("DELETE", &format!("{path}/anchor"), None).0, 200);
        wait_until("the token to be given up", A_MINUTE, || {
            world.call(&call).stderr.contains("\"anchor\" not found")
        });
    }
}

fn only_a_revoked_token_is_replaced(world: &World) {
    let add_anchor = || {
        let anchor = json!({"metadata": {"name": "anchor"}});
        world.lab.create(&format!("{NAMESPACE}/secrets"), &anchor)["metadata"]["uid"].take()
    };
    let uid = add_anchor();
    let foreign = world.token("default/app --audience vault --audience sts");
    assert_eq!(claims(&foreign)["aud"], json!(["sts", "vault"]));
    assert!(!world.accepts(&foreign));

    let bound = "default/app --bound-object-kind secret --bound-object-name anchor";
    world.call(&format!("{bound} --bound-object-uid other")).failure();
    let calls = [bound.to_owned(), format!("{bound} --audience vault")];
    let anchor_of = |call| claims(&world.token(call))["kubernetes.io"]["secret"]["uid"].take();
    assert!(calls.iter().all(|call| anchor_of(call) == uid));
    world.delete("secrets/anchor");
    let uid = add_anchor();
    wait_until("tokens bound to the new object", A_MINUTE, || {
        assert_eq!(world.token("default/app --audience sts --audience vault"), foreign);
        calls.iter().all(|call| anchor_of(call) == uid)
    });
}
