//! Secrets that a job brings with it.

use kubecred_testbed::rancher::{ApiKey, Fault, settings};
use kubecred_testbed::{Generation, PATIENCE, Rancher, wait_until};

use super::{
    assert_none_outlives_an_hour, assert_not_under, give_password, held, job, key_job, owner,
    password_job,
};
use crate::support::{Scene, assert_has};

#[test]
fn a_password_job_holds_nothing_longer_than_an_hour_and_logs_out() {
    for generation in Generation::ALL {
        let mut scene = Scene::of(generation);
        let ann = scene.ann.clone();
        give_password(&mut scene, &ann);
        scene.person.set_env("KUBECRED_RANCHER_SERVER", scene.rancher.url());
        scene.person.set_env("KUBECRED_RANCHER_CACERTS", scene.rancher.ca_file());
        assert_eq!(owner(&scene, &scene.token(&["--ttl=24h"])), ann.name);
        assert_none_outlives_an_hour(&scene.rancher);
        scene.person.kubecred(&["logout"]).success();
        assert_eq!(held(&scene.rancher), [""; 0], "{generation:?}");
    }
}

#[test]
fn each_jobs_tokens_name_that_job_and_the_version() {
    let mut scene = password_job();
    scene.person.set_env("GITHUB_JOB", "deploy");
    for run in ["41", "42"] {
        scene.person.set_env("GITHUB_RUN_ID", run);
        let lease = scene.token(&[]);
        let token = scene.rancher.token(lease.split_once(':').unwrap().0).unwrap();
        let version = env!("CARGO_PKG_VERSION");
        let fields = format!(", version {version}, job github:{run}/deploy, chain ");
        assert_has(&token.description, &fields);
    }
}

#[test]
fn the_long_login_token_is_deleted_despite_a_hiccup() {
    for daemon in ["on", "off"] {
        let mut scene = password_job();
        scene.person.set_env("KUBECRED_DAEMON", daemon);
        scene.rancher.inject(Fault::BadGateway.on("DELETE").times(1));
        scene.rancher.inject(Fault::BadGateway.on("POST /v1/logout").times(1));
        scene.token(&[]);
        assert_none_outlives_an_hour(&scene.rancher);
    }
}

#[test]
fn a_password_jobs_login_rolls_without_the_password() {
    let scene = password_job();
    scene.rancher.set_setting(settings::MAX_TTL, 1);
    scene.token(&[]);
    let login = || scene.status()["logins"][0]["id"].as_str().unwrap().to_owned();
    let first = login();
    wait_until("the first login token to go", PATIENCE, || scene.rancher.token(&first).is_none());
    assert_eq!(owner(&scene, &login()), scene.ann.name);
    assert_eq!(owner(&scene, &scene.token(&[])), scene.ann.name);
    assert_eq!(scene.rancher.login_attempts(), 1);
}

#[test]
fn the_rancher_providers_variables_work_for_their_server_only() {
    let (mut scene, other) = (Scene::new(), Rancher::start(Generation::V2_12));
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    scene.person.set_env("RANCHER_URL", format!("{}/v3", scene.rancher.url()));
    scene.person.set_env("RANCHER_CA_CERTS", scene.rancher.pki().ca_pem());
    scene.person.set_env("RANCHER_TOKEN_KEY", &key.bearer);
    let lease = scene.token(&[]);
    assert_ne!(lease, key.bearer);
    assert_eq!(owner(&scene, &lease), scene.ann.name);
    assert_not_sent_to(&scene, &other);

    let (name, secret) = key.bearer.split_once(':').unwrap();
    scene.person.unset_env("RANCHER_TOKEN_KEY");
    scene.person.set_env("RANCHER_ACCESS_KEY", name);
    assert_has(&scene.call(&[]).failure().stderr, "RANCHER_SECRET_KEY");
    scene.person.set_env("RANCHER_SECRET_KEY", secret);
    assert_eq!(scene.token(&[]), lease);
}

fn assert_not_sent_to(scene: &Scene, other: &Rancher) {
    let call = ["token", "--server", &other.host(), "--cacerts", &other.ca_file()];
    assert_has(&scene.person.plugin(&call).failure().stderr, "not logged in");
    assert!(other.requests().is_empty());
}

#[test]
fn a_secret_goes_to_no_other_server_even_by_redirect() {
    let other = Rancher::start(Generation::V2_12);
    for mut scene in [password_job(), key_job().0] {
        assert_not_sent_to(&scene, &other);
        let both = [scene.rancher.pki().ca_pem(), other.pki().ca_pem()].join("\n");
        let both = scene.person.write("both.pem", both);
        scene.person.set_env("KUBECRED_RANCHER_CACERTS", both);
        scene.rancher.inject(Fault::Redirect(other.url()).on("POST"));
        scene.call(&[]).failure();
        assert!(other.requests().is_empty());

        scene.person.unset_env("KUBECRED_RANCHER_SERVER");
        assert_has(&scene.call(&[]).failure().stderr, "set KUBECRED_RANCHER_SERVER");
    }
}

#[test]
fn a_secret_is_never_written_to_disk() {
    let (keyed, key) = key_job();
    let with_password = password_job();
    let secrets =
        [key.bearer.split_once(':').unwrap().1.into(), with_password.ann.password.clone()];
    for mut scene in [keyed, with_password] {
        scene.person.set_env("KUBECRED_LOG", "trace");
        scene.token(&[]);
        scene.person.kubecred(&["daemon", "stop"]).success();
        assert_not_under(&scene.person.home(), &secrets);
    }
}

#[test]
fn a_scoped_key_is_served_but_never_written_to_disk() {
    let mut scene = job();
    let scoped = ApiKey { cluster: Some(crate::support::CLUSTER), ..ApiKey::default() };
    let key = scene.rancher.create_key(&scene.ann, &scoped);
    scene.person.set_env("KUBECRED_RANCHER_TOKEN", &key.bearer);
    assert_eq!(scene.token(&["--cluster", crate::support::CLUSTER]), key.bearer);
    scene.person.kubecred(&["daemon", "stop"]).success();
    assert_not_under(&scene.person.home(), &[key.bearer.split_once(':').unwrap().1.into()]);
}

#[test]
fn a_secret_file_is_read_again_and_however_it_was_saved() {
    let mut scene = job();
    let bob = scene.rancher.add_user("bob");
    let [anns, bobs] =
        [&scene.ann, &bob].map(|user| scene.rancher.create_key(user, &ApiKey::default()).bearer);
    scene.person.set_env("KUBECRED_RANCHER_TOKEN_FILE", "key");
    assert_has(&scene.call(&[]).failure().stderr, "cannot read KUBECRED_RANCHER_TOKEN_FILE");
    scene.person.write("key", &anns);
    let lease = scene.token(&[]);
    for form in [format!("{anns}\n"), format!("{anns}\r\n"), format!("\u{feff}{anns}\r\n\r\n")] {
        scene.person.write("key", form);
        assert_eq!(scene.token(&[]), lease);
    }
    scene.person.write("key", bobs);
    assert_eq!(owner(&scene, &scene.token(&[])), bob.name);
}

#[test]
fn two_jobs_and_a_person_are_kept_apart() {
    let mut scene = job().logged_in();
    let users = ["bob", "cy"].map(|name| scene.rancher.add_user(name));
    let persons = scene.token(&[]);
    let [bobs, cys] = users.each_ref().map(|user| {
        give_password(&mut scene, user);
        let token = scene.token(&[]);
        assert_eq!(owner(&scene, &token), user.name);
        token
    });
    scene.person.set_env("KUBECRED_RANCHER_PASSWORD", "not the password of cy");
    scene.call(&[]).failure();

    give_password(&mut scene, &users[1]);
    scene.person.kubecred(&["logout"]).success();
    assert!(scene.rancher.token(&cys).is_none());
    give_password(&mut scene, &users[0]);
    assert_eq!(scene.token(&[]), bobs);
    scene.person.unset_env("KUBECRED_RANCHER_USERNAME");
    scene.person.unset_env("KUBECRED_RANCHER_PASSWORD");
    assert_eq!(scene.token(&[]), persons);
    assert_eq!([&persons, &bobs].map(|it| owner(&scene, it)), [&*scene.ann.name, &users[0].name]);
}

#[test]
fn a_rejected_password_is_sent_once() {
    for daemon in ["on", "off"] {
        let mut scene = job();
        scene.person.set_env("KUBECRED_DAEMON", daemon);
        scene.person.set_env("KUBECRED_RANCHER_USERNAME", "ann");
        scene.person.set_env("KUBECRED_RANCHER_PASSWORD_FILE", "password");
        scene.person.write("password", "wrong\n");
        for _restart in 0..2 {
            std::thread::scope(|threads| {
                for _ in 0..3 {
                    threads.spawn(|| assert_has(&scene.call(&[]).failure().stderr, "password"));
                }
            });
            scene.person.kubecred(&["daemon", "stop"]).success();
        }
        assert_eq!(scene.rancher.login_attempts(), 1, "daemon {daemon}");

        scene.person.kubecred(&["logout"]).success();
        scene.call(&[]).failure();
        assert_eq!(scene.rancher.login_attempts(), 2, "daemon {daemon}");
        scene.person.write("password", &scene.ann.password);
        assert_eq!(owner(&scene, &scene.token(&[])), scene.ann.name);
    }
}

#[test]
fn an_empty_secret_never_gets_the_persons_login() {
    for (server, secret) in [
        ("KUBECRED_RANCHER_SERVER", "KUBECRED_RANCHER_TOKEN"),
        ("RANCHER_URL", "RANCHER_TOKEN_KEY"),
    ] {
        let mut scene = Scene::new().logged_in();
        scene.person.set_env(server, scene.rancher.url());
        scene.person.set_env(secret, "");
        assert_has(&scene.call(&[]).failure().stderr, &format!("{secret} is set, but empty"));
        scene.person.kubecred(&["logout"]).failure();
        assert_eq!(scene.rancher.live_tokens().len(), 1);
    }
}

#[test]
fn a_password_job_logs_in_again_to_keep_its_min_ttl() {
    let scene = password_job();
    scene.rancher.set_setting(kubecred_testbed::rancher::settings::SESSION_TTL, 1);
    kubecred_testbed::wait_until("a second login", kubecred_testbed::PATIENCE, || {
        let token = scene.token(&["--min-ttl=40s"]);
        assert!(scene.rancher.remaining_life(&token).as_secs() >= 30);
        std::thread::sleep(std::time::Duration::from_secs(1));
        scene.rancher.login_attempts() == 2
    });
}
