//! A real Secret Service on a private session bus.

use std::fs;

use kubecred_testbed::desktop::{start_bus, start_keyring};
use kubecred_testbed::{PATIENCE, Person, wait_until};

use crate::support::{CLUSTER, Scene, assert_has, files_under};

#[test]
fn the_store_is_sealed_and_outlasts_a_locked_keyring() {
    let mut scene = Scene::new();
    let Some(_bus) = start_bus(&mut scene.person) else { return };
    scene.person.unset_env("KUBECRED_STORE");
    // A login from before there was a keyring moves into the sealed store.
    let scene = scene.logged_in();
    let token = scene.token(&[]);
    scene.stop_daemon();
    let keyring = start_keyring(&scene.person, Some("open sesame"));
    assert_eq!(
        (scene.token(&[]), &scene.status()["store"]["kind"]),
        (token.clone(), &"keyring".into())
    );
    scene.stop_daemon();
    for file in files_under(&scene.person.home()) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(scene.rancher.secrets().iter().all(|secret| !text.contains(secret)), "{file:?}");
    }

    let path = scene.person.kubecred_home().join("store/store.sealed");
    let sealed = fs::read(&path).unwrap();
    drop(keyring);
    let locked = start_keyring(&scene.person, None);
    assert_has(&scene.call(&[]).failure().stderr, "the keyring is locked");
    let downloaded = scene.rancher.exec_kubeconfig(CLUSTER);
    scene
        .person
        .write_kubeconfig(&downloaded.replace("command: rancher", "command: kubecred-exec"));
    let report = scene.person.kubecred(&["doctor"]).failure().stdout;
    assert_has(&report, "the keyring is locked");
    assert_has(&report, "The first broken step is: store.");
    drop(locked);
    assert_has(&scene.call(&[]).failure().stderr, "keyring");
    assert_eq!(fs::read(&path).unwrap(), sealed);
    let keyring = start_keyring(&scene.person, Some("open sesame"));
    assert_eq!(scene.token(&[]), token);

    scene.stop_daemon();
    drop(keyring);
    fs::remove_dir_all(scene.person.home().join(".local/share/keyrings")).unwrap();
    let _new = start_keyring(&scene.person, Some("another"));
    assert_has(
        &scene.person.kubecred(&["status"]).success().stdout,
        "its key is not in the keyring",
    );
}

#[test]
fn a_locked_keyring_costs_no_running_daemon_and_asks_once_to_be_unlocked() {
    let mut scene = Scene::new();
    let Some(_bus) = start_bus(&mut scene.person) else { return };
    scene.person.unset_env("KUBECRED_STORE");
    let keyring = start_keyring(&scene.person, Some("open sesame"));
    let scene = scene.logged_in();
    let person = &scene.person;
    let (token, daemon) = (scene.token(&[]), person.daemon_pid());
    drop(keyring);
    let locked = start_keyring(person, None);
    let monitor = person.spawn("dbus-monitor", &["--session", "type=method_call"]);
    wait_until("the monitor", PATIENCE, || monitor.stdout_so_far().contains("NameLost"));
    let count = |text: &str| monitor.stdout_so_far().matches(text).count();
    // The monitor prints calls in order, so it has printed all earlier calls once it prints this.
    let prompts = |marker: &str| {
        let member = format!("test.Marker.{marker}");
        person
            .run("dbus-send", &["--type=method_call", "--dest=org.freedesktop.DBus", "/", &member]);
        wait_until("the marker", PATIENCE, || count(&format!("member={marker}")) > 0);
        count("member=Prompt")
    };

    let refusal = person.kubecred(&["daemon", "restart"]).failure().stderr;
    assert_has(&refusal, "the running daemon was kept");
    assert_eq!((person.daemon_pid(), scene.token(&[])), (daemon, token.clone()));
    assert_eq!(prompts("AfterRestart"), 1);

    scene.stop_daemon();
    for _ in 0..10 {
        assert_has(&scene.call(&[]).failure().stderr, "the keyring is locked");
    }
    assert_eq!(prompts("AfterCalls"), 1);
    person.kubecred(&["daemon", "start"]).failure();
    assert_eq!(prompts("AfterStart"), 2);

    drop(locked);
    let _unlocked = start_keyring(person, Some("open sesame"));
    assert_eq!(scene.token(&[]), token);
}

#[test]
fn merging_a_plain_and_a_sealed_store_revokes_the_older_login() {
    let mut scene = Scene::new();
    let Some(_bus) = start_bus(&mut scene.person) else { return };
    let _keyring = start_keyring(&scene.person, Some("open sesame"));
    let mut logins = Vec::new();
    for store in ["keyring", "file"] {
        scene.person.set_env("KUBECRED_STORE", store);
        scene.person.login(&scene.rancher, &scene.ann);
        logins.push(scene.status()["logins"][0]["id"].as_str().unwrap().to_owned());
        scene.stop_daemon();
    }
    let is_live = |id: &str| scene.rancher.live_tokens().iter().any(|token| token.name == id);
    assert!(is_live(&logins[0]) && is_live(&logins[1]));

    scene.person.unset_env("KUBECRED_STORE");
    scene.token(&[]);
    wait_until("the older login's revocation", PATIENCE, || !is_live(&logins[0]));
    assert!(is_live(&logins[1]));
}

/// The number of kubecred's entries in the keyring.
fn keyring_entries(person: &Person) -> usize {
    let search = "--session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
        org.freedesktop.Secret.Service.SearchItems dict:string:string:service,kubecred";
    let found = person.run("dbus-send", &search.split_whitespace().collect::<Vec<_>>());
    found.success().stdout.matches("object path").count()
}

fn has_in_a_file(person: &Person, secret: &str) -> bool {
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    files_under(&person.kubecred_home()).iter().any(|path| read(path).contains(secret))
}

const EMBEDDED: &str = "clusters: [{name: c, cluster: {server: 'https://r.test/k8s/clusters/c-1'}}]
users: [{name: u, user: {token: 'kubeconfig-u-1:s3cret'}}]
contexts: [{name: x, context: {cluster: c, user: u}}]
";

#[test]
fn only_a_save_adds_a_key_and_the_undo_record_is_sealed_with_it() {
    let mut scene = Scene::new();
    let Some(_bus) = start_bus(&mut scene.person) else { return };
    scene.person.unset_env("KUBECRED_STORE");
    let _keyring = start_keyring(&scene.person, Some("open sesame"));
    for _ in 0..2 {
        assert_eq!(scene.status()["store"]["kind"], "keyring");
        scene.stop_daemon();
    }
    assert_eq!(keyring_entries(&scene.person), 0);

    let person = &scene.person;
    person.write_kubeconfig(EMBEDDED);
    person.kubecred(&["kubeconfig", "convert"]).success();
    assert!(!has_in_a_file(person, "s3cret"));
    person.login(&scene.rancher, &scene.ann);
    person.kubecred(&["logout", "--all"]).success();
    person.kubecred(&["kubeconfig", "restore"]).success();
    assert_eq!(fs::read_to_string(person.kubeconfig()).unwrap(), EMBEDDED);
    assert_eq!(keyring_entries(person), 1);
}

#[test]
fn a_running_daemon_seals_its_files_once_the_keyring_is_unlocked() {
    let mut scene = Scene::new();
    let Some(_bus) = start_bus(&mut scene.person) else { return };
    scene.person.unset_env("KUBECRED_STORE");
    drop(start_keyring(&scene.person, Some("open sesame")));
    let locked = start_keyring(&scene.person, None);
    let scene = scene.logged_in();
    let person = &scene.person;
    let monitor = person.spawn("dbus-monitor", &["--session", "type=method_call"]);
    wait_until("the monitor", PATIENCE, || monitor.stdout_so_far().contains("NameLost"));
    person.write_kubeconfig(EMBEDDED);
    person.kubecred(&["kubeconfig", "convert"]).success();
    let (token, daemon) = (scene.token(&[]), person.daemon_pid());
    wait_until("three looks at the keyring", PATIENCE, || {
        assert_has(&scene.status()["store"]["notes"].to_string(), "the keyring is locked");
        monitor.stdout_so_far().matches("\"Locked\"").count() >= 3
    });
    let calls = monitor.stdout_so_far();
    assert!(!calls.contains("member=Unlock") && !calls.contains("member=Prompt"), "{calls}");
    wait_until("a plain store", PATIENCE, || has_in_a_file(person, &token));
    assert!(has_in_a_file(person, "s3cret"));

    drop(locked);
    let _unlocked = start_keyring(person, Some("open sesame"));
    wait_until("sealed files", PATIENCE, || {
        !has_in_a_file(person, &scene.token(&[])) && !has_in_a_file(person, "s3cret")
    });
    assert_eq!(
        (person.daemon_pid(), &scene.status()["store"]["kind"]),
        (daemon, &"keyring".into())
    );
    person.kubecred(&["kubeconfig", "restore"]).success();
    assert_eq!(fs::read_to_string(person.kubeconfig()).unwrap(), EMBEDDED);
    scene.stop_daemon();
    assert_eq!(scene.token(&[]), token);
}

#[test]
fn with_no_keyring_logging_out_of_everything_deletes_the_undo_records_tokens() {
    let person = &crate::support::person();
    person.write_kubeconfig(EMBEDDED);
    person.kubecred(&["kubeconfig", "convert"]).success();
    assert!(has_in_a_file(person, "s3cret"));
    assert_has(&person.kubecred(&["logout", "--all"]).success().stderr, "unsealed copy of 1 token");
    assert!(!has_in_a_file(person, "s3cret"));
}
