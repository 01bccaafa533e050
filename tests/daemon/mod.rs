//! The daemon as a process: how it starts, where it lives, and who may reach it.

mod caller_files;
mod failed_saves;
mod keyring;
#[cfg(target_os = "linux")]
mod machines;
mod messages;
pub mod policy;
mod privacy;
mod read_only;
mod socket;
mod store;
mod termination;

use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, wait_until};

pub use self::read_only::make_unwritable;
use crate::support::{Scene, assert_has, person};

#[test]
fn start_status_logs_and_stop() {
    let person = person();
    assert_eq!(person.kubecred(&["daemon", "status"]).code, 3);
    person.kubecred(&["daemon", "stop"]).success();
    person.kubecred(&["daemon", "start"]).success();
    let first = person.daemon_pid();
    person.kubecred(&["daemon", "start"]).success();
    assert!(first.is_some() && first == person.daemon_pid());
    assert_has(&person.kubecred(&["daemon", "run"]).failure().stderr, "already running");
    person.kubecred(&["daemon", "stop"]).success();
    assert_eq!(person.daemon_pid(), None);
    assert_has(&person.kubecred(&["daemon", "logs", "-n1"]).success().stdout, "stopped");

    let mut foreground = person.spawn("kubecred", &["daemon", "run"]);
    wait_until("the daemon", PATIENCE, || person.daemon_pid() == Some(foreground.pid()));
    foreground.signal(Signal::TERM);
    assert_has(&foreground.wait().success().stderr, "stopped");
}

#[test]
fn the_daemon_holds_none_of_its_starters_pipes() {
    let scene = Scene::new().logged_in();
    scene.stop_daemon();
    // `cat` ends only when every copy of the pipe is closed.
    let script = format!("kubecred-exec {} 2>&1 3>&1 9>&1 | cat", scene.arguments(&[]).join(" "));
    scene.person.run("sh", &["-c", &script]).success().token();
    assert!(scene.person.daemon_pid().is_some());
}

#[test]
fn a_home_too_long_for_a_socket_name_works() {
    let mut scene = Scene::new();
    let home = scene.person.home().join("long ".repeat(30)).join("生產".repeat(20));
    scene.person.write("ca.pem", scene.rancher.pki().ca_pem());
    scene.person.unset_env("KUBECRED_HOME");
    scene.person.set_env("HOME", &home);
    let scene = scene.logged_in();
    let token = scene.token(&["--cacerts=ca.pem"]);
    let status = scene.person.kubecred(&["daemon", "status", "-o", "json"]).success().json();
    assert!(status["socket"].as_str().unwrap().starts_with(home.to_str().unwrap()));
    scene.stop_daemon();
    assert_eq!(scene.token(&["--cacerts=ca.pem"]), token);
}

#[test]
fn a_daemon_that_cannot_start_says_why() {
    for name in ["KUBECRED_STORE", "KUBECRED_DAEMON", "KUBECRED_LOG"] {
        let mut person = person();
        person.set_env(name, "verbose");
        assert_has(&person.kubecred(&["status"]).failure().stderr, name);
    }
}

#[test]
fn completions_and_manual_pages_cover_the_commands() {
    let person = person();
    let candidates = person.kubecred(&["complete", "--", "kubecred login --", "--"]);
    assert_has(&candidates.success().stdout, "--password-stdin");
    person.kubecred(&["man", "pages"]).success();
    assert!(person.home().join("pages/kubecred-login.1").exists());
}
