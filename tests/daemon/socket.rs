//! Clients that misbehave, and daemons of other versions.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use crate::support::{Scene, assert_has};

fn socket(scene: &Scene) -> PathBuf {
    scene.person.kubecred_home().join("run/daemon.sock")
}

fn exchange(scene: &Scene, request: &[u8]) -> String {
    let mut stream = UnixStream::connect(socket(scene)).unwrap();
    // The daemon may refuse before it has read everything.
    let _ = stream.write_all(request);
    BufReader::new(stream).lines().map(Result::unwrap).find(|line| line != r#""working""#).unwrap()
}

#[test]
fn bad_requests_are_refused_without_being_repeated() {
    let scene = Scene::new().logged_in();
    let reply = exchange(&scene, b"{\"token\":\"s3cret\"}\n");
    assert!(reply.contains("cannot be read") && !reply.contains("s3cret"), "{reply}");
    assert_has(&exchange(&scene, &vec![b'x'; 5 << 20]), "limit of 4 MiB");
    scene.token(&[]);
}

#[test]
fn idle_connections_cannot_starve_the_daemon() {
    let scene = Scene::new().logged_in();
    let daemon = scene.person.daemon_pid();
    let idle: Vec<_> = (0..400).map(|_| UnixStream::connect(socket(&scene)).unwrap()).collect();
    scene.token(&[]);
    idle[0].set_nonblocking(true).unwrap();
    assert_eq!(std::io::Read::read(&mut &idle[0], &mut [0]).ok(), Some(0), "the oldest made room");
    assert_eq!(scene.person.daemon_pid(), daemon);
}

#[test]
fn a_newer_client_replaces_an_older_daemon_without_a_failed_call() {
    let scene = Scene::new().logged_in();
    let token = scene.token(&[]);
    let from_the_future =
        |ask| format!("{{\"from\":{{\"protocol\":999,\"version\":[9,0,0]}},\"ask\":\"{ask}\"}}\n");
    assert_eq!(exchange(&scene, from_the_future("status").as_bytes()), r#""outdated""#);
    let stopped = exchange(&scene, from_the_future("stop").as_bytes());
    scene.stop_daemon();
    kubecred_testbed::wait_until("the socket's removal", kubecred_testbed::PATIENCE, || {
        !socket(&scene).exists()
    });

    // An older daemon says to this client what this daemon has just said to a newer one.
    let (listener, path) = (UnixListener::bind(socket(&scene)).unwrap(), socket(&scene));
    let older = std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let mut request = String::new();
            let _ = BufReader::new(&stream).read_line(&mut request);
            let stops = request.contains(r#""ask":"stop""#);
            let _ = writeln!(stream, "{}", if stops { &stopped } else { r#""outdated""# });
            if stops {
                return std::fs::remove_file(path).unwrap();
            }
        }
    });
    assert_eq!(scene.crowd(20, |_| Vec::new()), vec![token; 20]);
    older.join().unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_daemons_process_id_is_not_signalled() {
    use kubecred_testbed::process::Signal;
    use kubecred_testbed::{PATIENCE, wait_until};

    let person = crate::support::person();
    let mut sleeper = person.spawn("sleep", &["600"]);
    let stat = format!("/proc/{}/stat", sleeper.pid());
    let is_stopped = || std::fs::read_to_string(&stat).unwrap().contains(") T ");
    sleeper.signal(Signal::STOP);
    wait_until("the sleeper to stop", PATIENCE, is_stopped);
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap();
    person.write(".kubecred/store/owner", format!("{} {}", sleeper.pid(), namespace.display()));
    assert_has(&person.kubecred(&["daemon", "stop"]).success().stderr, "was not running");
    assert!(is_stopped());
}
