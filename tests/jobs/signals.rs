//! Cancelling `kubecred run`.

use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::Fault;
use kubecred_testbed::{PATIENCE, Running, Terminal, wait_until};

use super::password_job;
use super::run::{WAIT, assert_nothing_left, prepared, start};
use crate::support::Scene;

/// A job that names each signal that it gets, and needs a new token on its way out.
fn listener() -> String {
    let traps = "for name in INT TERM HUP USR1; do trap \"echo got $name\" $name; done";
    format!("fetch >/dev/null; {traps}; {WAIT}; fetch --ttl=5m >/dev/null")
}

/// Counts the signals of one name. Signals are passed on in order, so once a last one has come
/// through there can be no straggler.
fn count(running: &mut Running, name: &str) -> usize {
    let seen = |running: &Running, name| running.stdout_so_far().matches(name).count();
    wait_until(name, PATIENCE, || seen(running, name) > 0);
    let markers = seen(running, "got USR1");
    wait_until("the marker", PATIENCE, || {
        running.signal(Signal::USR1);
        std::thread::sleep(Duration::from_millis(500));
        seen(running, "got USR1") > markers
    });
    seen(running, name)
}

fn finish(scene: &Scene, running: Running) {
    scene.person.write("go", "");
    running.wait().success();
    assert_nothing_left(scene);
}

#[test]
fn a_cancel_ends_the_job_and_revokes_its_tokens() {
    let scene = prepared(password_job());
    for signal in [Signal::TERM, Signal::HUP] {
        let mut running = start(&scene, &format!("fetch; {WAIT}"));
        running.signal(signal);
        assert_eq!(running.wait().code, 128 + signal.as_raw());
        assert_nothing_left(&scene);
    }
}

#[test]
fn a_signal_reaches_the_job_once_however_it_is_sent() {
    // To kubecred, to its group, and to both as `timeout` does.
    for targets in ["PID", "-PID", "PID -PID"] {
        let scene = prepared(password_job());
        let mut running = start(&scene, &listener());
        let kill = format!("kill -TERM {}", targets.replace("PID", &running.pid().to_string()));
        for sent in 1..=2 {
            scene.person.run("sh", &["-c", &kill]).success();
            wait_until("the signal", PATIENCE, || {
                running.stdout_so_far().matches("got TERM").count() >= sent
            });
            assert_eq!(count(&mut running, "got TERM"), sent, "{targets}");
        }
        finish(&scene, running);
    }
}

#[test]
fn on_a_terminal_the_job_reads_it_and_gets_one_ctrl_c() {
    let scene = prepared(password_job());
    let script = format!("read -r line; echo \"read $line\"; {}", listener());
    let command = scene.person.on_terminal("kubecred", &["run", "--", "sh", "-c", &script]);
    let wiring = kubecred_testbed::terminal::Wiring { pipe_stdout: true, ..Default::default() };
    let mut terminal = Terminal::start_with(command, wiring);
    terminal.send_line("yes");
    wait_until("the job", PATIENCE, || terminal.process().stdout_so_far() == "read yes\nready\n");
    terminal.send_ctrl_c();
    assert_eq!(count(terminal.process(), "got INT"), 1);
    scene.person.write("go", "");
    terminal.wait_success();
    assert_nothing_left(&scene);
}

#[test]
fn a_hang_up_stays_ignored_under_nohup() {
    let scene = prepared(password_job());
    let script = format!("fetch; kill -HUP 0; {WAIT}");
    finish(&scene, scene.person.spawn("nohup", &["kubecred", "run", "--", "sh", "-c", &script]));
}

#[test]
fn a_second_cancel_does_not_cut_the_clean_up_short() {
    let scene = prepared(password_job());
    let mut running = start(&scene, &format!("fetch; {WAIT}"));
    scene.rancher.clear_requests();
    // The clean-up must outlast the signals below, and gives up after 10 s.
    scene.rancher.inject(Fault::Delay(Duration::from_secs(5)).times(1));
    running.signal(Signal::TERM);
    wait_until("the clean-up", PATIENCE, || !scene.rancher.requests().is_empty());
    running.signal(Signal::INT);
    running.signal(Signal::TERM);
    assert_eq!(running.wait().code, 143);
    assert_nothing_left(&scene);
}
