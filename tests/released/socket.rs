//! The released daemon and plugin, as lines recorded from them. `cargo xtask upgrade` runs the
//! real daemon.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use kubecred_testbed::{PATIENCE, wait_until};
use serde_json::Value;

use super::scenario::HOME;
use crate::support::{Scene, assert_has};

#[test]
fn a_crowd_replaces_the_released_daemon_and_keeps_its_token() {
    let scene = Scene::new().logged_in();
    let (token, path) = (scene.token(&[]), socket(&scene));
    scene.stop_daemon();
    wait_until("the socket's removal", PATIENCE, || !path.exists());
    let listener = UnixListener::bind(&path).unwrap();
    let released = std::thread::spawn(move || replay_daemon(&listener, &path));
    assert_eq!(scene.crowd(20, |_| Vec::new()), vec![token; 20]);
    released.join().unwrap();
    assert!(scene.person.daemon_pid().is_some());
}

#[test]
fn the_first_releases_plugin_is_told_to_upgrade() {
    let scene = Scene::new().logged_in();
    let reply = send_released_request(&scene);
    assert_has(reply["failed"]["hint"].as_str().unwrap(), "upgrade this copy of kubecred");
}

fn socket(scene: &Scene) -> PathBuf {
    scene.person.kubecred_home().join("run/daemon.sock")
}

fn recorded(pointer: &str) -> String {
    let lines: Value = serde_json::from_str(include_str!("fixtures/socket.json")).unwrap();
    lines.pointer(pointer).unwrap().as_str().unwrap().to_owned()
}

/// Treats every client as newer, and returns when one asks it to stop.
fn replay_daemon(listener: &UnixListener, path: &Path) {
    for mut stream in listener.incoming().map(Result::unwrap) {
        let mut line = String::new();
        let _ = BufReader::new(&stream).read_line(&mut line);
        let request: Value = serde_json::from_str(&line).unwrap_or_default();
        let version = serde_json::from_value::<[u32; 3]>(request["from"]["version"].clone());
        let is_readable = request["from"]["protocol"].is_u64() && version.is_ok();
        let reply = match request.get("ask").filter(|_| is_readable) {
            None => "unreadable",
            Some(ask) if ask == "stop" => "stopped",
            Some(_) => "outdated",
        };
        let _ = writeln!(stream, "{}", recorded(&format!("/daemon/{reply}")));
        if reply == "stopped" {
            return std::fs::remove_file(path).unwrap();
        }
    }
}

fn send_released_request(scene: &Scene) -> Value {
    let request = recorded("/plugin")
        .replace("rancher.example.com", &scene.rancher.host())
        .replace(HOME, scene.person.home().to_str().unwrap());
    let mut stream = UnixStream::connect(socket(scene)).unwrap();
    writeln!(stream, "{request}").unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    serde_json::from_str(&lines.find(|line| line != r#""working""#).unwrap()).unwrap()
}
