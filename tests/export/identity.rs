//! An export stays with the user that it started with.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::other_sources::add_plugin;
use super::{Export, SHORT, exec_user, exported_tokens, rancher_cluster, scene, write_contexts};
use crate::support::{Scene, assert_has};

const CHANGED: &str = "its user has changed";

#[test]
fn another_users_login_is_not_exported_and_the_first_users_is_again() {
    let scene = scene();
    let export = Export::start(&scene.person, &[]);
    let first = export.token();
    scene.person.login(&scene.rancher, &scene.rancher.add_user("boss"));
    export.wait_for_message(CHANGED);
    assert_eq!(export.token(), first);
    assert_has(&export.read("kubeconfig"), &first);

    scene.person.login(&scene.rancher, &scene.ann);
    assert_eq!(scene.rancher.token(&export.token_after(&first)).unwrap().user, "ann");
    assert_eq!(export.interrupt().stderr.matches(CHANGED).count(), 1);
    assert_eq!(exported_tokens(&scene), 0);
}

/// A plugin prints `first`, then another user's token, and then a new token of the first user.
fn assert_plugin_keeps_its_user(scene: &Scene, [first, other, second]: [String; 3]) {
    let person = &scene.person;
    let print = |token: &str| person.write("status", format!(r#""token":"{token}""#));
    add_plugin(person, 70);
    print(&first);
    write_contexts(person, &["eks"], &rancher_cluster(scene), &exec_user("cloud", &[""; 0]));
    let export = Export::start(person, &[SHORT]);
    print(&other);
    export.wait_for_message(CHANGED);
    assert_eq!(export.token(), first);
    print(&second);
    assert_eq!(export.token_after(&first), second);
    export.interrupt();
}

#[test]
fn a_jwt_with_another_subject_is_not_exported() {
    let jwt = |(subject, id): (&str, u8)| {
        let parts = [json!({"alg": "RS256"}), json!({"iss": "idp", "sub": subject, "jti": id})];
        let [header, claims] = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        format!("{header}.{claims}.c2ln")
    };
    assert_plugin_keeps_its_user(&Scene::new(), [("ann", 1), ("boss", 2), ("ann", 3)].map(jwt));
}

#[test]
fn an_opaque_token_that_the_cluster_takes_for_another_user_is_not_exported() {
    let scene = Scene::new();
    let boss = scene.rancher.add_user("boss");
    let key =
        |user| scene.rancher.create_key(user, &kubecred_testbed::rancher::ApiKey::default()).bearer;
    assert_plugin_keeps_its_user(&scene, [&scene.ann, &boss, &scene.ann].map(key));
}

#[test]
fn with_no_answer_from_the_cluster_a_changed_key_file_is_another_user() {
    let Scene { person, rancher, .. } = &Scene::new();
    add_plugin(person, 3600);
    let status = person.write("status", r#""token":"ann""#);
    let wrap = ["wrap", "--key-file", status.to_str().unwrap(), "--", "cloud"];
    let cluster = json!({"server": rancher.url()});
    rancher.stop();
    write_contexts(person, &["eks"], &cluster, &exec_user("kubecred-exec", &wrap));
    let export = Export::start(person, &[]);
    person.write("status", r#""token":"boss""#);
    export.wait_for_message(CHANGED);
    assert_eq!(export.token(), "ann");
    export.interrupt();
}

#[test]
fn a_plugin_whose_user_cannot_be_told_is_kept_fresh_only_with_consent() {
    let Scene { person, rancher, .. } = &Scene::new();
    add_plugin(person, 3600);
    person.write("status", r#""token":"opaque""#);
    let cluster = json!({"server": rancher.url()});
    rancher.stop();
    write_contexts(person, &["eks"], &cluster, &exec_user("cloud", &[""; 0]));
    let refused = person.kubecred(&["export", "--", "true"]).failure();
    assert_has(&refused.stderr, "would get another user's credential");
    person.kubecred(&["export", "--allow-wider-access", "--", "true"]).success();
    assert_has(&person.kubecred(&["export", "--once"]).success().stdout, "opaque");
}
