//! Each failure names its cause, and leaves stdout empty.

use kubecred_testbed::rancher::{Fault, User};
use kubecred_testbed::{Generation, Outcome, Pki, Rancher, TlsServer};

use crate::support::{Scene, assert_has, person};

#[track_caller]
fn assert_fails(outcome: Outcome, cause: &str) {
    let outcome = outcome.failure();
    assert_eq!(outcome.stdout, "");
    assert_has(&outcome.stderr, cause);
}

#[test]
fn with_no_login_and_no_terminal_the_call_names_the_command() {
    let scene = Scene::new();
    let command =
        format!("`kubecred login {} --cacerts {}`", scene.rancher.host(), scene.rancher.ca_file());
    assert_fails(scene.call(&["--cacerts", &scene.rancher.ca_file()]), &command);
    assert!(scene.rancher.requests().is_empty());
    assert_has(&scene.log(), "not logged in");
    scene.logged_in().token(&[]);
}

#[test]
fn a_failed_login_names_its_cause() {
    let Scene { person, rancher, ann } = &Scene::new();
    let wrong = User { password: "wrong".into(), ..ann.clone() };
    assert_fails(person.try_login(rancher, &wrong, &[]), "wrong user name or password");
    assert_eq!(rancher.login_attempts(), 1);
    let no_ca = ["login", &rancher.host(), "--username=ann", "--password-stdin"];
    assert_fails(person.kubecred_with_stdin(&no_ca, "pw"), "unknown authority");
    for fault in [Fault::BadGateway, Fault::HtmlPage] {
        rancher.inject(fault.times(1));
        assert_fails(person.try_login(rancher, ann, &[]), "HTML page");
    }
    rancher.deactivate_user(ann);
    assert_fails(person.try_login(rancher, ann, &[]), "deactivated");
    rancher.stop();
    assert_fails(person.try_login(rancher, ann, &[]), "connection refused");
}

#[test]
fn credentials_never_follow_a_redirect() {
    let (scene, elsewhere) = (Scene::new().logged_in(), Rancher::start(Generation::V2_12));
    scene.rancher.inject(Fault::Redirect(elsewhere.url()).on("POST"));
    assert_fails(scene.call(&[]), "redirect");
    assert_fails(scene.person.try_login(&scene.rancher, &scene.ann, &[]), "redirect");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn bad_arguments_are_explained_by_both_binaries_warm_or_cold() {
    let scene = Scene::new();
    let big = scene.person.write("big.pem", vec![b'x'; 2 << 20]);
    let big = format!("--cacerts={}", big.display());
    for _ in 0..2 {
        assert_fails(scene.person.plugin(&["token"]), "--server");
        assert_fails(scene.person.plugin(&["token", "--server="]), "empty");
        assert_fails(scene.call(&["--ttl=60"]), "90s, 10m or 1h");
        assert_fails(scene.call(&["--cluster=my/cluster"]), "not a cluster id");
        assert_fails(scene.call(&["--cacerts=missing.pem"]), "missing.pem");
        assert_fails(scene.call(&["--cacerts=."]), "not a regular file");
        assert_fails(scene.call(&[&big]), "limit of 1 MiB");
        assert_fails(scene.call(&["--frobnicate"]), "--frobnicate");
    }
}

#[test]
fn a_key_in_the_wrong_place_is_not_repeated() {
    let (scene, key) = (Scene::new(), "token-abc12:averylongandverysecretpieceoftext");
    for arguments in [&["login", "r.test", key][..], &["login", key], &["token", "--server", key]] {
        assert!(!scene.person.kubecred(arguments).failure().stderr.contains("verysecret"));
    }
}

#[test]
fn a_clients_wrong_flag_shows_in_status_without_its_value() {
    let mut scene = Scene::new();
    scene.person.set_env("KUBERNETES_EXEC_INFO", "{}");
    assert_eq!(scene.call(&["--clustr=s3cret"]).code, 2);
    let failure = scene.status()["failures"][0].to_string();
    assert!(failure.contains("--clustr") && !failure.contains("s3cret"), "{failure}");
}

#[test]
fn a_reply_past_the_limit_is_refused() {
    let (person, pki) = (person(), Pki::generate());
    let server =
        TlsServer::start(&pki, |_| axum::Router::new().fallback(|| async { vec![b' '; 3 << 20] }));
    let ca = format!("--cacerts={}", pki.ca_file().display());
    assert_fails(person.kubecred(&["login", &server.url(), &ca]), "limit of 2 MiB");
}
