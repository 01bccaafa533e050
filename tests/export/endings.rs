//! The ways in which an export ends, and its command.

use std::fs;
use std::path::Path;

use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, Terminal, wait_until};

use super::{Export, exported_tokens, names_in, scene, with_kubeconfig};
use crate::jobs::password_job;
use crate::support::{Scene, assert_has, signal};

#[test]
fn the_end_of_an_export_touches_no_other_client_or_export() {
    let scene = scene();
    let shared = scene.token(&["--cluster=c-m-abc123"]);
    let export = Export::start(&scene.person, &[]);
    let script = r#"test "$KUBECONFIG" = "$KUBECRED_EXPORT_DIR/kubeconfig" || exit
        echo "$KUBECRED_EXPORT_DIR"; cat "$KUBECRED_EXPORT_DIR/token"; exit 7"#;
    let ended = scene.person.kubecred(&["export", "--", "sh", "-c", script]);
    assert_eq!((ended.code, ended.stderr.as_str()), (7, ""));
    let (folder, token) = ended.stdout.split_once('\n').unwrap();
    assert!(!Path::new(folder).exists() && token.starts_with("token-"));
    assert!(scene.rancher.token(token).is_none());
    assert!(scene.rancher.token(&export.token()).unwrap().live);

    export.interrupt();
    assert_eq!((exported_tokens(&scene), names_in(&scene.person.home().join("out")).len()), (0, 0));
    assert_eq!(scene.token(&["--cluster=c-m-abc123"]), shared);
    assert!(scene.rancher.token(&shared).unwrap().live);
    assert_eq!(scene.status()["leases"].as_array().unwrap().len(), 1);
}

#[test]
fn a_signal_reaches_the_command_and_a_missing_command_is_127() {
    let scene = scene();
    let mut export = scene
        .person
        .spawn("kubecred", &["export", "--", "sh", "-c", "echo started; exec sleep 300"]);
    wait_until("the command", PATIENCE, || !export.stdout_so_far().is_empty());
    export.signal(Signal::TERM);
    assert_eq!(export.wait().code, 143);
    assert_eq!(scene.person.kubecred(&["export", "--", "no-such-program"]).code, 127);
    assert_eq!(exported_tokens(&scene), 0);
}

#[test]
fn ctrl_c_after_a_password_prompt_still_lets_the_command_finish() {
    let mut scene = with_kubeconfig(Scene::new());
    scene.person.set_env("SSL_CERT_FILE", scene.rancher.ca_file());
    let script = "trap 'exit 5' INT; echo started; while :; do sleep 0.1; done";
    let mut terminal = Terminal::start(
        scene.person.on_terminal("kubecred", &["export", "--", "sh", "-c", script]),
    );
    terminal.expect("Username");
    terminal.send_line("ann");
    terminal.expect("Password");
    terminal.send_line(&scene.ann.password);
    terminal.expect("started");
    terminal.send_ctrl_c();
    assert_eq!((terminal.wait().code, exported_tokens(&scene)), (5, 0));
}

#[test]
fn a_killed_export_leaves_no_file_or_token() {
    let scene = scene();
    let mut export = Export::start(&scene.person, &[]);
    export.process.signal(Signal::KILL);
    wait_until("the clean-up", PATIENCE, || {
        names_in(&export.folder).is_empty() && exported_tokens(&scene) == 0
    });
}

#[test]
fn a_killed_export_leaves_no_file_after_its_folder_was_emptied() {
    let scene = scene();
    let mut export = Export::start(&scene.person, &[]);
    let names = names_in(&export.folder);
    for name in &names {
        fs::remove_file(export.folder.join(name)).unwrap();
    }
    wait_until("the files", PATIENCE, || names_in(&export.folder) == names);
    export.process.signal(Signal::KILL);
    wait_until("the clean-up", PATIENCE, || names_in(&export.folder).is_empty());
}

#[test]
fn files_that_a_power_cut_left_are_taken_over_unless_they_have_changed() {
    let scene = scene();
    let export = Export::start(&scene.person, &[]);
    scene.person.run("sh", &["-c", "cp -r out left; cp -r out changed"]).success();
    export.interrupt();
    scene.person.kubecred(&["export", "--dir=left", "--", "true"]).success();
    assert_eq!(names_in(&scene.person.home().join("left")), [""; 0]);
    let own = scene.person.write("changed/kubeconfig", "users: [{name: me, user: {token: t}}]");
    scene.person.kubecred(&["export", "--dir=changed", "--", "true"]).failure();
    assert_has(&fs::read_to_string(own).unwrap(), "name: me");
}

#[test]
fn tokens_are_revoked_once_an_outage_at_the_end_is_over() {
    let scene = scene();
    let export = Export::start(&scene.person, &[]);
    scene.rancher.stop();
    assert_has(&export.interrupt().stderr, "keeps trying in the background");
    assert_eq!(exported_tokens(&scene), 1);
    scene.rancher.resume();
    wait_until("the revocation", PATIENCE, || exported_tokens(&scene) == 0);
}

#[test]
fn a_job_with_no_daemon_and_no_store_exports_under_run() {
    let mut scene = with_kubeconfig(password_job());
    scene.person.set_env("KUBECRED_DAEMON", "off");
    scene.person.set_env("KUBECRED_STORE", "memory");
    let export = ["export", "--", "sh", "-c", r#"cat "$KUBECRED_EXPORT_DIR/token""#];
    assert_has(&scene.person.kubecred(&export).failure().stderr, "kubecred run --");
    let ended =
        scene.person.kubecred(&[&["run", "--", "kubecred"], &export[..]].concat()).success();
    assert!(ended.stdout.starts_with("token-") && ended.stderr.is_empty(), "{ended}");
    assert_eq!(scene.rancher.tokens().len(), 0);
}

/// The clean-up process is the only child of an export that runs no command and starts no daemon.
fn clean_up_process(export: &Export) -> u32 {
    let parent = format!("PPid:\t{}\n", export.process.pid());
    let is_child = |id: &u32| {
        fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|text| text.contains(&parent))
    };
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.parse().ok()).find(is_child).unwrap()
}

#[test]
fn the_daemon_ends_an_export_that_stops_asking() {
    let scene = scene();
    // Ctrl-Z stops an export, but not its clean-up process. This export is silent first.
    let script = r#"echo "$RANCHER_TOKEN_KEY"; exec sleep 300"#;
    let host = scene.rancher.host();
    let mut suspended =
        scene.person.spawn("kubecred", &["export", "--rancher", &host, "--", "sh", "-c", script]);
    wait_until("the command", PATIENCE, || suspended.stdout_so_far().ends_with('\n'));
    let irreplaceable = suspended.stdout_so_far().trim().to_owned();
    suspended.signal(Signal::STOP);

    let mut export = Export::start(&scene.person, &[]);
    let first = export.token();
    signal(clean_up_process(&export), Signal::KILL);
    export.process.signal(Signal::STOP);
    wait_until("the revocation", PATIENCE * 2, || scene.rancher.token(&first).is_none());
    assert!(scene.rancher.token(&irreplaceable).is_some_and(|token| token.live));
    suspended.signal(Signal::CONT);
    suspended.signal(Signal::TERM);
    suspended.wait();
    export.process.signal(Signal::CONT);
    assert!(scene.rancher.token(&export.token_after(&first)).unwrap().live);
    export.interrupt();
    assert_eq!(exported_tokens(&scene), 0);
}
