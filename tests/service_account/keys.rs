//! How `keys` handles mistyped names, tokens that are stuck on an old key, and interruptions.

use kubecred_testbed::lab::Phase;
use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{Cluster, Fault};
use kubecred_testbed::{Generation, Outcome, PATIENCE, Rancher, wait_until};
use serde_json::json;

use super::world::{NAMESPACE, World, words};
use crate::support::{CLUSTER, assert_has, person};

fn keys(world: &World, arguments: &str) -> Outcome {
    world.person.kubecred(&words(&format!("keys {arguments}")))
}

#[test]
fn nothing_on_an_old_key_is_passed_over() {
    let Some(mut world) = World::start(&[]) else { return };
    world.add_account("app");
    let old = world.add_legacy_secret("app", "app");
    world.person.write("token", &old);
    world.token("--token-file token");
    world.token("--secret default/app");
    mistyped_names_are_errors(&world);

    world.lab.rotate(Phase::Three);
    world.lab.stop_controllers();
    dead_leases_show_with_their_own_advice(&world);
    an_interruption_puts_the_token_back(&world, &old);
    nohup_keeps_it_going(&world);
    an_empty_secret_is_listed(&world);
}

/// Through Rancher's proxy, where requests can be made to fail, and with no daemon.
#[test]
fn an_outage_empties_at_most_one_secret() {
    let Some(mut world) = World::start(&[]) else { return };
    world.add_account("app");
    let names = ["first", "second"];
    let old = names.map(|name| world.add_legacy_secret(name, "app"));
    let rancher = Rancher::start(Generation::V2_12);
    let ann = rancher.add_user("ann");
    world.lab.grant_cluster_admin(&ann.id);
    world.lab.rotate(Phase::Three);
    world.lab.stop_controllers();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&world.lab));
    let mut person = person();
    person.set_env("KUBECRED_DAEMON", "off");
    person.write_kubeconfig(&rancher.kubeconfig(&ann, CLUSTER));
    let refresh = || {
        let arguments = words("keys refresh-legacy --yes --service-account default/app");
        person.kubecred(&arguments).failure().stderr
    };

    rancher.inject(Fault::LoseReply.on("PATCH").times(1));
    rancher.inject(Fault::BadGateway.on("PATCH").times(1));
    assert_has(&refresh(), "stopped at default/first: it keeps its old token");
    assert_eq!(names.map(|name| world.secret_token(name)), old);

    rancher.inject(Fault::LoseReply.on("PATCH").times(1));
    rancher.inject(Fault::BadGateway.on("PATCH"));
    assert_has(&refresh(), "stopped at default/first: it may have no token now");
    assert_eq!(names.map(|name| world.secret_token(name)), ["", &old[1]]);
}

fn mistyped_names_are_errors(world: &World) {
    for (arguments, expected) in [
        ("status --old-key typo", "--old-key typo matches no key"),
        ("status -n typo --service-account default/app", "there is no namespace typo"),
        ("refresh-legacy -n typo --service-account default/app", "there is no namespace typo"),
    ] {
        let outcome = keys(world, arguments);
        assert_eq!(outcome.code, 1);
        assert_has(&outcome.stderr, expected);
    }
    for command in ["status", "refresh-legacy"] {
        let outcome = keys(world, &format!("{command} -n default --service-account default/app"));
        assert_has(&outcome.success().stdout, "in namespace default");
    }
}

fn dead_leases_show_with_their_own_advice(world: &World) {
    let outcome = keys(world, "status --no-secrets --service-account default/app");
    assert_eq!(outcome.code, 3, "{}", outcome.stderr);
    assert_has(&outcome.stdout, "dead: its key is gone");
    assert_has(&outcome.stdout, "1 file-backed token. Replace the file");
    assert!(!outcome.stdout.contains("within a minute"), "{}", outcome.stdout);
}

fn an_interruption_puts_the_token_back(world: &World, old: &str) {
    for signal in [Signal::INT, Signal::TERM] {
        let arguments = words("keys refresh-legacy --yes --service-account default/app");
        let mut refresh = world.person.spawn("kubecred", &arguments);
        wait_until("the token to be removed", PATIENCE, || world.secret_token("app").is_empty());
        refresh.signal(signal);
        let stderr = refresh.wait().failure().stderr;
        assert_has(&stderr, "Waiting for the controller manager");
        assert_has(&stderr, "interrupted: the old token of default/app was put back");
        assert_eq!(world.secret_token("app"), old);
    }
}

fn nohup_keeps_it_going(world: &World) {
    let arguments = words("kubecred keys refresh-legacy --yes --service-account default/app");
    let mut refresh = world.person.spawn("nohup", &arguments);
    wait_until("the token to be removed", PATIENCE, || world.secret_token("app").is_empty());
    refresh.signal(Signal::HUP);
    assert_has(&refresh.wait().failure().stderr, "stopped: default/app got no new token");
}

fn an_empty_secret_is_listed(world: &World) {
    let annotations = json!({"kubernetes.io/service-account.name": "app"});
    let secret = json!({
        "metadata": {"name": "hollow", "annotations": annotations},
        "type": "kubernetes.io/service-account-token",
    });
    world.lab.create(&format!("{NAMESPACE}/secrets"), &secret);
    for command in ["status", "refresh-legacy --dry-run"] {
        let outcome = keys(world, &format!("{command} --service-account default/app"));
        assert_has(&outcome.stdout, "with no token: default/hollow");
    }
}
