//! Commands in a PID namespace, as under bubblewrap or Flatpak. There, the id of every process,
//! group and session outside it reads as 0.

use kubecred_testbed::process::Signal;
use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{Outcome, Terminal};

use crate::jobs::password_job;
use crate::support::{Scene, assert_has, borrowed, signal, unshare_flags};

/// The arguments of `unshare` for a call to the plugin.
fn sandboxed_call(flags: &str, scene: &Scene) -> Vec<String> {
    let start = [flags, "kubecred-exec"].map(str::to_owned).to_vec();
    [start, scene.arguments(&["--cacerts", &scene.rancher.ca_file()])].concat()
}

fn call_inside(flags: &str, scene: &Scene) -> Outcome {
    scene.person.run("unshare", &borrowed(&sandboxed_call(flags, scene)))
}

#[test]
fn the_daemon_outside_answers() {
    let Some(flags) = unshare_flags("pf") else { return };
    let scene = Scene::new().logged_in();
    let call = || call_inside(&flags, &scene).success().token();
    assert_eq!([call(), call()], [scene.token(&[]), scene.token(&[])]);
}

#[test]
fn a_stopped_daemon_outside_is_not_taken_for_a_process_inside() {
    let Some(flags) = unshare_flags("pf") else { return };
    let scene = Scene::new().logged_in();
    signal(scene.person.daemon_pid().unwrap(), Signal::STOP);
    assert_has(&call_inside(&flags, &scene).failure().stderr, "the daemon does not answer");
    scene.token(&[]);
}

#[test]
fn a_daemon_outside_that_lost_its_socket_is_not_awaited_like_a_prompt() {
    let Some(flags) = unshare_flags("pf") else { return };
    let scene = Scene::new().logged_in();
    std::fs::remove_file(scene.person.kubecred_home().join("run/daemon.sock")).unwrap();
    assert_has(&call_inside(&flags, &scene).failure().stderr, "does not answer");
    scene.token(&[]);
}

#[test]
fn a_cold_call_prompts_on_the_terminal_outside() {
    let Some(flags) = unshare_flags("pf") else { return };
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let command = scene.person.on_terminal("unshare", &borrowed(&sandboxed_call(&flags, &scene)));
    let mut terminal =
        Terminal::start_with(command, Wiring { pipe_stdout: true, ..Wiring::default() });
    terminal.expect("Username: ");
    terminal.send_line("ann");
    terminal.expect("Password for ann: ");
    terminal.send_line(&scene.ann.password);
    assert_eq!(scene.rancher.token(&terminal.wait_success().token()).unwrap().user, "ann");
}

#[test]
fn a_background_job_fails_instead_of_stopping_at_a_prompt() {
    let Some(flags) = unshare_flags("pf") else { return };
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let script = format!("unshare {} & wait $!", sandboxed_call(&flags, &scene).join(" "));
    let mut terminal = Terminal::start(scene.person.on_terminal("sh", &["-mc", &script]));
    assert_eq!(terminal.wait().code, 1, "{}", terminal.transcript());
    assert_has(&terminal.transcript(), "kubecred login");
}

#[test]
fn a_signal_to_the_group_outside_reaches_the_job_once() {
    let Some(flags) = unshare_flags("pf") else { return };
    // Signals are passed on in order, so a second INT would come before the last marker.
    let job = r#"trap 'echo cancelled' INT; trap marked=yes USR1
        mark() { marked=; until [ "$marked" ]; do kill -USR1 $PPID || exit; sleep 0.5; done; }
        mark; kill -INT 0; mark"#;
    let arguments = [&flags, "kubecred", "run", "--", "sh", "-c", job];
    assert_eq!(password_job().person.run("unshare", &arguments).success().stdout, "cancelled\n");
}
