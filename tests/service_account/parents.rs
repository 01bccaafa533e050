//! Contexts that have an exec entry themselves.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubecred_testbed::lab::Phase;
use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Generation, PATIENCE, Rancher, wait_until};
use serde_json::json;

use super::world::{A_MINUTE, World, call, exec, key_of, kubeconfig};
use crate::support::{assert_has, person};

#[test]
fn a_cycle_is_an_error_that_names_it() {
    let person = person();
    let entry = |name: &str, flags| {
        (name.to_owned(), exec(&format!("kubecred-exec service-account ci/app {flags}")))
    };
    let users = [
        entry("current", "--context current"),
        entry("a", "--context b"),
        entry("b", "--context a"),
        entry("outside", "--context a"),
    ];
    person.write_kubeconfig(&kubeconfig(&json!({"server": "https://cluster.invalid"}), &users));
    // First with the daemon off, then with it on.
    for _ in 0..2 {
        assert_has(&call(&person, "ci/app").failure().stderr, "cycle: current -> current");
        assert_has(
            &call(&person, "ci/app --context outside").failure().stderr,
            "cycle: a -> b -> a",
        );
        person.kubecred(&["daemon", "start"]).success();
    }
}

#[test]
fn an_exec_entry_does_not_act_as_whichever_context_is_current() {
    let mut person = person();
    let users = [("other".into(), json!({"token": "of-another-cluster"}))];
    person.write_kubeconfig(&kubeconfig(&json!({"server": "https://cluster.invalid"}), &users));
    let info = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "spec": {"interactive": false},
    });
    person.set_env("KUBERNETES_EXEC_INFO", info.to_string());
    person.write("token", "opaque");
    let entries = ["ci/app", "ci/app --secret app", "--secret ci/app", "ci/app --token-file token"];
    for arguments in entries {
        assert_has(&call(&person, arguments).failure().stderr, "add --context NAME");
    }
    assert_eq!(call(&person, "--token-file token").success().token(), "opaque");
}

#[test]
fn the_context_may_use_kubecred_or_another_plugin() {
    let Some(mut world) = World::start(&[]) else { return };
    world.add_account("app");
    through_a_foreign_plugin(&mut world);
    through_another_account(&mut world);
    through_rancher(&mut world);
}

fn through_a_foreign_plugin(world: &mut World) {
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": world.lab.admin_token()},
    });
    world.person.add_script("tsh", &format!("echo run >> \"$HOME/runs\"\necho '{credential}'"));
    world.add_context("cloud", exec("tsh kube credentials"));
    let token = world.token("default/app --context cloud");
    assert!(world.accepts(&token));
    assert_eq!(world.token("default/app --context cloud"), token);
    assert_ne!(world.token("default/app --context cloud --ttl 20m"), token);
    assert_eq!(fs::read_to_string(world.person.home().join("runs")).unwrap(), "run\n");
    assert_has(
        &world.person.kubecred(&["keys", "status", "--context=cloud"]).success().stdout,
        "steady",
    );
}

fn through_another_account(world: &mut World) {
    world.lab.grant_cluster_admin("system:serviceaccount:default:app");
    world.add_context("app", exec("kubecred-exec service-account default/app --context cloud"));
    world.add_context("last", exec("kubecred-exec service-account default/default --context app"));
    assert_eq!(world.whoami("last"), "system:serviceaccount:default:default");
}

fn through_rancher(world: &mut World) {
    let rancher = Rancher::start(Generation::V2_12);
    let ann = rancher.add_user("ann");
    rancher.add_cluster(Cluster::new("c-1", "prod").backed_by(&world.lab));
    world.lab.grant_cluster_admin(&ann.id);
    let proxy = format!("{}/k8s/clusters/c-1", rancher.url());
    let cluster = json!({"server": proxy, "certificate-authority": rancher.ca_file()});
    let user = exec(&format!("kubecred-exec token --server {} --cluster c-1", rancher.host()));
    world.person.write("rancher.yaml", kubeconfig(&cluster, &[("prod".into(), user)]));

    let arguments = "default/app --kubeconfig rancher.yaml";
    assert_has(&world.call(arguments).failure().stderr, "kubecred login");
    world.person.login(&rancher, &ann);
    let token = world.token(arguments);
    assert!(world.accepts(&token));
    let parent = rancher.tokens().into_iter().find(|token| token.cluster.as_deref() == Some("c-1"));
    let history = ["history", "-o", "json", "--token", &parent.unwrap().name];
    let made_with_parent = world.person.kubecred(&history).success().json();
    let last = made_with_parent.as_array().unwrap().last().unwrap();
    assert_eq!(last["account"], "default/app");

    world.add_legacy_secret("app", "app");
    let stderr = world.call(&format!("{arguments} --secret app")).failure().stderr;
    assert_has(&stderr, "reaches the API server directly");

    // Rancher's proxy refuses the account's token, which must not be taken for a revocation.
    rancher.clear_requests();
    wait_until("two checks", PATIENCE, || {
        assert_eq!(world.token(arguments), token);
        rancher.requests().iter().filter(|it| it.path.ends_with("/app/token")).count() >= 2
    });
    world.person.kubecred(&["logout", &rancher.host()]).success();
    assert_has(&world.call(arguments).failure().stderr, "kubecred login");
    world.person.login(&rancher, &ann);
    assert_ne!(world.token(arguments), token);
    world.person.kubecred(&["logout", "--all"]).success();
}

/// The daemon cannot run the context's plugin, so only a caller can get the lease replaced.
#[test]
fn a_plugin_whose_token_has_ended_runs_again_only_for_a_rotation() {
    let Some(mut world) = World::start(&[]) else { return };
    world.person.set_env("KUBECRED_LOG", "debug");
    world.add_account("app");
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": world.lab.admin_token(), "expirationTimestamp": "%s"},
    });
    let end = "$(date -u -d '15 seconds' +%FT%TZ)";
    world.person.add_script("tsh", &format!("echo >> \"$HOME/runs\"; printf '{credential}' {end}"));
    world.add_context("cloud", exec("tsh kube credentials"));
    let runs = || fs::read_to_string(world.person.home().join("runs")).unwrap().lines().count();
    let token = |world: &World| world.token("default/app --context cloud");

    let (first, began) = (token(&world), Instant::now());
    let is_checked = || crate::support::has_passed_a_check(&world.person);
    while began.elapsed() < Duration::from_secs(35) || !is_checked() {
        assert!(began.elapsed() < kubecred_testbed::PATIENCE, "the lease was not checked");
        assert_eq!(token(&world), first);
        sleep(Duration::from_secs(2));
    }
    assert_eq!(runs(), 1);

    world.lab.rotate(Phase::Two);
    wait_until("the new key", A_MINUTE, || key_of(&token(&world)) != key_of(&first));
    assert!(runs() > 1);
    world.lab.rotate(Phase::Three);
    assert!(world.accepts(&token(&world)) && !world.accepts(&first));
}

#[test]
fn a_plugin_that_is_never_cached_runs_once_for_each_call() {
    let Some(mut world) = World::start(&[]) else { return };
    world.add_account("app");
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": world.lab.admin_token()},
    });
    world.person.add_script("cloud", &format!("echo run >> \"$HOME/runs\"\necho '{credential}'"));
    world.add_context("unknown", exec("cloud"));
    // This plugin changes its own key in every run.
    world.add_context("changing", exec("kubecred-exec wrap --key-file ~/runs -- cloud"));
    for (index, context) in ["unknown", "unknown", "changing", "changing"].iter().enumerate() {
        assert!(world.accepts(&world.token(&format!("default/app --context {context}"))));
        let runs = fs::read_to_string(world.person.home().join("runs")).unwrap();
        assert_eq!(runs.lines().count(), index + 1, "{context}");
    }
}

#[test]
fn an_unknown_plugin_leaves_no_lease_behind() {
    let Some(mut world) = World::start(&[]) else { return };
    world.add_account("app");
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": world.lab.admin_token()},
    });
    world.person.add_script("cloud", &format!("echo '{credential}'"));
    world.add_context("unknown", exec("cloud"));
    assert!(world.accepts(&world.token("default/app --context unknown")));
    assert_eq!(world.status()["leases"], json!([]));
}
