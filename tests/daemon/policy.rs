//! The policy's limits on tokens, in a daemon that keeps running while the file changes.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{Outcome, Person};
use serde_json::json;

use crate::support::{CLUSTER, Scene, assert_has, person};

const PROD: &str = "--cluster=c-m-abc123";
const TEN_MINUTES: Duration = Duration::from_mins(10);

/// Call it before the person's daemon starts.
pub fn add_empty_policy(person: &mut Person) {
    person.set_env("KUBECRED_POLICY", person.write("policy.toml", ""));
    set_policy(person, "");
}

/// The file gets the same old date each time, so the daemon caches it and must notice the change.
pub fn set_policy(person: &Person, text: &str) {
    let file = File::options().write(true).open(person.write("policy.toml", text)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// Returns the error.
#[track_caller]
pub fn assert_refused(person: &Person, outcome: Outcome, key: &str) -> String {
    let outcome = outcome.failure();
    assert_eq!(outcome.stdout, "");
    let path = person.home().join("policy.toml");
    assert_has(&outcome.stderr, &format!("({key} in {})", path.display()));
    outcome.stderr
}

fn managed_scene() -> Scene {
    let mut scene = Scene::new();
    add_empty_policy(&mut scene.person);
    scene
}

#[test]
fn a_lower_ttl_replaces_cached_tokens_and_caps_new_ones() {
    let scene @ Scene { person, rancher, .. } = &managed_scene().logged_in();
    let life = |flags: &[&str]| rancher.remaining_life(&scene.token(flags));
    let calls: [&[&str]; 3] = [&[PROD], &[PROD, "--ttl=720h"], &[PROD, "--min-ttl=8m"]];
    assert!(calls.iter().all(|flags| life(flags) > TEN_MINUTES));
    let daemon = person.daemon_pid();

    set_policy(person, "max-token-ttl = '10m'");
    assert!(calls.iter().all(|flags| life(flags) <= TEN_MINUTES));
    assert_refused(person, scene.call(&[PROD, "--min-ttl=10m"]), "max-token-ttl");
    let exported = person.kubecred(&["export", "--rancher", &rancher.host(), "--", "true"]);
    assert_has(&exported.success().stderr, "the token lasts only 10m");
    person.kubecred(&["kubeconfig", "sync"]).success();
    let once = ["export", "--once", "--ttl=8h", "--allow-wider-access"];
    let kubeconfig = person.kubecred(&once).success().stdout;
    let token = rancher.live_tokens().into_iter().find(|it| kubeconfig.contains(&it.bearer));
    assert!(rancher.remaining_life(&token.unwrap().bearer) <= TEN_MINUTES);
    assert_eq!(person.daemon_pid(), daemon);
}

#[test]
fn an_api_key_that_is_served_as_it_is_has_no_known_expiry() {
    let scene @ Scene { person, rancher, ann } = &managed_scene();
    let key = rancher.create_key(ann, &ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() });
    let login = ["login", &rancher.host(), "--token-stdin", "--cacerts", &rancher.ca_file(), PROD];
    person.kubecred_with_stdin(&login, &key.bearer).success();
    assert_eq!(scene.token(&[PROD]), key.bearer);
    set_policy(person, "max-token-ttl = '1h'");
    assert_has(&assert_refused(person, scene.call(&[PROD]), "max-token-ttl"), "no known expiry");
}

#[test]
fn a_wrapped_plugins_token_is_refused_unless_it_is_short_enough() {
    let mut person = person();
    add_empty_policy(&mut person);
    let script = r#"[ -z "$1" ] || expiry=$(date -u -d "$1" '+,"expirationTimestamp":"%FT%TZ"')
        printf '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"secret"%s}}' "$expiry""#;
    person.add_script("cloud", script);
    let cached = |life: &str| person.plugin(&["wrap", "--key-env=WHO", "--", "cloud", life]);
    let uncached = |life: &str| person.plugin(&["wrap", "--", "cloud", life]);
    cached("12 hours").success();
    set_policy(&person, "max-token-ttl = '1h'");
    for call in [&cached as &dyn Fn(&str) -> Outcome, &uncached] {
        assert_has(&assert_refused(&person, call("12 hours"), "max-token-ttl"), "lasts 12h");
        assert_has(&assert_refused(&person, call(""), "max-token-ttl"), "no known expiry");
        assert_eq!(call("1 hour").success().token(), "secret");
    }
}

#[test]
fn only_a_token_whose_scope_holds_is_served() {
    let scene @ Scene { person, rancher, .. } = &managed_scene().logged_in();
    let key = "allow-unscoped-tokens";
    let calls: [&[&str]; 3] = [&[], &["--cluster=local"], &[PROD]];
    calls.iter().for_each(|flags| drop(scene.token(flags)));
    set_policy(person, "allow-unscoped-tokens = false");
    let made = rancher.tokens_created();
    for (flags, reason) in calls.iter().zip(["convert", "`local`", "kubeconfig-generate-token"]) {
        assert_has(&assert_refused(person, scene.call(flags), key), reason);
    }
    let export = ["export", "--rancher", &rancher.host(), "--", "true"];
    assert_refused(person, person.kubecred(&export), key);
    assert_refused(person, person.kubecred(&["admin", "tokens", "--server", &rancher.host()]), key);
    assert_eq!(rancher.tokens_created(), made);

    // Commands that leave the login in the daemon still work.
    rancher.set_setting("kubeconfig-generate-token", false);
    person.kubecred(&["kubeconfig", "sync"]).success();
    // A new daemon reads the setting at once.
    scene.stop_daemon();
    let token = scene.token(&[PROD, "--ttl=2h"]);
    assert_eq!(rancher.token(&token).unwrap().cluster.as_deref(), Some(CLUSTER));
}

#[test]
fn skipping_verification_is_refused_by_flag_saved_login_and_kubeconfig() {
    let scene @ Scene { person, rancher, ann } = &managed_scene();
    let (key, host) = ("allow-skip-verify", rancher.host());
    let login = ["login", &host, "-u", "ann", "--password-stdin", "--skip-verify"];
    person.kubecred_with_stdin(&login, &ann.password).success();
    person.kubecred(&["kubeconfig", "sync"]).success();
    scene.token(&[PROD]);

    set_policy(person, "allow-skip-verify = false");
    let attempts = rancher.login_attempts();
    assert_refused(person, person.kubecred_with_stdin(&login, &ann.password), key);
    assert_eq!(rancher.login_attempts(), attempts);
    assert_refused(person, scene.call(&[PROD, "--skip-verify"]), key);
    assert_refused(person, scene.call(&[PROD]), key);
    assert_refused(person, person.kubecred(&["tokens", "list"]), key);

    person.login(rancher, ann);
    scene.token(&[PROD]);
    assert_refused(person, person.kubecred(&["whoami"]), key);
    assert_refused(person, person.kubecred(&["export", "--once"]), key);
    assert_refused(person, person.plugin(&["service-account", "ci/robot", "--context=prod"]), key);
    let cluster = json!({"server": rancher.url(), "insecure-skip-tls-verify": true});
    let info = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "spec": {"cluster": cluster}});
    let (info, server) = (format!("KUBERNETES_EXEC_INFO={info}"), format!("--server={host}"));
    assert_refused(
        person,
        person.run("env", &[&info, "kubecred-exec", "token", &server, PROD]),
        key,
    );
}

#[test]
fn export_and_ssh_are_refused_and_a_running_export_gets_no_more() {
    let scene @ Scene { person, rancher, .. } = &managed_scene().logged_in();
    rancher.set_setting("kubeconfig-generate-token", false);
    person.kubecred(&["kubeconfig", "sync"]).success();
    let command = person.on_terminal("kubecred", &["export", "--dir=out", "--allow-wider-access"]);
    let mut running = kubecred_testbed::Terminal::start(command);
    running.expect("Exported");
    set_policy(person, "allow-export = false");
    running.expect("allow-export");
    for arguments in [
        &["export", "--once"][..],
        &["export", "--", "true"],
        &["export", "--rancher", &rancher.host(), "--", "true"],
        &["ssh", "host.invalid"],
    ] {
        assert_refused(person, person.kubecred(arguments), "allow-export");
    }
    scene.token(&[PROD]);
}

#[test]
fn a_policy_that_stops_every_token_lets_logout_work() {
    let forbids_all = "allow-unsealed-store = false\nallow-skip-verify = false";
    for (text, cause) in [("allow-exprt = false", "allow-exprt"), (forbids_all, "unsealed store")] {
        for restarts in [false, true] {
            let scene @ Scene { person, rancher, ann } = &managed_scene().logged_in();
            scene.token(&[PROD]);
            set_policy(person, text);
            if restarts {
                scene.stop_daemon();
            }
            assert_has(&scene.call(&[PROD]).failure().stderr, cause);
            assert_has(&person.try_login(rancher, ann, &[]).failure().stderr, cause);
            person.kubecred(&["logout", &rancher.host()]).success();
            assert!(rancher.live_tokens().is_empty());
        }
    }
}

#[test]
fn a_deleted_policy_allows_nothing_and_a_corrected_one_needs_no_restart() {
    let scene = managed_scene().logged_in();
    let token = scene.token(&[PROD]);
    fs::remove_file(scene.person.home().join("policy.toml")).unwrap();
    assert_has(&scene.call(&[PROD]).failure().stderr, "cannot read the policy file");
    set_policy(&scene.person, "");
    assert_eq!(scene.token(&[PROD]), token);
}
