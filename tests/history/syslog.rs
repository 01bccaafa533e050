//! The policy key `record-to-syslog`. Each test has its own `/dev/log`, in a mount namespace.

use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;

use serde_json::Value;

use super::{entries, scene};
use crate::support::{CLUSTER, unshare_flags};

/// Replaces `/dev` with a folder whose `log` is the test's socket.
const OWN_DEV: &str = "
    for name in null urandom tty; do touch dev/$name; mount --bind /dev/$name dev/$name; done
    mount --rbind dev /dev";

/// The entries of three calls for two tokens, and the messages that reached syslog.
fn record_with(flags: &str, policy: &str, daemon: &str) -> (Vec<Value>, Vec<String>) {
    let scene = scene();
    scene.stop_daemon();
    scene.person.write("policy.toml", policy);
    std::fs::create_dir(scene.person.home().join("dev")).unwrap();
    let syslog = UnixDatagram::bind(scene.person.home().join("dev/log")).unwrap();
    let script = format!(
        "{OWN_DEV}
        export KUBECRED_POLICY=$HOME/policy.toml {daemon}
        trap 'kubecred daemon stop' EXIT
        client; client; client --cluster={CLUSTER}; kubecred history"
    );
    scene.person.run("unshare", &[flags, "sh", "-ec", &script]).success();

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
fn without_the_key_nothing_goes_to_syslog() {
    let Some(flags) = unshare_flags("m") else { return };
    let (entries, messages) = record_with(&flags, "", "");
    assert_eq!((entries.len(), messages.len()), (2, 0));
}
