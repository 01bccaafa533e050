//! `kubecred run`: what the job gets, and what is left when it has ended.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::Fault;
use kubecred_testbed::{Outcome, PATIENCE, Running, wait_until};

use super::{assert_none_outlives_an_hour, assert_not_under, held, job, key_job, password_job};
use crate::support::{Scene, assert_has};

/// Says `ready`, then waits for the file `go`, or for kubecred to be gone.
pub const WAIT: &str =
    "echo ready; while [ ! -e go ] && kill -0 $PPID 2>/dev/null; do sleep 0.05; done";

/// Gives jobs a `TMPDIR` of their own, and a command `fetch` that prints a bare token.
pub fn prepared(mut scene: Scene) -> Scene {
    fs::create_dir(temporary(&scene)).unwrap();
    scene.person.set_env("TMPDIR", temporary(&scene));
    let fetch = format!("exec kubecred-exec {} -o token \"$@\"", scene.arguments(&[]).join(" "));
    scene.person.add_script("fetch", &fetch);
    scene
}

fn temporary(scene: &Scene) -> PathBuf {
    scene.person.home().join("tmp")
}

fn run(scene: &Scene, script: &str) -> Outcome {
    scene.person.kubecred(&["run", "--", "sh", "-ec", script])
}

/// Returns once the script has said `ready`.
pub fn start(scene: &Scene, script: &str) -> Running {
    let running = scene.person.spawn("kubecred", &["run", "--", "sh", "-c", script]);
    wait_until("the job to be ready", PATIENCE, || running.stdout_so_far().contains("ready"));
    running
}

#[track_caller]
pub fn assert_nothing_left(scene: &Scene) {
    assert!(scene.rancher.tokens_created() > 0);
    assert_eq!(held(&scene.rancher), [""; 0]);
    assert_no_files(scene);
}

#[track_caller]
fn assert_no_files(scene: &Scene) {
    assert_eq!(fs::read_dir(temporary(scene)).unwrap().count(), 0);
    assert!(!scene.person.kubecred_home().exists());
}

#[test]
fn however_the_job_ends_its_status_is_kept_and_nothing_is_left() {
    let scene = prepared(password_job());
    for (ending, code) in [("true", 0), ("exit 42", 42), ("kill $$", 143), ("kill -9 $$", 137)] {
        let running = scene.person.spawn(
            "kubecred",
            &["run", "sh", "-ec", &format!("fetch; fetch --cluster=c-m-abc123; {ending}")],
        );
        let group = format!("kill -0 -{}", running.pid());
        let outcome = running.wait();
        assert_eq!((outcome.code, outcome.stdout.lines().count()), (code, 2), "{outcome}");
        assert_eq!(outcome.stderr, "");
        assert_nothing_left(&scene);
        assert_has(&scene.person.run("sh", &["-c", &group]).failure().stderr, "No such process");
    }
}

#[test]
fn a_supplied_key_and_another_jobs_tokens_are_kept() {
    let (scene, key) = key_job();
    let mut scene = prepared(scene);
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let nested = start(&scene, &format!("fetch; kubecred run -- fetch; fetch; {WAIT}"));
    let printed = nested.stdout_so_far();
    let [outer, inner, outer_again, _] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}");
    };
    assert!(outer == outer_again && outer != inner);
    assert!(scene.rancher.token(outer).is_some() && scene.rancher.token(inner).is_none());
    scene.person.write("go", "");
    nested.wait().success();
    assert_eq!(held(&scene.rancher), [key.name]);
    assert_no_files(&scene);
}

#[test]
fn a_job_sees_its_own_status_and_log_but_not_the_persons_login() {
    let scene = prepared(job().logged_in());
    let refused = run(&scene, "fetch 2>/dev/null").failure();
    assert_has(&refused.stderr, "not logged in");
    assert_has(&refused.stderr, "a job does not share your logins");

    let (host, before) = (scene.rancher.host(), held(&scene.rancher));
    scene.person.write("password", &scene.ann.password);
    let script = format!(
        "kubecred login {host} -u ann --password-stdin <password; fetch >/dev/null
         kubecred status; kubecred daemon logs"
    );
    let shown = run(&scene, &script).success().stdout;
    assert_has(&shown, "Store: memory");
    assert_has(&shown, "new token");
    assert_eq!(held(&scene.rancher), before);
}

#[test]
fn the_job_gets_its_arguments_input_and_limits_untouched() {
    let scene = prepared(job());
    let words = ["run", "--", "sh", "-c", "cat; printf '[%s]' \"$@\"", "sh", "--help", "--", "a b"];
    let echoed = scene.person.kubecred_with_stdin(&words, "input").success().stdout;
    assert_eq!(echoed, "input[--help][--][a b]");
    let outside = scene.person.run("sh", &["-c", "ulimit -Hc"]).stdout;
    assert_eq!(run(&scene, "ulimit -Hc").stdout, outside);
}

#[test]
fn a_failed_job_tells_each_hidden_failure_once() {
    let mut scene = prepared(password_job());
    scene.person.set_env("KUBECRED_RANCHER_PASSWORD", "wrong");
    let told = run(&scene, "fetch 2>/dev/null").failure().stderr;
    assert_eq!(told.matches("wrong user name or password").count(), 1, "{told}");
}

#[test]
fn the_jobs_folder_is_private_whatever_the_umask() {
    let scene = prepared(job());
    let script = "umask 0; kubecred run -- sh -c 'ls -ld \"$KUBECRED_JOB\"'";
    assert_has(&scene.person.run("sh", &["-c", script]).success().stdout, "drwx------");
}

#[test]
fn a_command_that_cannot_start_has_a_shells_status() {
    let scene = prepared(job());
    scene.person.write("text", "");
    for (command, code) in [("no-such-command", 127), ("./text", 126)] {
        let outcome = scene.person.kubecred(&["run", "--", command]);
        assert_eq!(outcome.code, code, "{outcome}");
        assert_has(&outcome.stderr, &format!("cannot run `{command}`"));
        assert_no_files(&scene);
    }
}

#[test]
fn a_temporary_folder_too_long_for_a_socket_address_works() {
    let mut scene = prepared(password_job());
    let long = temporary(&scene).join("x".repeat(120));
    fs::create_dir(&long).unwrap();
    scene.person.set_env("TMPDIR", &long);
    scene.person.write("here", "");
    run(&scene, "fetch; test -e here").success();
    fs::remove_dir(long).unwrap();
    assert_nothing_left(&scene);
}

#[test]
fn after_a_kill_nothing_outlives_an_hour() {
    let scene = prepared(password_job());
    let mut running = start(&scene, &format!("fetch --ttl=24h; {WAIT}"));
    running.signal(Signal::KILL);
    assert_eq!(running.wait().code, 137);
    assert_none_outlives_an_hour(&scene.rancher);
    assert_not_under(&temporary(&scene), &scene.rancher.secrets());

    let scene = prepared(key_job().0);
    let running = start(&scene, &format!("fetch --ttl=24h; {WAIT}"));
    let life = scene.rancher.remaining_life(running.stdout_so_far().lines().next().unwrap());
    assert!((Duration::from_mins(55)..=super::HOUR).contains(&life), "{life:?}");
}

#[test]
fn a_job_that_ends_during_its_login_strands_nothing() {
    for request in ["POST /v3-public", "POST /v3/tokens"] {
        let scene = prepared(password_job());
        scene.rancher.inject(Fault::Delay(Duration::from_secs(1)).on(request));
        let running = start(&scene, &format!("fetch & {WAIT}; kill $!"));
        wait_until(request, PATIENCE, || {
            let requests = scene.rancher.requests();
            requests.iter().any(|it| format!("{} {}", it.method, it.path).starts_with(request))
        });
        scene.person.write("go", "");
        running.wait();
        assert_nothing_left(&scene);
    }
}

#[test]
fn trouble_at_the_server_changes_neither_the_status_nor_the_clean_up() {
    let faults = [(Some(Fault::BadGateway.times(1)), true), (Some(Fault::Hang.into()), false)];
    for (fault, is_revoked) in faults.into_iter().chain([(None, false)]) {
        let scene = prepared(password_job());
        let running = start(&scene, &format!("fetch; {WAIT}; exit 7"));
        fault.map_or_else(|| scene.rancher.stop(), |fault| scene.rancher.inject(fault));
        scene.person.write("go", "");
        let outcome = running.wait_for(Duration::from_secs(25));
        assert_eq!(outcome.code, 7);
        assert_eq!(held(&scene.rancher).is_empty(), is_revoked, "{outcome}");
        assert_eq!(outcome.stderr.contains("left to expire"), !is_revoked, "{outcome}");
        assert_no_files(&scene);
    }
}
