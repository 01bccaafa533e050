//! A damaged record, and a record that cannot be written.

use std::fs;

use super::{add_client, column, entries, record_file, scene, shell};
use crate::support::assert_has;

#[test]
fn a_torn_line_costs_no_other_entry() {
    let scene = scene();
    add_client(&scene, "other");
    shell(&scene, "client");
    assert_eq!(entries(&scene.person, &[]).len(), 1);
    let line = fs::read(record_file(&scene.person)).unwrap();
    let damaged = [&b"\0\0\xff\n"[..], &line, &line[..line.len() / 2]].concat();
    fs::write(record_file(&scene.person), damaged).unwrap();
    assert_eq!(column(&scene.person, &[], "program"), ["client"]);
    shell(&scene, "other");
    assert_eq!(column(&scene.person, &[], "program"), ["client", "other"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_no_call_and_the_client_is_recorded_once_there_is_room() {
    let Some(flags) = crate::support::unshare_flags("m") else { return };
    let scene = scene();
    scene.stop_daemon();
    let script = r#"
        logs=$KUBECRED_HOME/logs
        mount -t tmpfs -o size=64k,mode=700 none "$logs"
        kubecred daemon start
        trap 'kubecred daemon stop' EXIT
        cat /dev/zero > "$logs/filler" || :
        client
        kubecred history
        until kubecred daemon logs | grep 'cannot write the history'; do sleep 0.1; done
        rm "$logs/filler"
        until kubecred history | grep 'client ← sh'; do client; sleep 0.5; done"#;
    let printed = scene.person.run("unshare", &[&flags, "sh", "-ec", script]).success().stdout;
    for expected in ["No program has asked", "cannot write the history", "allowed"] {
        assert_has(&printed, expected);
    }
}
