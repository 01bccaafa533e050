//! Which tokens a guard covers, and how long the guard lasts.

use std::fs;

use kubecred_testbed::rancher::{Cluster, settings};
use serde_json::json;

use super::{DEV, Shell, UNANSWERABLE, is_guarded, log_in, plugin, scene};
use crate::support::{CLUSTER, Scene, assert_has};

const PROD: &[&str] = &["--cluster", CLUSTER];

#[test]
fn a_pattern_guards_its_clusters_and_every_token_that_could_reach_them() {
    let scene = scene(&["--confirm=pro*,c-m-db?"]);
    scene.rancher.add_cluster(Cluster::new("local", "management"));
    for flag in ["--cluster=c-m-abc123", "--cluster=c-m-db1", "--cluster=local", "--ttl=2h"] {
        assert!(is_guarded(&scene, &[flag]), "{flag}");
    }
    assert!(is_guarded(&scene, &["--cluster", "prod"]));
    assert!(!is_guarded(&scene, &["--cluster", DEV]));
    assert!(!is_guarded(&scene, &["--cluster", "dev"]));
    assert_eq!(scene.status()["logins"][0]["confirm"], json!(["c-m-db?", "pro*"]));
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "c-m-db?, pro*");

    scene.rancher.set_setting(settings::GENERATE_TOKEN, true);
    assert_has(&log_in(&scene, &[]).stderr, "also asked for any token that is not confined");
    assert!(is_guarded(&scene, &["--cluster", DEV, "--ttl=2h"]), "its scope does not hold");
}

#[test]
fn a_service_account_is_guarded_as_the_cluster_that_it_is_reached_through() {
    let scene = scene(&["--confirm=prod"]);
    let token_requests = |cluster: &str| {
        let is_one = |path: &str| path.contains(cluster) && path.ends_with("/robot/token");
        scene.rancher.requests().iter().filter(|request| is_one(&request.path)).count()
    };
    let call =
        |context| scene.person.plugin(&["service-account", "ci/robot", "--context", context]);
    assert!(!call("dev").stderr.contains(UNANSWERABLE));
    assert!(token_requests(DEV) > 0);
    for context in ["prod", "robot"] {
        assert_has(&call(context).failure().stderr, UNANSWERABLE);
    }
    assert_eq!(token_requests(CLUSTER), 0);

    let mut shell = Shell::new(&scene.person);
    shell.answer("kubecred approve robot", "y", 0);
    shell.run("kubecred-exec service-account ci/robot --context prod; true", 0);
    assert!(token_requests(CLUSTER) > 0);
}

#[test]
fn wrap_keeps_no_copy_of_an_approved_token_for_another_session() {
    let scene = scene(&["--confirm"]);
    // With no printed expiry, `wrap` would keep the credential for minutes.
    let print = r#"printf '{"apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential", "status": {"token": "%s"}}' "$token""#;
    let call = plugin(&scene, CLUSTER);
    scene.person.add_script("helper", &format!("token=$({call} -o token) && {print}"));
    scene.person.write("key", "");
    let wrap = ["wrap", "--key-file=key", "--", "helper"];
    let shown = Shell::new(&scene.person).answer(&format!("kubecred {}", wrap.join(" ")), "y", 0);
    assert_has(&shown, "ExecCredential");
    assert_has(&scene.person.plugin(&wrap).failure().stderr, UNANSWERABLE);
}

#[test]
fn a_renamed_cluster_stays_guarded() {
    let scene = scene(&["--confirm=prod"]);
    assert!(is_guarded(&scene, PROD));
    scene.rancher.remove_cluster(CLUSTER);
    scene.rancher.add_cluster(Cluster::new(CLUSTER, "europe"));
    scene.stop_daemon();
    let refused = scene.call(&["--cluster", CLUSTER, "--ttl=2h"]).failure();
    assert_has(&refused.stderr, &format!("{UNANSWERABLE} the request to use cluster europe"));
}

#[test]
fn later_logins_keep_the_guard_until_no_confirm() {
    let scene = scene(&["--confirm"]);
    assert_has(&log_in(&scene, &[]).stderr, "You will be asked");
    assert!(is_guarded(&scene, PROD));

    scene.person.kubecred(&["logout"]).success();
    scene.stop_daemon();
    let mut shell = Shell::new(&scene.person);
    shell.0.send_line(&format!(
        "{} --cacerts {}",
        plugin(&scene, CLUSTER),
        scene.rancher.ca_file()
    ));
    shell.0.expect("Password for ann: ");
    shell.answer(&scene.ann.password, "y", 0);
    assert!(is_guarded(&scene, PROD));

    let wrong = scene.rancher.add_user("bob");
    scene.rancher.deactivate_user(&wrong);
    scene.person.try_login(&scene.rancher, &wrong, &["--no-confirm"]).failure();
    assert!(is_guarded(&scene, PROD), "only a login that works removes the guard");
    log_in(&scene, &["--no-confirm", "--account=other"]);
    assert!(is_guarded(&scene, PROD));
    log_in(&scene, &["--no-confirm"]);
    assert!(!is_guarded(&scene, PROD));
}

#[test]
fn a_login_that_waited_at_its_prompt_keeps_a_guard_that_was_set_meanwhile() {
    let scene = scene(&[]);
    let mut shell = Shell::new(&scene.person);
    shell.0.send_line(&format!("kubecred login {} --username ann", scene.rancher.host()));
    shell.0.expect("Password for ann: ");
    log_in(&scene, &["--confirm"]);
    shell.0.send_line(&scene.ann.password);
    shell.0.expect("Logged in");
    assert!(is_guarded(&scene, PROD));
}

#[test]
fn an_empty_pattern_is_refused() {
    let scene = Scene::new();
    for flag in ["--confirm=", "--confirm=prod,"] {
        let refused = scene.person.try_login(&scene.rancher, &scene.ann, &[flag]).failure();
        assert_has(&refused.stderr, "a pattern cannot be empty");
    }
}

#[test]
fn the_configuration_guards_a_login_from_the_next_one_on() {
    let scene = scene(&[]);
    let config = format!("[servers.\"{}\"]\nconfirm = [\"prod\"]\n", scene.rancher.host());
    fs::create_dir_all(scene.person.kubecred_home().join("config")).unwrap();
    fs::write(scene.person.kubecred_home().join("config/config.toml"), config).unwrap();
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "from its next login");
    log_in(&scene, &[]);
    fs::remove_file(scene.person.kubecred_home().join("config/config.toml")).unwrap();
    assert!(is_guarded(&scene, PROD));
    assert!(!is_guarded(&scene, &["--cluster", DEV]));
}

#[test]
fn the_policy_guards_cached_tokens_whatever_the_login_says() {
    let mut scene = scene(&[]);
    scene.stop_daemon();
    let policy = scene.person.write("policy.toml", "");
    scene.person.set_env("KUBECRED_POLICY", policy);
    assert!(!is_guarded(&scene, PROD));
    scene.person.write("policy.toml", "confirm = [\"pro*\"]");
    assert!(is_guarded(&scene, PROD));
    log_in(&scene, &["--no-confirm"]);
    assert!(is_guarded(&scene, PROD));
    assert!(!is_guarded(&scene, &["--cluster", DEV]));
    assert_eq!(scene.status()["logins"][0]["confirm"], json!(["pro*"]));
}
