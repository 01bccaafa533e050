use std::fs;

use crate::support::{Scene, assert_has, files_under};

#[test]
fn with_no_keyring_the_store_is_a_file_and_status_says_so() {
    let mut scene = Scene::new();
    scene.person.unset_env("KUBECRED_STORE");
    let scene = scene.logged_in();
    let token = scene.token(&[]);
    assert_has(
        &scene.person.kubecred(&["status"]).success().stdout,
        "not sealed: no keyring answers",
    );
    scene.stop_daemon();
    assert_eq!(scene.token(&[]), token);
    let stored = fs::read_to_string(scene.status()["store"]["path"].as_str().unwrap()).unwrap();
    assert!(!stored.contains(&scene.ann.password));
}

#[test]
fn an_unreadable_store_is_set_aside_whole() {
    for (contents, why) in
        [(r#"{"format":1,"cont"#, "damaged"), (r#"{"format":99,"x":1}"#, "newer")]
    {
        let scene = Scene::new();
        scene.person.write(".kubecred/store/store.json", contents);
        assert_has(&scene.person.login(&scene.rancher, &scene.ann).stderr, why);
        let files = files_under(&scene.person.kubecred_home());
        assert!(files.iter().any(|file| fs::read(file).unwrap() == contents.as_bytes()));
    }
}

#[test]
fn a_memory_store_writes_no_secret_and_no_other_store_stands_in_for_it() {
    let mut scene = Scene::new();
    scene.person.kubecred(&["daemon", "start"]).success();
    scene.person.set_env("KUBECRED_STORE", "memory");
    assert_has(
        &scene.person.try_login(&scene.rancher, &scene.ann, &[]).failure().stderr,
        "daemon stop",
    );
    scene.stop_daemon();
    let scene = scene.logged_in();
    scene.token(&[]);
    scene.stop_daemon();
    for file in files_under(&scene.person.kubecred_home()) {
        let text = fs::read_to_string(file).unwrap();
        assert!(scene.rancher.secrets().iter().all(|secret| !text.contains(secret)));
    }
    scene.call(&[]).failure();
}
