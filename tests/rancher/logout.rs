use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{PATIENCE, wait_until};

use crate::support::{Scene, assert_has, files_under, person};

#[test]
fn logout_revokes_all_that_we_created_and_nothing_else() {
    let scene = Scene::new().logged_in();
    scene.token(&[]);
    scene.person.kubecred(&["token", "delete", "all"]).success();
    scene.token(&[]);
    scene.rancher.inject(Fault::LoseReply.on("POST /v3/tokens").times(1));
    scene.call(&["--cluster=lost"]).failure();
    let ours = scene.rancher.live_tokens();
    assert_eq!(ours.len(), 4);

    scene.rancher.create_key(&scene.ann, &ApiKey::default());
    let elsewhere = person();
    elsewhere.login(&scene.rancher, &scene.ann);
    elsewhere.plugin(&["token", "--server", &scene.rancher.host()]).success();
    scene.stop_daemon();
    assert_has(
        &scene.person.kubecred(&["logout", &scene.rancher.url()]).success().stderr,
        "revoked 4 tokens",
    );
    assert!(ours.iter().all(|token| scene.rancher.token(&token.name).is_none()));
    assert_eq!(scene.rancher.live_tokens().len(), 3);
    for file in files_under(&scene.person.kubecred_home()) {
        let text = std::fs::read_to_string(file).unwrap();
        assert!(ours.iter().all(|token| !text.contains(&token.bearer)));
    }
    assert_has(&scene.call(&[]).failure().stderr, "not logged in");
}

#[test]
fn with_rancher_down_logout_stops_serving_and_revokes_later() {
    let scene = Scene::new().logged_in();
    scene.token(&[]);
    scene.rancher.stop();
    assert_has(&scene.person.kubecred(&["logout"]).failure().stderr, "not revoked");
    scene.call(&[]).failure();
    scene.stop_daemon();
    assert_eq!(scene.status()["logins"][0]["state"], "revoking");
    scene.rancher.resume();
    wait_until("the revocation", PATIENCE, || scene.rancher.live_tokens().is_empty());
}

#[test]
fn logout_takes_one_account_unless_told_all() {
    let scene = Scene::new().logged_in();
    for account in ["--account=a", "--account=b"] {
        scene.person.try_login(&scene.rancher, &scene.ann, &[account]).success();
    }
    let mut left = 3;
    for arguments in
        [&["logout", &scene.rancher.host()][..], &["logout", "--account=a"], &["logout", "--all"]]
    {
        scene.person.kubecred(arguments).success();
        left -= 1;
        assert_eq!(scene.rancher.live_tokens().len(), left);
    }
    assert_has(&scene.person.kubecred(&["logout"]).success().stderr, "nothing to log out of");
}

#[test]
fn a_login_that_was_refused_for_a_while_is_still_revoked() {
    let scene = Scene::new().logged_in();
    scene.token(&[]);
    scene.rancher.deactivate_user(&scene.ann);
    assert_has(&scene.call(&["--cluster=new"]).failure().stderr, "has ended");
    scene.rancher.reactivate_user(&scene.ann);
    scene.person.kubecred(&["logout"]).success();
    assert_eq!(scene.rancher.live_tokens().len(), 0);
}

#[test]
fn with_a_jobs_variables_set_logout_says_that_the_person_stays() {
    let mut scene = Scene::new().logged_in();
    scene.person.set_env("RANCHER_URL", scene.rancher.url());
    scene.person.set_env("RANCHER_TOKEN_KEY", "token-a:b");
    assert_has(&scene.person.kubecred(&["logout"]).success().stderr, "add --account default");
    scene.person.kubecred(&["logout", "--account", "default"]).success();
    assert_eq!(scene.rancher.live_tokens().len(), 0);
}

#[test]
fn a_refused_logout_says_what_is_left_and_both_of_its_remedies_work() {
    for logs_in_again in [true, false] {
        let scene = Scene::new().logged_in();
        let login = scene.rancher.tokens().remove(0);
        let lease = scene.token(&["--cluster=c-m-abc123"]);
        scene.rancher.delete_token(&login.name);
        let said = scene.person.kubecred(&["logout"]).success().stderr;
        assert_has(&said, "its tokens are not revoked");
        assert!(scene.rancher.token(&lease).unwrap().live);
        assert_eq!(scene.status()["logins"][0]["state"], "revoking");
        if logs_in_again {
            scene.person.login(&scene.rancher, &scene.ann);
            wait_until("the revocation", PATIENCE, || scene.rancher.token(&lease).is_none());
        } else {
            let command = said.rsplit('`').nth(1).unwrap();
            scene.person.run("sh", &["-c", command]).success();
        }
        wait_until("an empty queue", PATIENCE, || !scene.status().to_string().contains("revoking"));
    }
}
