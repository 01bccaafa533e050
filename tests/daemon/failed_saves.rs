//! A store that cannot be written, and one that cannot be read.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{Outcome, PATIENCE, Terminal, wait_until};

use crate::support::{Scene, assert_has, borrowed};

fn store(scene: &Scene) -> PathBuf {
    scene.person.kubecred_home().join("store/store.json")
}

/// Not even root can replace a folder with a file.
fn block_saves(scene: &Scene) {
    fs::rename(store(scene), store(scene).with_extension("moved")).unwrap();
    fs::create_dir(store(scene)).unwrap();
}

/// Runs a command with no daemon, and with no room in any file.
fn on_full_disk(scene: &Scene, command: &str, input: &str) -> Outcome {
    let script = format!("trap '' XFSZ; ulimit -f 0; KUBECRED_DAEMON=off exec kubecred {command}");
    scene.person.run_with_stdin("sh", &["-c", &script], input)
}

#[test]
fn an_unsaved_login_keeps_its_daemon_running_and_its_predecessor_alive() {
    for successor in ["ann", "bob"] {
        let scene = Scene::new().logged_in();
        let (person, rancher) = (&scene.person, &scene.rancher);
        let user = if successor == "ann" { scene.ann.clone() } else { rancher.add_user(successor) };
        let first = scene.status()["logins"][0]["id"].as_str().unwrap().to_owned();
        block_saves(&scene);
        assert_has(&person.try_login(rancher, &user, &[]).failure().stderr, "login is not saved");
        assert_has(&person.kubecred(&["daemon", "stop"]).failure().stderr, "was not stopped");
        assert_eq!(rancher.token(&scene.token(&[])).unwrap().user, successor);
        assert!(rancher.token(&first).is_some_and(|token| token.live), "{successor}");

        fs::remove_dir(store(&scene)).unwrap();
        scene.stop_daemon();
        assert_eq!(rancher.token(&scene.token(&["--cluster=c-2"])).unwrap().user, successor);
        wait_until("the revocation", PATIENCE, || rancher.token(&first).is_none_or(|it| !it.live));
    }
}

#[test]
fn with_no_daemon_a_login_or_logout_that_is_not_saved_fails() {
    let scene = Scene::new().logged_in();
    scene.stop_daemon();
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    let login = format!("login {host} --token-stdin --cacerts {ca}");
    assert_has(&on_full_disk(&scene, &login, &key.bearer).failure().stderr, "cannot save");
    scene.token(&[]);
    scene.stop_daemon();
    assert_has(&on_full_disk(&scene, "logout", "").failure().stderr, "the store still has");
}

#[test]
fn the_first_call_after_a_store_is_set_aside_says_so() {
    let credential = r#"{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential",
        "status":{"token":"t","expirationTimestamp":"2100-01-01T00:00:00Z"}}"#;
    for daemon_is_running in [false, true] {
        let scene = Scene::new();
        let person = &scene.person;
        person.add_script("plugin", &format!("echo '{credential}'"));
        person.write(".kubecred/store/store.json", "{");
        let daemon = daemon_is_running.then(|| person.spawn("kubecred", &["daemon", "run"]));
        let has_started = || daemon.iter().all(|it| it.stderr_so_far().contains("started"));
        wait_until("the daemon", PATIENCE, has_started);
        let call = || person.plugin(&["wrap", "--key-env=WHO", "--", "plugin"]).success().stderr;
        assert_has(&call(), "the store could not be read, as it is damaged");
        assert_eq!(call(), "");
    }
}

#[test]
fn a_login_says_once_that_the_store_was_set_aside() {
    let scene = Scene::new();
    scene.person.write(".kubecred/store/store.json", "{");
    let said = scene.person.try_login(&scene.rancher, &scene.ann, &[]).success().stderr;
    assert_eq!(said.matches("the store could not be read").count(), 1, "{said}");
}

#[test]
fn a_prompted_login_that_is_not_saved_is_served_with_a_warning() {
    let scene = Scene::new().logged_in();
    block_saves(&scene);
    let arguments = scene.arguments(&["--account=other", "--cacerts", &scene.rancher.ca_file()]);
    let mut call =
        Terminal::start(scene.person.on_terminal("kubecred-exec", &borrowed(&arguments)));
    call.expect("Username: ");
    call.send_line("ann");
    call.expect("Password for ann: ");
    call.send_line(&scene.ann.password);
    call.wait_success();
    assert_has(&call.transcript(), "warning: the login is not saved");
    fs::remove_dir(store(&scene)).unwrap();
}

#[test]
fn with_no_daemon_a_prompted_login_that_is_not_stored_leaves_only_its_lease() {
    for (setup, tokens_left) in
        [("true", 2), ("export KUBECRED_STORE=memory", 1), ("trap '' XFSZ; ulimit -f 0", 1)]
    {
        let scene = Scene::new();
        let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
        let script = format!(
            "{setup}; KUBECRED_DAEMON=off exec kubecred token --server {host} --cacerts {ca}"
        );
        let mut call = Terminal::start(scene.person.on_terminal("sh", &["-c", &script]));
        call.expect("Username: ");
        call.send_line("ann");
        call.expect("Password for ann: ");
        call.send_line(&scene.ann.password);
        call.wait_success();
        let tokens = scene.rancher.live_tokens();
        assert_eq!(tokens.len(), tokens_left, "{setup}");
        assert!(tokens.iter().any(|it| call.transcript().contains(&it.name)), "{setup}");
    }
}

#[test]
fn with_no_daemon_a_prompted_login_that_a_later_save_stores_keeps_its_token() {
    let scene = Scene::new();
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let script = format!("KUBECRED_DAEMON=off exec kubecred token --server {host} --cacerts {ca}");
    let mut call = Terminal::start(scene.person.on_terminal("sh", &["-c", &script]));
    call.expect("Username: ");
    fs::create_dir(store(&scene)).unwrap();
    // The lease's slow creation leaves time to repair the store before the command ends.
    scene.rancher.inject(Fault::Delay(Duration::from_secs(12)).on("POST /v3/tokens").times(1));
    call.send_line("ann");
    call.expect("Password for ann: ");
    call.send_line(&scene.ann.password);
    wait_until("the failed save", PATIENCE, || scene.log().contains("cannot save"));
    fs::remove_dir(store(&scene)).unwrap();
    call.wait_success();

    assert_eq!(scene.rancher.live_tokens().len(), 2);
    scene.token(&["--cluster=c-2"]);
}

#[test]
fn with_no_daemon_a_hung_deletion_of_an_unsaved_login_does_not_hold_up_the_command() {
    let scene = Scene::new();
    scene.rancher.inject(Fault::Hang.on("DELETE"));
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let script = format!(
        "KUBECRED_STORE=memory KUBECRED_DAEMON=off exec kubecred token --server {host} --cacerts {ca}"
    );
    let mut call = Terminal::start(scene.person.on_terminal("sh", &["-c", &script]));
    call.expect("Username: ");
    call.send_line("ann");
    call.expect("Password for ann: ");
    call.send_line(&scene.ann.password);
    call.wait_success();
    // A command that had waited for the deletion to time out would have used `/v1/logout` next.
    assert_eq!(scene.rancher.live_tokens().len(), 2);
}
