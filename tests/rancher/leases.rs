use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kubecred_testbed::rancher::{Fault, settings};
use kubecred_testbed::{PATIENCE, Running, wait_until};

use crate::support::{CLUSTER, Scene, assert_has, borrowed, distinct};

#[test]
fn the_answer_is_one_credential_in_the_version_asked() {
    let scene = Scene::new().logged_in();
    let call = |request: Option<&str>| {
        let mut command = scene.person.command("kubecred-exec");
        let info =
            request.map(|it| format!(r#"{{"apiVersion":"client.authentication.k8s.io/{it}"}}"#));
        command
            .args(scene.arguments(&["--user=prod"]))
            .envs(info.map(|it| ("KUBERNETES_EXEC_INFO", it)));
        Running::start(&mut command).wait()
    };
    for (asked, answered) in [(None, "v1beta1"), (Some("v1beta1"), "v1beta1"), (Some("v1"), "v1")] {
        let outcome = call(asked).success();
        assert_eq!(
            outcome.json()["apiVersion"],
            format!("client.authentication.k8s.io/{answered}")
        );
        assert_eq!(outcome.stderr, "");
        let left = outcome.expires_at().duration_since(Timestamp::now()).as_secs();
        assert!(left <= 3, "{left}");
    }
    assert_eq!(call(Some("v1alpha1")).failure().stdout, "");
}

#[test]
fn a_hundred_cold_calls_make_one_daemon_and_one_token() {
    let scene = Scene::new().logged_in();
    scene.stop_daemon();
    let (tokens_before, starts_before) =
        (scene.rancher.tokens_created(), scene.log().matches("started").count());
    let tokens = scene.crowd(100, |_| Vec::new());
    assert_eq!((tokens.len(), distinct(&tokens)), (100, 1));
    assert_eq!(scene.rancher.tokens_created() - tokens_before, 1);
    assert_eq!(scene.log().matches("started").count() - starts_before, 1);
}

#[test]
fn contexts_share_a_lease_unless_they_name_a_cluster() {
    let scene = Scene::new().logged_in();
    let shared = scene.crowd(20, |index| vec![format!("--user=c-{index}")]);
    assert_eq!(distinct(&shared), 1);
    assert_eq!(scene.rancher.token(&shared[0]).unwrap().cluster, None);
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "kubeconfig convert");
    let scoped = scene.crowd(20, |index| vec![format!("--cluster=c-{index}")]);
    for (index, token) in scoped.iter().enumerate() {
        assert_eq!(scene.rancher.token(token).unwrap().cluster, Some(format!("c-{index}")));
    }
    assert_eq!((scene.rancher.login_attempts(), scene.rancher.tokens_created()), (1, 23));
}

#[test]
fn a_server_is_the_same_however_it_is_typed() {
    let scene = Scene::new().logged_in();
    let (token, host) = (scene.token(&[]), scene.rancher.host());
    for server in
        [format!("HTTPS://{host}/"), format!("https://{host}/v3"), format!("http://{host}")]
    {
        assert_eq!(scene.person.kubecred(&["token", "--server", &server]).success().token(), token);
    }
}

#[test]
fn a_lease_names_its_chain_and_keeps_within_every_limit() {
    let scene = Scene::new().logged_in();
    let login = scene.rancher.tokens().remove(0).description;
    let first_login = login.split(", ").nth(1).unwrap();
    let ttl =
        |more: &[&str]| scene.rancher.token(&scene.token(more)).unwrap().ttl.unwrap().as_secs();
    assert_eq!(ttl(&[]), 3600);
    assert_eq!(ttl(&["--ttl=90s"]), 90);
    assert!((29 * 86_400..30 * 86_400).contains(&ttl(&["--ttl=60d"])));
    scene.rancher.set_setting(settings::KUBECONFIG_TTL, 7);
    // The daemon reuses this setting for a minute.
    scene.stop_daemon();
    assert_eq!(ttl(&["--cluster=a"]), 420);
    scene.rancher.set_setting(settings::MAX_TTL, 2);
    assert_eq!(ttl(&["--cluster=b"]), 120);
    assert!(
        scene.call(&["--cluster=b"]).expires_at().duration_since(Timestamp::now()).as_secs() < 120
    );
    scene.rancher.set_setting(settings::MAX_TTL, 0);
    scene.rancher.set_setting(settings::KUBECONFIG_TTL, 0);
    scene.stop_daemon();
    assert_eq!(ttl(&["--cluster=c"]), 3600);
    let description = scene.rancher.token(&scene.token(&[])).unwrap().description;
    assert!(
        description.starts_with("kubecred lease on ") && description.contains(first_login),
        "{description}"
    );
}

#[test]
fn a_skewed_clock_changes_no_lifetime() {
    for offset in [-7200, 7200] {
        let scene = Scene::new();
        scene.rancher.set_clock_offset(offset);
        let scene = scene.logged_in();
        let outcome = scene.call(&["--ttl=5m", "--min-ttl=4m"]).success();
        let left = outcome.expires_at().duration_since(Timestamp::now());
        scene.call(&["--ttl=5m", "--min-ttl=5m"]).failure();
        assert!((200..300).contains(&left.as_secs()), "{left:?}");
    }
}

#[test]
fn a_deleted_or_disabled_lease_is_replaced_unasked() {
    let scene = Scene::new().logged_in();
    let scopes: [&[&str]; 2] = [&[], &["--cluster", CLUSTER]];
    let [deleted, disabled] = scopes.map(|scope| scene.token(scope));
    scene.rancher.delete_token(&deleted);
    scene.rancher.disable_token(&disabled);
    let revoked_at = scene.rancher.now();
    wait_until("two replacements", PATIENCE, || scene.rancher.tokens_created() == 6);
    for scope in scopes {
        let replacement = scene.rancher.token(&scene.token(scope)).unwrap();
        assert!(replacement.live && replacement.created.duration_since(revoked_at).as_secs() < 35);
    }
}

#[test]
fn a_deleted_login_stops_its_leases_and_names_the_command() {
    let scene = Scene::new().logged_in();
    let login = scene.rancher.tokens().remove(0).name;
    scene.token(&[]);
    scene.rancher.delete_token(&login);
    wait_until("the login's end", PATIENCE, || scene.status()["logins"][0]["state"] == "ended");
    let outcome = scene.call(&[]).failure();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("", 2));
    assert_has(&outcome.stderr, &format!("run `kubecred login {}`", scene.rancher.host()));
    // That very command works, as the CA and user name are remembered.
    let command = ["login", &scene.rancher.host(), "--password-stdin"];
    scene.person.kubecred_with_stdin(&command, &scene.ann.password).success();
    scene.token(&[]);
}

#[test]
fn a_valid_lease_is_served_through_an_outage_and_a_restart() {
    let scene = Scene::new().logged_in();
    let (began, token) = (Instant::now(), scene.token(&[]));
    scene.rancher.stop();
    assert_has(&scene.call(&["--cluster=new"]).failure().stderr, "connection refused");
    scene.stop_daemon();
    assert_eq!(scene.token(&[]), token);
    scene.rancher.resume();
    scene.rancher.clear_requests();
    // Past the next check, whatever a gateway in front of Rancher says.
    scene.rancher.inject(Fault::BadGateway.times(1));
    scene.rancher.inject(Fault::HtmlPage.times(1));
    scene.rancher.inject(Fault::Hang);
    while began.elapsed() < Duration::from_secs(36) || scene.rancher.requests().is_empty() {
        assert!(began.elapsed() < PATIENCE, "the lease was not checked");
        assert_eq!(scene.token(&[]), token);
        sleep(Duration::from_secs(2));
    }
    scene.rancher.clear_faults();
    wait_until("recovery", PATIENCE, || scene.call(&["--cluster=new"]).code == 0);
}

#[test]
fn a_short_retry_after_is_waited_out_and_a_long_one_is_kept_to() {
    let scene = Scene::new().logged_in();
    scene
        .rancher
        .inject(Fault::TooManyRequests(Duration::from_secs(2)).on("POST /v3/tokens").times(1));
    scene.token(&[]);
    scene.rancher.inject(Fault::TooManyRequests(Duration::from_mins(10)).times(1));
    scene.call(&["--ttl=2h"]).failure();
    scene.rancher.clear_requests();
    assert_has(&scene.call(&["--cluster=b"]).failure().stderr, "limiting requests");
    assert!(scene.rancher.requests().is_empty());
}

#[test]
fn a_slow_lease_delays_no_other() {
    let scene = Scene::new().logged_in();
    scene.rancher.inject(Fault::Hang.on("GET /v3/clusters/slow"));
    let mut slow =
        scene.person.spawn("kubecred-exec", &borrowed(&scene.arguments(&["--cluster=slow"])));
    wait_until("the slow request", PATIENCE, || {
        scene.rancher.requests().iter().any(|it| it.path.ends_with("slow"))
    });
    scene.token(&["--cluster=quick"]);
    assert!(slow.is_running());
}
