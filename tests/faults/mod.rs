//! Real processes under real faults.

mod ext_outage;
mod leftovers;
mod revocations;

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, Running, wait_until};

use crate::support::{Scene, assert_has, borrowed, files_under, signal};

#[test]
fn kill_9_at_any_point_loses_no_login() {
    let (scene, mut random) = (Scene::new().logged_in(), fastrand::Rng::with_seed(9));
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    for round in 0..200 {
        let daemon = scene.person.daemon_pid().unwrap();
        let mut command = scene.person.command("kubecred");
        // A login replaces the token and deletes the old one; a lease is made and then saved.
        let logs_in = round % 2 == 0;
        if logs_in {
            command.args(["login", &host, "-u", "ann", "--password-stdin", "--cacerts", &ca]);
        } else {
            command.args(scene.arguments(&["--ttl=30s", &format!("--cluster=c-{round}")]));
        }
        let busy = Running::start_with_stdin(&mut command, &scene.ann.password);
        sleep(Duration::from_micros(random.u64(..120_000)));
        signal(daemon, Signal::KILL);
        if logs_in && random.bool() {
            // Dropping it kills it, if it is still running.
            drop(busy);
        } else {
            busy.wait().success();
        }
        // A new lease needs a login that the server still accepts.
        let token = scene.token(&["--ttl=30s", &format!("--cluster=proof-{round}")]);
        assert!(scene.rancher.token(&token).is_some(), "round {round}");
    }
    scene.stop_daemon();
    let mut stored: Vec<_> = files_under(&scene.person.kubecred_home().join("store"));
    stored.retain(|file| {
        !["lock", "store.json", "login-ends.json", "machine.json"]
            .iter()
            .any(|it| file.ends_with(it))
    });
    assert_eq!(stored, Vec::<std::path::PathBuf>::new(), "nothing was set aside or left behind");
}

#[test]
fn a_deleted_socket_or_run_folder_is_made_again() {
    let scene = Scene::new().logged_in();
    let (token, daemon, home) =
        (scene.token(&[]), scene.person.daemon_pid(), scene.person.kubecred_home());
    fs::remove_file(home.join("run/daemon.sock")).unwrap();
    assert_eq!(scene.token(&[]), token);
    fs::remove_dir_all(home.join("run")).unwrap();
    assert_eq!(scene.crowd(10, |_| Vec::new()), vec![token; 10]);
    assert_eq!(scene.person.daemon_pid(), daemon);
}

#[test]
fn a_daemon_whose_folder_was_deleted_never_writes_to_its_successors() {
    let scene = Scene::new();
    let mut old = scene.person.spawn("kubecred", &["daemon", "run"]);
    wait_until("the daemon", PATIENCE, || scene.person.daemon_pid().is_some());
    let scene = scene.logged_in();
    // Its renewal of this lease is what makes it look at the store.
    scene.token(&["--ttl=10s"]);
    // A save that is under way can put a file back into a folder that was just emptied.
    wait_until("the removal", PATIENCE, || {
        fs::remove_dir_all(scene.person.kubecred_home()).is_ok()
    });
    let bob = scene.rancher.add_user("bob");
    scene.person.login(&scene.rancher, &bob);
    wait_until("the old daemon's end", PATIENCE, || !old.is_running());
    signal(scene.person.daemon_pid().unwrap(), Signal::KILL);
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, bob.name);
}

#[test]
fn a_stopped_daemon_does_not_hang_the_call() {
    let scene = Scene::new().logged_in();
    let token = scene.token(&[]);
    signal(scene.person.daemon_pid().unwrap(), Signal::STOP);
    assert_eq!(scene.token(&[]), token);
    signal(scene.person.daemon_pid().unwrap(), Signal::STOP);
    scene.stop_daemon();
    assert_eq!(scene.person.daemon_pid(), None);
}

#[test]
fn stopping_the_daemon_under_load_fails_no_call() {
    let scene = Scene::new().logged_in();
    let script = format!(
        "for i in $(seq 60); do kubecred-exec {} || exit; done",
        scene.arguments(&[]).join(" ")
    );
    let mut callers: Vec<_> = (0..3).map(|_| scene.person.spawn("sh", &["-c", &script])).collect();
    while callers.iter_mut().any(Running::is_running) {
        scene.stop_daemon();
        sleep(Duration::from_millis(300));
    }
    for caller in callers {
        caller.wait().success();
    }
}

/// The script runs in a mount namespace of its own, where kubecred's home is a small tmpfs.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_costs_no_credential_and_no_login() {
    let Some(flags) = crate::support::unshare_flags("m") else { return };
    let scene = Scene::new();
    if scene.person.run("unshare", &[&flags, "mount", "-t", "tmpfs", "none", "bin"]).code != 0 {
        return kubecred_testbed::tools::skip("leave to mount a tmpfs");
    }
    for cluster in ["while-full", "after-restart-with-the-first-login", "with-room"] {
        scene.rancher.ensure_cluster(cluster);
    }
    let script = r#"set -e
        host=$1 ca=$2 password=$3
        login() { echo "$password" | kubecred login "$host" -u ann --password-stdin --cacerts "$ca"; }
        token() { kubecred-exec token --server "$host" --cluster "$1" >/dev/null; }
        trap 'kubecred daemon stop' EXIT
        mkdir "$KUBECRED_HOME"; mount -t tmpfs -o size=256k none "$KUBECRED_HOME"
        login
        cat /dev/zero >"$KUBECRED_HOME/filler" || true
        token while-full
        if login; then echo 'an unsaved login succeeded' >&2; exit 1; fi
        kubecred status
        if kubecred daemon stop; then echo 'an unsaved login was dropped' >&2; exit 1; fi
        kill -9 "$(kubecred daemon status -o json | sed -n 's/.*"pid": *\([0-9]*\).*/\1/p')"
        token after-restart-with-the-first-login
        rm "$KUBECRED_HOME/filler"
        token with-room
        until ! kubecred status | grep -q 'memory only'; do sleep 0.5; done
        kubecred daemon stop
        grep -c with-room "$KUBECRED_HOME/store/store.json""#;
    let arguments = [scene.rancher.host(), scene.rancher.ca_file(), scene.ann.password.clone()];
    let outcome = scene
        .person
        .run("unshare", &[&[&flags, "sh", "-c", script, "sh"][..], &borrowed(&arguments)].concat());
    assert_has(&outcome.success().stdout, "No space left on device");
}
