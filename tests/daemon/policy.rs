//! The policy's limits on tokens, in a daemon that keeps running while the file changes.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{Outcome, PATIENCE, Person, wait_until};
use serde_json::{Value, json};

use crate::support::{CLUSTER, Scene, assert_has, person};

const PROD: &str = "--cluster=c-m-abc123";
const TEN_MINUTES: Duration = Duration::from_mins(10);
/// A plugin whose token lasts as long as its argument says. With none, it states no expiry.
const CLOUD_PLUGIN: &str = r#"[ -z "$1" ] || expiry=$(date -u -d "$1" '+,"expirationTimestamp":"%FT%TZ"')
    printf '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"secret"%s}}' "$expiry""#;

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

/// Stops the daemon, and makes its stored tokens seem two minutes older.
pub fn age_stored_tokens(person: &Person) {
    fn age(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(age),
            Value::Object(fields) => {
                for (name, field) in fields {
                    if name == "issued_at" || name == "received_at" {
                        *field = (field.as_i64().unwrap() - 120_000).into();
                    }
                    age(field);
                }
            }
            // A source keeps its part of a login as JSON in a string.
            Value::String(text) if text.starts_with('{') => {
                let mut nested = serde_json::from_str(text).unwrap();
                age(&mut nested);
                *text = nested.to_string();
            }
            _ => {}
        }
    }
    person.kubecred(&["daemon", "stop"]).success();
    let path = person.kubecred_home().join("store/store.json");
    let mut store: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    age(&mut store["contents"]);
    fs::write(path, store.to_string()).unwrap();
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
    person.add_script("cloud", CLOUD_PLUGIN);
    let cached = |life: &str| person.plugin(&["wrap", "--key-env=WHO", "--", "cloud", life]);
    let uncached = |life: &str| person.plugin(&["wrap", "--", "cloud", life]);
    cached("12 hours").success();
    set_policy(&person, "max-token-ttl = '1h'");
    for call in [&cached as &dyn Fn(&str) -> Outcome, &uncached] {
        assert_has(&assert_refused(&person, call("12 hours"), "max-token-ttl"), "lasts 12h");
        assert_has(&assert_refused(&person, call(""), "max-token-ttl"), "no known expiry");
        assert_eq!(call("1 hour").success().token(), "secret");
    }

    // A refused token does not hide a corrected plugin until it expires.
    person.add_script("cloud", &format!("set -- \"$(cat \"$HOME/life\")\"\n{CLOUD_PLUGIN}"));
    person.write("life", "12 hours");
    assert_refused(&person, cached("from a file"), "max-token-ttl");
    person.write("life", "1 hour");
    age_stored_tokens(&person);
    cached("from a file").success();
}

#[test]
fn only_a_token_whose_scope_holds_is_served() {
    let scene @ Scene { person, rancher, .. } = &managed_scene().logged_in();
    let key = "allow-unscoped-tokens";
    let calls: [&[&str]; 3] = [&[], &["--cluster=local"], &[PROD]];
    for flags in calls {
        scene.token(flags);
    }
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
    // The refused token is replaced after a minute, and the new one's scope holds.
    age_stored_tokens(person);
    let made = rancher.tokens_created();
    let token = scene.token(&[PROD]);
    assert_eq!(rancher.token(&token).unwrap().cluster.as_deref(), Some(CLUSTER));
    assert_eq!(rancher.tokens_created(), made + 1);
}

#[test]
fn a_parent_credential_is_refused_whoever_fetches_it() {
    let Scene { person, rancher, .. } = &managed_scene().logged_in();
    person.kubecred(&["kubeconfig", "sync"]).success();
    let call = |flag| person.plugin(&["service-account", "ci/robot", flag]);
    set_policy(person, "allow-unscoped-tokens = false");
    assert_refused(person, call("--context=prod"), "allow-unscoped-tokens");

    person.add_script("cloud", CLOUD_PLUGIN);
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubecred-exec",
        "args": ["wrap", "--key-env=WHO", "--", "cloud", "12 hours"],
    });
    let cluster = json!({"server": rancher.url(), "certificate-authority": rancher.ca_file()});
    let config = json!({
        "apiVersion": "v1", "kind": "Config",
        "clusters": [{"name": "cloud", "cluster": cluster}],
        "users": [{"name": "cloud", "user": {"exec": exec}}],
        "contexts": [{"name": "cloud", "context": {"cluster": "cloud", "user": "cloud"}}],
    });
    person.write_kubeconfig(&config.to_string());
    set_policy(person, "max-token-ttl = '1h'");
    // The first call runs the plugin, and the second finds its token in the daemon.
    for _ in 0..2 {
        assert_refused(person, call("--context=cloud"), "max-token-ttl");
    }
}

#[test]
fn a_forbidden_login_makes_no_token_in_the_background_until_it_is_allowed_again() {
    for key in ["allow-skip-verify", "allow-unsealed-store"] {
        let scene @ Scene { person, rancher, ann } = &managed_scene();
        // The first token's replacement fails, so the daemon keeps trying it.
        rancher.inject(Fault::BadGateway.on("POST /v3/tokens"));
        let login = ["login", &rancher.host(), "-u", "ann", "--password-stdin", "--skip-verify"];
        person.kubecred_with_stdin(&login, &ann.password).success();
        scene.stop_daemon();
        rancher.clear_faults();
        let made = rancher.tokens_created();

        set_policy(person, &format!("{key} = false"));
        person.kubecred(&["daemon", "start"]).success();
        wait_until("the refused task", PATIENCE, || scene.log().contains(key));
        assert_eq!(rancher.tokens_created(), made);
        set_policy(person, "");
        wait_until("the replacement", PATIENCE, || rancher.tokens_created() > made);
    }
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
