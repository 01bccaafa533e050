//! Who is asked, and what an answer covers.

use std::fs;

use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{PATIENCE, Terminal, Tool, tools, wait_until};

use super::{DEV, Shell, UNANSWERABLE, is_guarded, log_in, plugin, scene};
use crate::support::{CLUSTER, assert_has};

#[test]
fn an_approval_covers_one_session_and_one_cluster() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene(&["--confirm"]);
    scene.person.write("a\u{1b}[2Jb/file", "");
    let mut shell = Shell::new(&scene.person);
    let question = shell.start_asked("cd a*b && kubectl --context prod api-versions");
    for part in [&format!("prod ({CLUSTER})"), "User: ann", "kubectl \u{2190} sh", r"a\u{1b}[2Jb"] {
        assert_has(&question, part);
    }
    shell.run("y", 0);
    shell.run("kubectl --context prod api-versions", 0);
    shell.run("kubecred whoami --context prod", 0);
    assert_has(&shell.start_asked(&plugin(&scene, DEV)), "Cluster: dev");
    assert!(is_guarded(&scene, &["--cluster", CLUSTER]), "the token is cached by now");
    Shell::new(&scene.person).answer(&plugin(&scene, CLUSTER), "y", 0);
}

#[test]
fn one_approval_covers_a_clusters_name_and_its_id() {
    let scene = scene(&["--confirm"]);
    let mut shell = Shell::new(&scene.person);
    shell.answer(&plugin(&scene, "prod"), "y", 0);
    shell.run(&plugin(&scene, CLUSTER), 0);
}

#[test]
fn a_terminal_shows_one_question_at_a_time() {
    let scene = scene(&["--confirm"]);
    let [prod, dev] = [CLUSTER, DEV].map(|id| format!("{} -o token > {id}", plugin(&scene, id)));
    let mut shell = Shell::new(&scene.person);
    let first = shell.start_asked(&format!("{prod} & {dev} & wait"));
    let is_other_waiting = || shell.0.transcript().contains("kubecred: waiting for");
    wait_until("the other caller's notice", PATIENCE, is_other_waiting);
    assert_eq!(shell.0.transcript().matches(super::QUESTION).count(), 1);
    shell.answer("n", "y", 0);
    let has_token = |id| !fs::read(scene.person.home().join(id)).unwrap().is_empty();
    let is_dev_denied = first.contains("Cluster: dev");
    assert_eq!([CLUSTER, DEV].map(has_token), [is_dev_denied, !is_dev_denied]);
}

#[test]
fn an_export_of_two_clusters_asks_for_each_and_records_no_denial() {
    let scene = scene(&["--confirm"]);
    let mut shell = Shell::new(&scene.person);
    shell.start_asked("kubecred export --context prod --context dev -- true");
    shell.answer("y", "y", 0);
    let history = scene.person.kubecred(&["history"]).success().stdout;
    assert_eq!(["exported", "denied"].map(|result| history.matches(result).count()), [2, 0]);
}

#[test]
fn kubectls_retries_do_not_ask_again_after_a_denial_or_a_timeout() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene(&["--confirm"]);
    let mut shell = Shell::new(&scene.person);
    assert_has(&shell.answer("kubectl --context prod get pods", "n", 1), "was denied");
    assert_has(&scene.status()["failures"][0]["message"].to_string(), "was denied");
    shell.answer("kubecred approve", "y", 0);
    assert_eq!(scene.status()["failures"], serde_json::json!([]));
    shell.run("kubectl --context prod api-versions", 0);

    shell.start_asked("KUBECRED_PROMPT=1s kubectl --context dev get pods");
    let shown = shell.0.expect("[exit 1]");
    assert_has(&shown, "was not answered");
    assert!(!shown.contains(super::QUESTION), "{shown}");
}

#[cfg(target_os = "linux")]
#[test]
fn fifty_callers_cause_one_question_and_delay_no_other_cluster() {
    let scene = scene(&["--confirm=prod"]);
    let (mut shell, call) = (Shell::new(&scene.person), plugin(&scene, CLUSTER));
    shell.start_asked(&format!("for i in $(seq 50); do {call} -o token >> tokens & done; wait"));
    crate::support::wait_for_callers(&scene.person, 50);
    scene.token(&["--cluster", DEV]);
    let tokens = || fs::read_to_string(scene.person.home().join("tokens")).unwrap();
    assert_eq!(tokens(), "");
    shell.run("y", 0);
    assert_eq!(tokens().matches("token-").count(), 50);
}

#[test]
fn under_a_full_screen_program_a_call_fails_unless_it_was_approved_ahead() {
    let scene = scene(&["--confirm=prod"]);
    let call = plugin(&scene, CLUSTER);
    let raw = Wiring { raw: true, ..Wiring::default() };
    let mut terminal = Terminal::start_with(scene.person.on_terminal("sh", &["-c", &call]), raw);
    assert_eq!(terminal.wait().code, 1);
    assert_has(&terminal.transcript(), UNANSWERABLE);
    assert_has(&terminal.transcript(), "run `kubecred approve");

    let mut shell = Shell::new(&scene.person);
    assert_has(&shell.run("kubecred approve dev", 0), "needs no approval");
    assert_has(&shell.answer("kubecred approve prod", "y", 0), "Approved prod");
    assert_has(&shell.run(&format!("stty raw; {call}"), 0), "ExecCredential");
}

#[test]
fn a_question_that_is_interrupted_approves_nothing() {
    let scene = scene(&["--confirm"]);
    let (mut shell, call) = (Shell::new(&scene.person), plugin(&scene, CLUSTER));
    shell.run("trap : INT", 0);
    shell.start_asked(&call);
    shell.0.send_ctrl_c();
    shell.0.expect("[exit 130]");
    shell.answer(&call, "y", 0);
}

#[test]
fn a_restart_and_another_users_login_ask_again() {
    let scene = scene(&["--confirm"]);
    let (mut shell, call) = (Shell::new(&scene.person), plugin(&scene, CLUSTER));
    shell.answer(&call, "y", 0);
    scene.stop_daemon();
    shell.answer(&call, "y", 0);
    log_in(&scene, &[]);
    shell.run(&call, 0);
    scene.person.login(&scene.rancher, &scene.rancher.add_user("bob"));
    assert_has(&shell.start_asked(&call), "User: bob");
}

#[test]
fn with_no_daemon_each_session_is_asked_once() {
    let mut scene = scene(&["--confirm"]);
    let (mut shell, call) = (Shell::new(&scene.person), plugin(&scene, CLUSTER));
    shell.answer(&call, "y", 0);
    scene.stop_daemon();
    shell.run("export KUBECRED_DAEMON=off", 0);
    shell.answer(&call, "y", 0);
    shell.run(&call, 0);
    shell.answer(&plugin(&scene, DEV), "n", 1);
    assert_has(&shell.run(&plugin(&scene, DEV), 1), "was denied");
    scene.person.set_env("KUBECRED_DAEMON", "off");
    assert!(is_guarded(&scene, &["--cluster", CLUSTER]));
    assert_eq!(scene.person.daemon_pid(), None);
}

#[test]
fn a_lock_guards_every_login_until_a_person_approves_its_end() {
    let scene = scene(&["--confirm=prod"]);
    let (mut shell, call) = (Shell::new(&scene.person), plugin(&scene, CLUSTER));
    shell.answer(&call, "y", 0);
    scene.person.kubecred(&["lock"]).success();
    shell.answer(&call, "y", 0);
    log_in(&scene, &["--no-confirm"]);
    scene.stop_daemon();
    assert!(is_guarded(&scene, &["--cluster", DEV]));
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "Locked");

    shell.answer("kubecred unlock", "n", 1);
    assert_eq!(scene.status()["locked"], true);
    shell.answer("kubecred unlock", "y", 0);
    scene.person.kubecred(&["lock"]).success();
    shell.answer("kubecred unlock", "y", 0);
    scene.stop_daemon();
    assert!(!is_guarded(&scene, &["--cluster", DEV]));
    assert_has(&shell.run("kubecred unlock", 0), "not locked");
}

#[test]
fn an_export_asks_once_and_keeps_renewing() {
    let scene = scene(&["--confirm"]);
    let wait = r#"f=$(find "$KUBECRED_EXPORT_DIR" -type f ! -name '.*' | xargs grep -l '^token-')
        first=$(cat $f); while [ "$(cat $f)" = "$first" ]; do sleep 0.2; done"#;
    scene.person.add_script("await-renewal", wait);
    let export = "kubecred export --context prod --ttl=75s -- await-renewal";
    Shell::new(&scene.person).answer(export, "y", 0);
}
