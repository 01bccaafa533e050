//! `tokens` and `settings`.

use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Fault, settings};
use kubecred_testbed::{Generation, Terminal};

use crate::support::{CLUSTER, Scene, assert_has};

#[test]
fn the_list_has_both_apis_and_flags_what_matters() {
    let scene = Scene::of(Generation::V2_14).hashing().logged_in();
    scene.rancher.set_setting(settings::MAX_TTL, 0);
    let create = |key| scene.rancher.create_key(&scene.ann, &key).name;
    let eternal = create(ApiKey { description: "\u{1b}[2J", ..ApiKey::default() });
    let ext = create(ApiKey { ext: true, ..ApiKey::default() });
    let shell = create(ApiKey {
        kind: Some("kubectl-shell"),
        ttl: Some(Duration::from_hours(1)),
        ..ApiKey::default()
    });
    let lease = scene.rancher.token(&scene.token(&["--cluster", CLUSTER])).unwrap().name;
    let table = scene.person.kubecred(&["tokens", "list"]).success().stdout;
    let row = |name: &str| table.lines().find(|line| line.contains(name)).unwrap();
    for (name, flag) in [
        (&eternal, "never expires"),
        (&ext, "never expires"),
        (&shell, "Rancher's own"),
        (&lease, CLUSTER),
    ] {
        assert_has(row(name), flag);
    }
    let list = scene
        .person
        .kubecred(&["tokens", "list", &scene.rancher.host(), "-o", "json"])
        .success()
        .json();
    let entry = list.as_array().unwrap().iter().find(|it| it["name"] == lease).unwrap();
    assert_eq!((list.as_array().unwrap().len(), &entry["kind"]), (5, &"kubecred-lease".into()));

    let login = scene.status()["logins"][0]["id"].as_str().unwrap().to_owned();
    assert_has(
        &scene.person.kubecred(&["tokens", "delete", &eternal, &login]).failure().stderr,
        "logout",
    );
    let ext_id = format!("ext/{}", ext.trim_start_matches("ext/"));
    scene.person.kubecred(&["tokens", "delete", &eternal, &ext_id]).success();
    assert_has(
        &scene.person.kubecred(&["tokens", "delete", &eternal]).failure().stderr,
        "no token named",
    );
    assert_eq!(scene.rancher.tokens().len(), 3);
}

#[test]
fn prune_shows_its_plan_asks_and_keeps_to_our_tokens() {
    let scene = Scene::new().hashing().logged_in();
    let key = |description, seconds, kind| {
        let key = ApiKey {
            description,
            ttl: Some(Duration::from_secs(seconds)),
            kind,
            ..ApiKey::default()
        };
        scene.rancher.create_key(&scene.ann, &key);
    };
    let ours = "kubecred lease on old-laptop, first login token-x, chain 0";
    (0..2000).for_each(|_| key(ours, 1, None));
    key(ours, 3600, None);
    key("my script", 1, None);
    key("", 1, Some("kubectl-shell"));
    scene.rancher.advance_clock(Duration::from_secs(5));
    let lease = scene.token(&[]);
    let prune = |more: &[&str]| scene.person.kubecred(&[&["tokens", "prune"], more].concat());
    assert_has(&prune(&["--dry-run"]).success().stdout, "delete 2000 of 2005");
    assert_has(&prune(&[]).failure().stderr, "--yes");
    for (reply, left) in [("", 2005), ("y", 5)] {
        let mut terminal =
            Terminal::start(scene.person.on_terminal("kubecred", &["tokens", "prune"]));
        terminal.expect("Delete them?");
        terminal.send_line(reply);
        terminal.wait_success();
        assert_eq!(
            (scene.rancher.tokens().len(), terminal.transcript().contains("/2000")),
            (left, left == 5)
        );
    }
    prune(&["--all", "--unused-for=0s", "--yes"]).success();
    assert_eq!(scene.rancher.tokens().len(), 3, "the login, its lease and Rancher's own");
    assert_eq!(scene.token(&[]), lease);
}

#[test]
fn settings_say_when_the_next_login_is() {
    let scene = Scene::of(Generation::V2_8).logged_in();
    let text = scene.person.kubecred(&["settings"]).success().stdout;
    for expected in
        ["You will log in again on", "(in 29d 23h)", "this Rancher does not have it", "at most 90d"]
    {
        assert_has(&text, expected);
    }
    let json = scene.person.kubecred(&["settings", "-o", "json"]).success().json();
    assert_eq!(
        (json["settings"].as_array().unwrap().len(), &json["settings"][0]["value"]),
        (5, &"43200".into())
    );
}

#[test]
fn prune_leaves_other_logins_and_tokens_whose_use_is_unknown() {
    for (generation, planned) in
        [(Generation::V2_8, "Nothing to prune"), (Generation::V2_12, "delete 1 of 3")]
    {
        let scene = Scene::of(generation);
        scene.rancher.set_clock_offset(-3 * 86_400);
        for description in [
            "kubecred login on a, first login b, chain c",
            "kubecred lease on a, first login b, chain c",
        ] {
            scene.rancher.create_key(&scene.ann, &ApiKey { description, ..ApiKey::default() });
        }
        scene.rancher.set_clock_offset(0);
        let scene = scene.logged_in();
        assert_has(
            &scene.person.kubecred(&["tokens", "prune", "--dry-run"]).success().stdout,
            planned,
        );
    }
}

#[test]
fn with_no_daemon_the_deletions_do_not_wait_for_each_others_lock() {
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let scene = scene.logged_in();
    let keys = [(); 3].map(|()| scene.rancher.create_key(&scene.ann, &ApiKey::default()).name);
    // A wait of three seconds is reported. The first deletion is always alone.
    for delay in [Duration::ZERO, Duration::from_secs(4)] {
        scene.rancher.inject(Fault::Delay(delay).on("DELETE /v3/tokens").times(1));
    }
    let arguments = ["tokens", "delete", &keys[0], &keys[1], &keys[2]];
    let mut terminal = Terminal::start(scene.person.on_terminal("kubecred", &arguments));
    terminal.wait_success();
    let shown = terminal.transcript();
    assert_eq!(shown.matches("Deleted").count(), 3, "{shown}");
    assert!(!shown.contains("another kubecred command"), "{shown}");
}
