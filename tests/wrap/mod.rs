//! `wrap`, around small scripts that stand for cloud plugins.

mod identity;
mod output;
mod real_plugins;

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubecred_testbed::{Lab, PATIENCE, Person, Terminal, Tool, tools, wait_until};
use serde_json::json;

use crate::support::{assert_has, distinct, person};

const WRAP: [&str; 4] = ["wrap", "--key-env=WHO", "--", "cloud"];

/// A plugin that runs `before`, then prints `token-N` on its Nth run, good for `seconds`.
fn with_plugin(before: &str, seconds: i64) -> Person {
    let person = person();
    let script = format!(
        r#"echo "$PPID" >> "$HOME/runs"; token=token-$(wc -l < "$HOME/runs"); {before}
        printf '{{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{{"token":"%s","expirationTimestamp":"%s"}}}}' \
            "$token" "$(date -u -d '{seconds} seconds' +%FT%TZ)""#
    );
    person.add_script("cloud", &script);
    person
}

fn runs(person: &Person) -> Vec<String> {
    fs::read_to_string(person.home().join("runs"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn token(person: &Person) -> String {
    person.plugin(&WRAP).success().token()
}

#[test]
fn a_slow_plugin_runs_once_for_fifty_cold_callers_and_not_in_the_daemon() {
    let person = with_plugin("sleep 0.8", 900);
    let calls: Vec<_> = (0..50).map(|_| person.spawn("kubecred-exec", &WRAP)).collect();
    let callers: Vec<_> = calls.iter().map(|call| call.pid().to_string()).collect();
    let tokens: Vec<_> = calls.into_iter().map(|call| call.wait().success().token()).collect();
    assert_eq!((distinct(&tokens), runs(&person).len()), (1, 1));
    assert!(callers.contains(&runs(&person)[0]));
}

#[test]
fn a_steady_caller_never_runs_the_plugin_again() {
    let person = with_plugin("sleep 0.8", 40);
    let (mut callers, mut tokens) = (Vec::new(), vec![token(&person)]);
    wait_until("two renewals", PATIENCE, || {
        let call = person.spawn("kubecred-exec", &WRAP);
        callers.push(call.pid().to_string());
        tokens.push(call.wait().success().token());
        sleep(Duration::from_secs(1));
        distinct(&tokens) == 3
    });
    assert!(
        runs(&person).len() == 3 && runs(&person).iter().all(|parent| !callers.contains(parent))
    );
}

#[test]
fn while_the_plugin_fails_the_valid_token_is_served_and_no_browser_opens() {
    let person =
        with_plugin(r#"[ "$token" = token-1 ] || { "$BROWSER" http://login.test; exit 3; }"#, 30);
    let first = person.plugin(&WRAP).success();
    while first.expires_at().duration_since(jiff::Timestamp::now()).as_secs() > 4 {
        assert_eq!(token(&person), "token-1");
        sleep(Duration::from_millis(500));
    }
    assert!((2..=3).contains(&runs(&person).len()) && person.opened_urls().is_empty());
    wait_until("the token's end", PATIENCE, || jiff::Timestamp::now() > first.expires_at());
    assert_has(&person.plugin(&WRAP).failure().stderr, "exit status: 3");
}

#[test]
fn a_hung_plugin_is_stopped_with_its_children() {
    // The call ends only when the `sleep` has let go of its stderr.
    let person = with_plugin("sleep 600", 900);
    assert_has(
        &person.plugin(&["wrap", "--key-env=WHO", "--timeout=1s", "--", "cloud"]).failure().stderr,
        "timed out",
    );
    let earlier_runs = runs(&person).len();
    let mut cancelled = person.spawn("kubecred-exec", &["wrap", "--timeout=10m", "--", "cloud"]);
    wait_until("the second run", PATIENCE, || runs(&person).len() == earlier_runs + 1);
    cancelled.signal(kubecred_testbed::process::Signal::TERM);
    assert_has(&cancelled.wait().failure().stderr, "cancelled");
}

#[test]
fn a_signal_stops_a_plugin_that_has_only_just_started() {
    for signal in ["TERM", "INT"] {
        // The call ends only when the `sleep` has let go of its stderr.
        let person = with_plugin(&format!("kill -{signal} $PPID; sleep 600"), 900);
        let outcome = person.plugin(&["wrap", "--timeout=10m", "--", "cloud"]);
        assert_has(&outcome.failure().stderr, "cancelled");
    }
}

#[test]
fn a_plugin_that_calls_itself_is_an_error() {
    let person = with_plugin("kubecred-exec wrap --key-env=WHO -- cloud || exit", 900);
    assert_has(&person.plugin(&WRAP).failure().stderr, "leads back to itself");
}

#[test]
fn a_plugin_that_needs_a_person_gets_the_terminal_but_never_a_pipe() {
    let person =
        with_plugin(r"printf 'MFA code: ' >&2; read -r token; token=${token:-nothing}", 900);
    let mut terminal = Terminal::start(person.on_terminal("kubecred-exec", &WRAP));
    terminal.expect("MFA code: ");
    terminal.send_line("123456");
    terminal.expect(r#""token":"123456""#);
    assert_eq!(
        person
            .plugin_with_stdin(&["wrap", "--", "cloud", "piped"], "kind: Pod\n")
            .success()
            .token(),
        "nothing"
    );
}

#[test]
fn output_is_passed_on_or_refused_as_a_client_would() {
    let person = person();
    let wrap = |name: &str, script: &str| {
        person.add_script(name, script);
        person.plugin(&["wrap", "--key-env=WHO", "--", name])
    };
    let printing = |status| {
        format!(
            "printf %s '{}'",
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})
        )
    };
    let pair = json!({"clientCertificateData": "cert\n", "clientKeyData": "key\n"});
    let status = wrap("pair", &printing(pair)).success().json()["status"].clone();
    assert_eq!((&status["clientKeyData"], &status["token"]), (&json!("key\n"), &json!(null)));
    let past = json!({"token": "old", "expirationTimestamp": "2001-01-01T00:00:00+02:00"});
    assert_eq!(wrap("past", &printing(past)).success().token(), "old");
    let lingering =
        format!("sleep 100 2>/dev/null & echo $! > sleeper; {}", printing(json!({"token": "t"})));
    assert_eq!(wrap("lingering", &lingering).success().token(), "t");
    person.run("sh", &["-c", "kill $(cat sleeper)"]).success();
    assert_has(
        &wrap("half", &printing(json!({"clientKeyData": "key"}))).failure().stderr,
        "a key without its certificate",
    );
    assert_has(&wrap("empty", &printing(json!({"token": ""}))).failure().stderr, "neither");
    assert_has(&wrap("endless", "exec yes").failure().stderr, "limit of 1 MiB");
    assert_has(&person.plugin(&["wrap", "--", "absent"]).failure().stderr, "cannot run `absent`");
}

/// A person whose kubeconfig wraps a plugin that prints the token in `~/token`.
fn with_context(lab: &Lab, provides_cluster_info: bool) -> Person {
    let mut person = with_plugin(r#"token=$(cat "$HOME/token")"#, 900);
    person.set_env("KUBECRED_LOG", "debug");
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "kubecred-exec", "args": WRAP,
        "interactiveMode": "Never", "provideClusterInfo": provides_cluster_info,
    });
    person.write_kubeconfig(&json!({
        "current-context": "lab", "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "cloud"}}],
        "clusters": [{"name": "lab", "cluster": {"server": lab.url(), "certificate-authority": lab.pki().ca_file()}}],
        "users": [{"name": "cloud", "user": {"exec": exec}}],
    }).to_string());
    person
}

#[test]
fn with_no_cluster_to_ask_a_client_gets_a_new_token_after_a_401() {
    let (Some(lab), Some(_)) = (Lab::start(), tools::require(Tool::Kubectl)) else { return };
    let person = with_context(&lab, false);
    let get = || person.kubectl(&["get", "--raw=/api"]);
    person.write("token", "revoked");
    get().failure();
    person.write("token", lab.admin_token());
    // This kubectl is served the revoked token, and runs the plugin again after its 401.
    get().failure();
    let earlier_runs = runs(&person).len();
    for _ in 0..3 {
        get().success();
    }
    assert_eq!(runs(&person).len(), earlier_runs);
}

#[test]
fn a_token_that_the_cluster_refuses_is_replaced() {
    let (Some(lab), Some(_)) = (Lab::start(), tools::require(Tool::Kubectl)) else { return };
    let person = with_context(&lab, true);
    let works = || person.kubectl(&["get", "--raw=/api"]).code == 0;
    person.write("token", "revoked");
    assert!(!works());
    person.write("token", lab.admin_token());
    wait_until("the replacement", PATIENCE, works);
    // A good token passes its checks.
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(33) || !crate::support::has_passed_a_check(&person)
    {
        assert!(began.elapsed() < PATIENCE, "the token was not checked");
        assert!(works());
        sleep(Duration::from_secs(3));
    }
    assert_eq!(runs(&person).len(), 2);
}
