use std::time::Duration;

use kubecred_testbed::rancher::{Provider, Switch, settings};
use kubecred_testbed::{ConnectProxy, Generation, PATIENCE, Running, wait_until};

use crate::support::{CLUSTER, Scene, assert_has};

#[test]
fn every_generation_and_switch_does_the_whole_round() {
    let switched =
        [Switch::NoV3Public, Switch::NoV3Tokens, Switch::NoExtTokens, Switch::TokenHashing];
    let plain = Generation::ALL.map(|generation| (generation, None));
    for (generation, switch) in
        plain.into_iter().chain(switched.map(|it| (Generation::V2_15, Some(it))))
    {
        let scene = Scene::of(generation);
        switch.inspect(|switch| scene.rancher.switch_on(*switch));
        let scene = scene.logged_in();
        let lease = scene.rancher.token(&scene.token(&["--cluster", CLUSTER])).unwrap();
        assert_eq!(
            (lease.cluster.as_deref(), lease.live),
            (Some(CLUSTER), true),
            "{generation:?} {switch:?}"
        );
        let left = scene.status()["logins"][0]["seconds_left"].as_u64().unwrap();
        assert!((29 * 86_400..30 * 86_400).contains(&left), "{generation:?} {switch:?}: {left}");
        scene.person.kubecred(&["logout", &scene.rancher.host()]).success();
        assert_eq!(scene.rancher.live_tokens().len(), 0, "{generation:?} {switch:?}");
    }
}

#[test]
fn a_provider_is_never_guessed() {
    let scene = Scene::new();
    let bob = scene.rancher.add_user_with("CORP\\bob", " pä\"ss ", Provider::ActiveDirectory);
    let log_in = |more: &[&str]| scene.person.try_login(&scene.rancher, &bob, more);
    assert_has(&log_in(&[]).failure().stderr, "--auth-provider");
    assert_has(&log_in(&["--auth-provider=okta"]).failure().stderr, "not enabled");
    assert_eq!(scene.rancher.login_attempts(), 0);
    log_in(&["--auth-provider=activeDirectoryProvider"]).success();
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, bob.name);
}

#[test]
fn accounts_sit_side_by_side_and_a_new_user_drops_the_leases() {
    let scene = Scene::new().logged_in();
    let admin = scene.rancher.add_user("admin");
    scene.person.try_login(&scene.rancher, &admin, &["--account=admin"]).success();
    let user = |more: &[&str]| scene.rancher.token(&scene.token(more)).unwrap().user;
    assert_eq!(
        (user(&[]), user(&["--account=admin"])),
        (scene.ann.name.clone(), admin.name.clone())
    );
    assert_has(&scene.call(&["--account=other"]).failure().stderr, "--account other`");

    let (lease, old_login) = (scene.token(&[]), scene.status()["logins"][1]["id"].clone());
    scene.person.login(&scene.rancher, &scene.ann);
    assert_eq!(scene.token(&[]), lease);
    wait_until("the old login's deletion", PATIENCE, || {
        scene.rancher.token(old_login.as_str().unwrap()).is_none()
    });
    scene.person.login(&scene.rancher, &admin);
    assert_eq!(user(&[]), admin.name);
    wait_until("the last user's logout", PATIENCE, || scene.rancher.token(&lease).is_none());
    assert!(scene.rancher.token(&scene.token(&[])).unwrap().live);
}

fn short_logins() -> Scene {
    let scene = Scene::new();
    scene.rancher.set_setting(settings::KUBECONFIG_TTL, 1);
    scene
}

/// When the only login is due to be rolled.
fn stored_roll_time(scene: &Scene) -> jiff::Timestamp {
    let store = std::fs::read(scene.person.kubecred_home().join("store/store.json")).unwrap();
    let store: serde_json::Value = serde_json::from_slice(&store).unwrap();
    let roll_at = &store["contents"]["lifecycle"]["logins"][0][1]["standing"]["held"]["roll_at"];
    jiff::Timestamp::from_millisecond(roll_at.as_i64().unwrap()).unwrap()
}

#[test]
fn a_short_login_rolls_to_the_end_of_a_session() {
    let scene = short_logins();
    scene.rancher.set_setting(settings::SESSION_TTL, 120);
    let scene = scene.logged_in();
    let first = scene.rancher.tokens().remove(0);
    // The last call's proxy is of no use to the roll.
    scene.token(&[]);
    let roll_due = stored_roll_time(&scene);
    let closed = ConnectProxy::start().url();
    let mut astray = scene.person.command("kubecred-exec");
    Running::start(astray.args(scene.arguments(&[])).env("ALL_PROXY", closed)).wait().success();
    wait_until("the roll", PATIENCE, || scene.rancher.token(&first.name).is_none());
    let successor =
        scene.rancher.token(scene.status()["logins"][0]["id"].as_str().unwrap()).unwrap();
    let chain = successor.expires.unwrap().duration_since(first.created).unsigned_abs();
    // Rancher counts the ttl from the request's arrival, which a loaded machine delays.
    let delay = Duration::try_from(successor.created.duration_since(roll_due)).unwrap_or_default();
    assert!(
        chain <= Duration::from_hours(2) + Duration::from_secs(1) + delay
            && chain > Duration::from_mins(119)
    );
    assert_has(&successor.description, first.description.split(", ").nth(1).unwrap());
    scene.stop_daemon();
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().ttl, Some(Duration::from_mins(1)));
}

#[test]
fn a_rolling_login_ends_when_unused() {
    let scene = short_logins();
    scene.rancher.set_setting(settings::SESSION_IDLE_TTL, 1);
    let scene = scene.logged_in();
    wait_until("the idle limit", PATIENCE, || scene.status()["logins"][0]["state"] == "ended");
    assert_eq!(scene.rancher.tokens_created(), 2, "the first token and its replacement");
    assert_has(&scene.call(&[]).failure().stderr, "kubecred login");
}

#[test]
fn policy_forbids_rolling_rotation_and_a_plain_store() {
    let with_policy = |text: &str| {
        let mut scene = short_logins();
        let path = scene.person.write("policy.toml", text);
        scene.person.set_env("KUBECRED_POLICY", path);
        scene
    };
    let refusal =
        |scene: &Scene| scene.person.try_login(&scene.rancher, &scene.ann, &[]).failure().stderr;
    let scene =
        with_policy("\u{feff}allow-rolling-login = false\r\nallow-key-rotation = false\r\n")
            .logged_in();
    let login = &scene.status()["logins"][0];
    assert!(login["rolling"] == false && login["seconds_left"].as_u64().unwrap() < 60, "{login}");
    let rotate = ["login", &scene.rancher.host(), "--token-stdin", "--rotate"];
    assert_has(
        &scene.person.kubecred_with_stdin(&rotate, "token-a:b").failure().stderr,
        "policy forbids",
    );
    assert_has(
        &refusal(&with_policy("allow-unsealed-store = false")),
        "policy forbids an unsealed store",
    );
    assert_has(&refusal(&with_policy("allow-roling-login = false")), "allow-roling-login");
}
