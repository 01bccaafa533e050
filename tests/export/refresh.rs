//! Keeping an export fresh: replacements, revocations, outages and ended logins.

use std::collections::BTreeSet;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::settings;
use kubecred_testbed::{PATIENCE, Tool, tools, wait_until};

use super::{Export, SHORT, exported_tokens, names_in, scene, write_rancher_contexts};
use crate::support::{Scene, assert_has, copy_programs, signal};

#[cfg(target_os = "linux")]
#[test]
fn a_running_client_that_cannot_see_kubecred_never_fails() {
    use kubecred_testbed::kubectl_proxy::KubectlProxy;

    let (Some(flags), Some(_)) =
        (crate::support::unshare_flags("m"), tools::require(Tool::Kubectl))
    else {
        return;
    };
    let scene = scene();
    let export = Export::start(&scene.person, &[SHORT]);
    let (first, mount_point) = (export.token(), tempfile::tempdir().unwrap());
    let container = r#"mount --bind -o ro out "$0"; cd /
        mount -t tmpfs none "$(dirname "$(command -v kubecred)")"; mount -t tmpfs none "$HOME"
        hash -r; if command -v kubecred || test -e "$KUBECRED_HOME"; then exit 1; fi
        exec kubectl proxy --port=0 --append-server-path --kubeconfig="$0/kubeconfig" --context=prod"#;
    let arguments = [&flags, "sh", "-ec", container, mount_point.path().to_str().unwrap()];
    let proxy = KubectlProxy::attach(scene.person.spawn("unshare", &arguments));
    let mut used = BTreeSet::new();
    wait_until("the client to use a third token", PATIENCE * 3, || {
        assert!(proxy.works(), "a request failed");
        used.insert(scene.rancher.last_cluster_token());
        sleep(Duration::from_millis(300));
        used.len() == 3
    });
    assert_eq!(scene.rancher.remaining_life(&first), Duration::ZERO);
    assert_eq!(export.interrupt().stderr.lines().count(), 1);
}

#[test]
fn a_token_is_replaced_over_a_minute_before_it_expires() {
    let scene = scene();
    // The server's limit decides the life. The replacement is due with 84 s left.
    scene.rancher.set_setting(settings::MAX_TTL, 2);
    let export = Export::start(&scene.person, &[]);
    let first = export.token();
    export.token_after(&first);
    assert!(scene.rancher.remaining_life(&first) > Duration::from_mins(1));
    export.interrupt();
}

#[test]
fn the_kubeconfig_holds_the_current_tokens_and_keeps_kubectls_edits() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene();
    write_rancher_contexts(&scene, &["one", "two"]);
    let export = Export::start(&scene.person, &[SHORT, "--context=*"]);
    let kubectl = |more: &[&str]| {
        scene.person.kubectl(&[&["--kubeconfig=out/kubeconfig", "config"], more].concat()).success()
    };
    let view = || kubectl(&["view", "--raw", "-ojson"]).json();
    let wait_for_new_tokens = || {
        let old = view()["users"].clone();
        wait_until("new tokens in the kubeconfig", PATIENCE, || {
            let users = view()["users"].clone();
            [0, 1].into_iter().all(|index| {
                let (user, file) = (&users[index]["user"], format!("token-{}", index + 1));
                assert_eq!(user["tokenFile"], file);
                *user != old[index]["user"] && user["token"] == export.read(&file)
            })
        });
    };
    wait_for_new_tokens();
    kubectl(&["use-context", "two"]);
    wait_for_new_tokens();
    assert_eq!(view()["current-context"], "two");
    assert!(view()["clusters"][0]["cluster"]["certificate-authority-data"].is_string());
    export.interrupt();
    assert_eq!(names_in(&scene.person.home().join("out")), [""; 0]);
}

#[test]
fn an_edited_token_file_stops_no_other() {
    let scene = scene();
    write_rancher_contexts(&scene, &["one", "two"]);
    let export = Export::start(&scene.person, &[SHORT, "--context=*"]);
    scene.person.write("out/token-1", "mine");
    export.wait_for_message("out/token-1 exists");
    let second = export.read("token-2");
    wait_until("a new token", PATIENCE, || export.read("token-2") != second);
    assert_eq!(export.read("token-1"), "mine");
    assert_eq!(export.interrupt().stderr.matches("token-1 exists").count(), 1);
}

#[test]
fn deleted_files_are_written_again() {
    let scene = scene();
    let export = Export::start(&scene.person, &[]);
    let names = ["kubeconfig", "ca.crt", "token"];
    let before = names.map(|name| export.read(name));
    for name in names {
        fs::remove_file(export.folder.join(name)).unwrap();
    }
    wait_until("the files", PATIENCE, || names.iter().all(|it| export.folder.join(it).exists()));
    assert_eq!(names.map(|name| export.read(name)), before);
    export.interrupt();
}

#[test]
fn a_limit_that_does_not_allow_that_is_reported() {
    let scene = scene();
    scene.rancher.set_setting(settings::KUBECONFIG_TTL, 1);
    let ended = scene.person.kubecred(&["export", "--", "true"]).success();
    assert_has(&ended.stderr, "cannot be replaced a minute before it expires");
}

#[test]
fn a_revoked_token_is_replaced_with_or_without_a_daemon() {
    let (with, mut without) = (scene(), scene());
    without.stop_daemon();
    without.person.set_env("KUBECRED_DAEMON", "off");
    let revoked = [&with, &without].map(|scene| {
        let export = Export::start(&scene.person, &[]);
        let token = export.token();
        scene.rancher.delete_token(&token);
        (scene, export, token)
    });
    for (scene, export, token) in revoked {
        assert!(scene.rancher.token(&export.token_after(&token)).unwrap().live);
        // The export does not keep the store locked.
        scene.token(&[]);
        export.interrupt();
        assert_eq!(exported_tokens(scene), 0);
    }
    assert_eq!(without.person.daemon_pid(), None);
}

/// Waits until a time in `status` shows that the export has asked the daemon twice more.
#[track_caller]
fn wait_for_two_changes(scene: &Scene, pointer: &str) {
    let mut times = BTreeSet::new();
    wait_until("two more calls", PATIENCE, || {
        times.insert(scene.status().pointer(pointer).unwrap().to_string());
        sleep(Duration::from_millis(500));
        times.len() > 2
    });
}

#[test]
fn an_outage_is_reported_once_and_the_valid_token_stays() {
    let scene = scene();
    write_rancher_contexts(&scene, &["one", "two"]);
    let export = Export::start(&scene.person, &[SHORT, "--context=*"]);
    scene.rancher.stop();
    export.wait_for_message("cannot refresh");
    let token = export.read("token-1");
    wait_for_two_changes(&scene, "/leases/0/last_used_at");
    assert_eq!(export.read("token-1"), token);
    scene.rancher.resume();
    export.wait_for_message("works again");
    assert_ne!(export.read("token-1"), token);
    let stderr = export.interrupt().stderr;
    assert_eq!(
        [stderr.matches("cannot refresh").count(), stderr.matches("works again").count()],
        [1, 1]
    );
}

#[test]
fn an_ended_login_is_reported_once_and_a_new_one_is_used() {
    let scene = scene();
    let export = Export::start(&scene.person, &[SHORT]);
    scene.rancher.delete_token(&scene.rancher.tokens()[0].name);
    export.wait_for_message("kubecred login");
    let token = export.token();
    wait_for_two_changes(&scene, "/failures/0/at");
    assert!(export.token() == token && scene.rancher.token(&token).unwrap().live);
    scene.person.login(&scene.rancher, &scene.ann);
    export.token_after(&token);
    let stderr = export.interrupt().stderr;
    assert_eq!(stderr.matches("cannot refresh").count(), 1, "{stderr}");
    // The new login revokes what was made with the old one too.
    assert_eq!(exported_tokens(&scene), 0);
}

#[test]
fn an_export_outlasts_its_daemon_and_an_upgrade() {
    let scene = scene();
    let install = || {
        let bin = scene.person.bin();
        let _ = std::fs::remove_file(bin.join("kubecred"));
        copy_programs(&[env!("CARGO_BIN_EXE_kubecred")], &bin);
    };
    install();
    let export = Export::start(&scene.person, &[SHORT]);
    install();
    scene.stop_daemon();
    let second = export.token_after(&export.token());
    signal(scene.person.daemon_pid().unwrap(), Signal::KILL);
    export.token_after(&second);
    assert!(exported_tokens(&scene) >= 3);
    export.interrupt();
    assert_eq!(exported_tokens(&scene), 0);
}

#[test]
fn an_export_refreshes_and_revokes_after_an_upgrade_that_moves_the_programs() {
    let scene = scene();
    let install = |version: &str| {
        let folder = scene.person.home().join("cellar").join(version);
        fs::create_dir_all(&folder).unwrap();
        copy_programs(&[env!("CARGO_BIN_EXE_kubecred")], &folder);
        let link = format!("ln -sf {}/kubecred {}", folder.display(), scene.person.bin().display());
        scene.person.run("sh", &["-c", &link]).success();
    };
    install("1");
    let mut export = Export::start(&scene.person, &[SHORT]);
    install("2");
    fs::remove_dir_all(scene.person.home().join("cellar/1")).unwrap();
    scene.stop_daemon();
    export.token_after(&export.token());

    export.process.signal(Signal::STOP);
    scene.stop_daemon();
    export.process.signal(Signal::KILL);
    wait_until("the revocation", PATIENCE, || exported_tokens(&scene) == 0);
}
