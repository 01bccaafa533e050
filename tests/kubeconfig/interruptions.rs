//! Signals that arrive while a command holds kubectl's lock.

use std::fs::{self, File};
use std::io::Write;

use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, Running, wait_until};

use super::*;
use crate::support::{Scene, assert_has, files_under};

/// Signals the command while it is locked, then returns its exit status. A named pipe at the end of
/// the list of kubeconfigs keeps the command waiting until the signal has been sent.
fn interrupt(person: &Person, command: &str, signal: Signal) -> i32 {
    // The command waits only 2 s for a lock, which a loaded machine can spend on the swap.
    let mut tries = std::iter::repeat_with(|| try_to_interrupt(person, command, signal)).take(5);
    tries.find_map(|code| code).expect("the command gave up on the second lock five times")
}

/// `None` if the command gave up on the second lock before the test had removed it.
fn try_to_interrupt(person: &Person, command: &str, signal: Signal) -> Option<i32> {
    let (pipe, lock) = (person.home().join("pipe"), person.kubeconfig().with_extension("lock"));
    // An empty file stands in for the pipe while the command reads the list without the lock. A
    // second lock, which is taken after the first, holds the command up while the two are swapped.
    fs::write(&pipe, "").unwrap();
    let second_lock = person.write("pipe.lock", "");
    let files = std::env::join_paths([person.kubeconfig(), pipe.clone()]).unwrap();
    person.run("mkfifo", &["new-pipe"]).success();
    let mut process = person.command("kubecred");
    let mut running =
        Running::start(process.args(["kubeconfig", command]).env("KUBECONFIG", files));
    wait_until("the lock", PATIENCE, || lock.exists() || !running.is_running());
    fs::rename(person.home().join("new-pipe"), &pipe).unwrap();
    fs::remove_file(&second_lock).unwrap();
    // The second lock's return shows that the command holds both, and is held up by the pipe.
    wait_until("the second lock", PATIENCE, || second_lock.exists() || !running.is_running());
    if !running.is_running() {
        fs::remove_file(pipe).unwrap();
        assert_has(&running.wait().failure().stderr, "pipe.lock");
        return None;
    }
    running.signal(signal);
    // Opening for both reading and writing never waits for the other end.
    wait_until("the command's end", PATIENCE, || {
        File::options().read(true).write(true).open(&pipe).unwrap().flush().unwrap();
        !running.is_running()
    });
    fs::remove_file(pipe).unwrap();
    Some(running.wait().code)
}

#[test]
fn a_signal_leaves_no_lock_and_no_half_made_edit() {
    let scene = Scene::new().logged_in();
    let person = &scene.person;
    let server = "https://r.test/k8s/clusters/c-1";
    let original = kubeconfig_of(&[("one", server, "{token: 'kubeconfig-u-1:s3cret'}")]);
    person.write_kubeconfig(&original);
    let record = person.kubecred_home().join("store/converted.json");
    for command in ["convert", "sync", "restore"] {
        if command == "restore" {
            edit(person, &["convert"]);
        }
        let before = (text(person), fs::read(&record).ok());
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            assert_eq!(interrupt(person, command, signal), 128 + signal.as_raw(), "{command}");
            assert_eq!(files_under(person.kubeconfig().parent().unwrap()), [person.kubeconfig()]);
            assert_eq!((text(person), fs::read(&record).ok()), before, "{command}");
        }
    }
    edit(person, &["restore"]);
    assert_eq!(text(person), original);
}
