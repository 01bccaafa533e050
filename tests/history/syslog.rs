//! The policy key `record-to-syslog`. Each test has its own `/dev/log`, in a mount namespace.

use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;

use serde_json::Value;

use super::{entries, scene};
use crate::support::{CLUSTER, Scene, unshare_flags};

/// Replaces `/dev` with a folder whose `log` is the test's socket.
const OWN_DEV: &str = "
    for name in null urandom tty; do touch dev/$name; mount --bind /dev/$name dev/$name; done
    mount --rbind dev /dev";

fn bind_syslog(scene: &Scene) -> UnixDatagram {
    std::fs::create_dir(scene.person.home().join("dev")).unwrap();
    UnixDatagram::bind(scene.person.home().join("dev/log")).unwrap()
}

/// Makes three calls for two tokens, then runs `last_command`.
fn call_three_times(scene: &Scene, flags: &str, policy: &str, daemon: &str, last_command: &str) {
    scene.stop_daemon();
    scene.person.write("policy.toml", policy);
    let script = format!(
        "{OWN_DEV}
        export KUBECRED_POLICY=$HOME/policy.toml {daemon}
        trap 'kubecred daemon stop' EXIT
        client; client; client --cluster={CLUSTER}; {last_command}"
    );
    scene.person.run("unshare", &[flags, "sh", "-ec", &script]).success();
}

/// The entries of three calls for two tokens, and the messages that reached syslog.
fn record_with(flags: &str, policy: &str, daemon: &str) -> (Vec<Value>, Vec<String>) {
    let scene = scene();
    let syslog = bind_syslog(&scene);
    call_three_times(&scene, flags, policy, daemon, "kubecred history");
    syslog.set_nonblocking(true).unwrap();
    let mut buffer = [0; 8192];
    let messages = std::iter::from_fn(|| match syslog.recv(&mut buffer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        length => Some(String::from_utf8(buffer[..length.unwrap()].to_vec()).unwrap()),
    });
    (entries(&scene.person, &[]), messages.collect())
}

#[test]
fn the_policy_sends_the_same_entries_to_syslog() {
    let Some(flags) = unshare_flags("m") else { return };
    for daemon in ["", "KUBECRED_DAEMON=off"] {
        let (entries, messages) = record_with(&flags, "record-to-syslog = true", daemon);
        assert_eq!((entries.len(), messages.len()), (2, 2), "{messages:?}");
        for (entry, message) in entries.iter().zip(messages) {
            let (header, json) = message.split_once("]: ").unwrap();
            // The priority is authpriv.notice.
            assert!(header.starts_with("<85>") && header.contains(" kubecred["), "{header}");
            let mut sent: Value = serde_json::from_str(json).unwrap();
            sent.as_object_mut().unwrap().remove("key");
            assert_eq!(&sent, entry);
        }
    }
}

#[test]
fn a_stuck_syslog_stops_neither_a_call_nor_the_record() {
    let Some(flags) = unshare_flags("m") else { return };
    for daemon in ["", "KUBECRED_DAEMON=off"] {
        let scene = scene();
        let syslog = bind_syslog(&scene);
        // Each sender has a buffer of its own, so the queue is full when a new one is refused.
        let send_until_refused = || {
            let sender = UnixDatagram::unbound().unwrap();
            sender.set_nonblocking(true).unwrap();
            sender.connect_addr(&syslog.local_addr().unwrap()).unwrap();
            std::iter::from_fn(|| sender.send(b"filler").ok()).count()
        };
        while send_until_refused() > 0 {}
        let last = "until kubecred daemon logs | grep \"to the system's log\"; do sleep 0.1; done";
        call_three_times(&scene, &flags, "record-to-syslog = true", daemon, last);
        assert_eq!(entries(&scene.person, &[]).len(), 2);
    }
}

#[test]
fn without_the_key_nothing_goes_to_syslog() {
    let Some(flags) = unshare_flags("m") else { return };
    let (entries, messages) = record_with(&flags, "", "");
    assert_eq!((entries.len(), messages.len()), (2, 0));
}
