use std::fs;

use crate::support::{CLUSTER, Scene, assert_has, borrowed, person};

#[test]
fn token_is_ours_and_token_delete_revokes_nothing() {
    let scene = Scene::new().logged_in();
    scene.person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    let token = |before: &[&str], more: &[&str]| {
        scene
            .person
            .run("rancher", &[before, &borrowed(&scene.arguments(more))].concat())
            .success()
            .token()
    };
    let (unscoped, scoped) = (token(&[], &["--user=prod"]), token(&[], &["--cluster", CLUSTER]));
    assert_eq!(token(&["--debug", "-c", "token"], &[]), unscoped);
    assert_eq!(scene.person.run("rancher", &["token", "delete", "prod_"]).success().stdout, "");
    assert!(token(&[], &[]) != unscoped && token(&[], &["--cluster", CLUSTER]) == scoped);
    scene.person.run("rancher", &["token", "delete", "all"]).success();
    assert_ne!(token(&[], &["--cluster", CLUSTER]), scoped);
    assert_eq!(scene.rancher.live_tokens().len(), 5);
}

#[test]
fn other_commands_go_to_the_real_cli_without_a_daemon() {
    let mut person = person();
    for folder in ["first", "second"] {
        assert_has(
            &person.kubecred(&["shim", "install", "--dir", folder]).success().stderr,
            "not on PATH",
        );
    }
    let path = person.environment()["PATH"].display().to_string();
    person.set_env("PATH", format!("{0}/first:{0}/second:{path}", person.home().display()));
    assert_has(
        &person.run("rancher", &["clusters"]).failure().stderr,
        "Rancher CLI is not on PATH",
    );
    person.add_script("rancher", r#"printf '[%s]' "$@"; cat; exit 7"#);
    let outcome =
        person.run_with_stdin("rancher", &["login", "--", "a b", "--help", "token"], "in");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (7, "[login][--][a b][--help][token]in"));
    assert_eq!(person.run("rancher", &[]).stdout, "[]");
    assert!(!person.kubecred_home().exists());
}

#[test]
fn install_and_remove_touch_only_our_link() {
    let person = person();
    let real = person.add_script("rancher", "");
    for verb in ["install", "remove"] {
        assert_has(
            &person.kubecred(&["shim", verb, "--dir", "bin"]).failure().stderr,
            "left alone",
        );
    }
    for _ in 0..2 {
        assert_has(&person.kubecred(&["shim", "install"]).success().stderr, "comes first on PATH");
    }
    let link = person.home().join(".local/bin/rancher");
    assert!(link.is_symlink());
    person.kubecred(&["shim", "remove"]).success();
    assert!(!link.is_symlink() && fs::read_to_string(real).unwrap().starts_with("#!/bin/sh"));
}
