use std::fs;
use std::time::Duration;

use kubecred_testbed::rancher::{Ace, ApiKey, Cluster, Switch, settings};
use kubecred_testbed::{Generation, Outcome, PATIENCE, Terminal, wait_until};

use crate::support::{CLUSTER, Scene, assert_has, distinct};

fn log_in(scene: &Scene, input: &str, more: &[&str]) -> Outcome {
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    scene.person.kubecred_with_stdin(
        &[&["login", &host, "--token-stdin", "--cacerts", &ca], more].concat(),
        input,
    )
}

#[test]
fn both_formats_make_leases_and_survive_logout() {
    let v3 = Generation::ALL.map(|generation| (generation, false, None));
    let ext = Generation::ALL[1..].iter().map(|generation| (*generation, true, None));
    let without_v3 = [true, false].map(|ext| (Generation::V2_15, ext, Some(Switch::NoV3Tokens)));
    for (generation, ext, switch) in v3.into_iter().chain(ext).chain(without_v3) {
        let (scene, case) = (Scene::of(generation), format!("{generation:?} {ext} {switch:?}"));
        switch.inspect(|switch| scene.rancher.switch_on(*switch));
        scene.rancher.set_setting(kubecred_testbed::rancher::settings::GENERATE_TOKEN, false);
        let key = scene.rancher.create_key(&scene.ann, &ApiKey { ext, ..ApiKey::default() });
        log_in(&scene, &format!("{}\r\n", key.bearer), &[]).success();
        let lease = scene.rancher.token(&scene.token(&["--cluster", CLUSTER])).unwrap();
        assert!(lease.bearer != key.bearer && lease.ttl == Some(Duration::from_hours(1)), "{case}");
        let is_noted = scene.status()["leases"][0]["note"].is_string();
        assert_eq!(lease.bearer.starts_with("ext/"), is_noted, "{case}");
        assert_has(&scene.person.kubecred(&["tokens", "list"]).success().stdout, &lease.name);
        scene.person.kubecred(&["logout"]).success();
        let left: Vec<_> =
            scene.rancher.live_tokens().into_iter().map(|token| token.name).collect();
        assert_eq!(left, [key.name], "{case}");
    }
}

#[test]
fn a_lease_ends_with_its_key_unless_the_key_never_does() {
    let scene = Scene::new();
    scene.rancher.set_setting(settings::MAX_TTL, 0);
    scene.rancher.set_clock_offset(-86_400);
    let short = ApiKey { ttl: Some(Duration::from_mins(10)), ..ApiKey::default() };
    let short = scene.rancher.create_key(&scene.ann, &short);
    log_in(&scene, &short.bearer, &[]).success();
    let lease = scene.rancher.token(&scene.token(&[])).unwrap();
    assert!(lease.expires <= short.expires && lease.ttl > Some(Duration::from_mins(8)));

    log_in(&scene, &scene.rancher.create_key(&scene.ann, &ApiKey::default()).bearer, &[]).success();
    assert!(scene.status()["logins"][0]["ends_at"].is_null());
    assert!(scene.rancher.token(&short.name).unwrap().live, "a replaced key is still the user's");
}

#[test]
fn a_scoped_key_is_served_as_it_is() {
    let scene = Scene::new();
    let key = scene
        .rancher
        .create_key(&scene.ann, &ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() });
    assert_has(&log_in(&scene, &key.bearer, &[]).failure().stderr, "--cluster ID");
    assert_has(
        &log_in(&scene, &key.bearer, &["--cluster", CLUSTER]).success().stderr,
        "cannot be renewed",
    );
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
    log_in(&scene, &key.bearer, &[]).success();
    assert_eq!([scene.token(&[]), scene.token(&["--cluster", CLUSTER])], [key.bearer.as_str(); 2]);
    assert_has(&scene.call(&["--min-ttl=20m"]).failure().stderr, "cannot guarantee");
    assert_has(&scene.call(&["--cluster=other"]).failure().stderr, CLUSTER);
    scene.person.kubecred(&["logout"]).success();
    assert!(scene.rancher.token(&key.name).unwrap().live);
}

#[test]
fn what_is_no_key_is_refused() {
    let scene = Scene::new();
    for (input, cause) in
        [("", "empty"), ("s3cret", "not a Rancher API key"), ("token-x:s3cret", "refused")]
    {
        let complaint = log_in(&scene, input, &[]).failure().stderr;
        assert!(complaint.contains(cause) && !complaint.contains("s3cret"), "{complaint}");
    }
}

#[test]
fn the_rancher_clis_key_is_offered_and_its_file_left_alone() {
    let scene = Scene::new();
    scene.rancher.remove_cluster(CLUSTER);
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    let saved = serde_json::json!({"CurrentServer": "rancherDefault", "Servers": {"rancherDefault": {
        "tokenKey": key.bearer, "url": scene.rancher.url(), "cacert": scene.rancher.pki().ca_pem(),
        "kubeCredentials": null,
    }}});
    let path = scene.person.write(".rancher/cli2.json", saved.to_string());
    let mut terminal =
        Terminal::start(scene.person.on_terminal("kubecred", &["login", &scene.rancher.host()]));
    terminal.expect("Use it?");
    terminal.send_line("y");
    terminal.wait_success();
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, scene.ann.name);
    assert_eq!(fs::read_to_string(path).unwrap(), saved.to_string());
}

#[test]
fn an_ext_key_outlives_being_refused_by_v3() {
    let scene = Scene::of(Generation::V2_13).logged_in();
    let earlier = scene.rancher.token(&scene.token(&[])).unwrap().name;
    let key = scene.rancher.create_key(&scene.ann, &ApiKey { ext: true, ..ApiKey::default() });
    log_in(&scene, &key.bearer, &[]).success();
    assert_has(
        &scene.person.kubecred(&["tokens", "delete", &earlier]).failure().stderr,
        "v3 or ext",
    );
    assert_eq!(scene.status()["logins"][0]["state"], "active");
    scene.token(&["--cluster", CLUSTER]);
    // The ext key may not delete the earlier lease, which is unscoped and so deletes itself.
    assert_has(&scene.person.kubecred(&["logout"]).success().stderr, "revoked 2 tokens");
    assert!(scene.rancher.token(&earlier).is_none());
}

#[test]
fn renewals_on_a_cluster_with_node_endpoints_leave_no_token_behind() {
    for ext in [false, true] {
        let scene = Scene::of(Generation::V2_13);
        scene.rancher.add_cluster(Cluster::new("c-edge", "edge").with_ace(Ace::Node));
        let key = scene.rancher.create_key(&scene.ann, &ApiKey { ext, ..ApiKey::default() });
        log_in(&scene, &key.bearer, &[]).success();
        let mut leases = Vec::new();
        wait_until("four leases", PATIENCE, || {
            leases.push(scene.token(&["--cluster=c-edge", "--ttl=8s"]));
            let scoped = scene.rancher.live_tokens().into_iter().filter(|it| it.cluster.is_some());
            assert!(scoped.count() <= 3);
            std::thread::sleep(Duration::from_millis(500));
            distinct(&leases) >= 4
        });
        assert!(
            scene
                .rancher
                .tokens()
                .iter()
                .all(|it| it.name == key.name || it.ttl < Some(Duration::from_mins(1)))
        );
    }
}
