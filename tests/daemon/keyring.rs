//! A real Secret Service, and notifications, on a private session bus.

use std::fs;

use kubecred_testbed::desktop::{start_bus, start_keyring};
use kubecred_testbed::{PATIENCE, wait_until};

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
fn a_needed_login_and_an_ending_one_are_each_announced_once() {
    let mut scene = Scene::new();
    let Some(_bus) = start_bus(&mut scene.person) else { return };
    let monitor = scene.person.spawn("dbus-monitor", &["--session", "member=Notify"]);
    wait_until("the monitor", PATIENCE, || monitor.stdout_so_far().contains("NameLost"));
    let shown = |text: &str| monitor.stdout_so_far().matches(text).count();
    for _ in 0..10 {
        scene.call(&[]).failure();
    }
    wait_until("a notification", PATIENCE, || shown("Run: kubecred login") > 0);

    let key = kubecred_testbed::rancher::ApiKey {
        ttl: Some(std::time::Duration::from_hours(1)),
        ..Default::default()
    };
    let key = scene.rancher.create_key(&scene.ann, &key);
    scene.rancher.advance_clock(std::time::Duration::from_mins(55));
    let login =
        ["login", &scene.rancher.host(), "--token-stdin", "--cacerts", &scene.rancher.ca_file()];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    scene.crowd(10, |_| Vec::new());
    wait_until("a warning", PATIENCE, || shown("ends in") > 0);
    assert_eq!((shown("is needed"), shown("ends in")), (1, 1));
}
