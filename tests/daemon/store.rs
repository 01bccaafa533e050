use std::fs;

use kubecred_testbed::{ConnectProxy, Person};

use crate::support::{Scene, assert_has, files_under, person};

#[test]
fn with_no_keyring_the_store_is_a_file_and_status_says_so() {
    let mut scene = Scene::new();
    scene.person.unset_env("KUBECRED_STORE");
    let scene = scene.logged_in();
    let token = scene.token(&[]);
    assert_has(
        &scene.person.kubecred(&["status"]).success().stdout,
        "unencrypted, in a file that only you can read, because no keyring answers",
    );
    scene.stop_daemon();
    assert_eq!(scene.token(&[]), token);
    let stored = fs::read_to_string(scene.status()["store"]["path"].as_str().unwrap()).unwrap();
    assert!(!stored.contains(&scene.ann.password));
}

#[test]
fn a_token_that_the_caller_supplied_is_never_stored() {
    // The claims are {"exp":4102444800}.
    const JWT: &str = "eyJhbGciOiJSUzI1NiJ9.eyJleHAiOjQxMDI0NDQ4MDB9.c2lnbmF0dXJl";
    let mut scene = Scene::new().logged_in();
    scene.person.write("token", JWT);
    scene.person.set_env("KUBECRED_ID_TOKEN", JWT);
    for call in [&["service-account", "--token-file=token"][..], &["oidc", "--ci"]] {
        assert_eq!(scene.person.plugin(call).success().token(), JWT);
    }
    let later_lease = scene.token(&[]);
    scene.stop_daemon();
    let stored = fs::read_to_string(scene.person.kubecred_home().join("store/store.json")).unwrap();
    assert!(stored.contains(&later_lease) && !stored.contains(JWT));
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

/// The file is what 0.1.0 wrote against the double, with its ends moved to 2100. Never change it.
#[test]
fn a_store_of_format_1_opens_whole() {
    let (mut person, server) = (person(), "127.0.0.1:46375");
    let stored = include_str!("stores/format-1.json");
    let mut stored: serde_json::Value = serde_json::from_str(stored).unwrap();
    // That double is gone, so a backoff postpones replacing the person's first token, and the checks
    // go to a proxy that never answers.
    stored["contents"]["lifecycle"]["logins"][1][1]["backoff"] = serde_json::json!({
        "problem": {"kind": {"throttled": 1}, "message": "busy"},
        "failures": 1,
        "failed_at": 0,
        "retry_at": 4_102_444_800_000_i64,
    });
    person.write(".kubecred/store/store.json", stored.to_string());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    person.set_env("ALL_PROXY", format!("http://{}", silent.local_addr().unwrap()));
    let token = |person: &Person, more: &[&str]| {
        person.plugin(&[&["token", "--server", server], more].concat()).success().token()
    };
    assert_eq!(
        token(&person, &["--cluster=c-1"]),
        "token-bh9sg:c4p5zxg4sflgd9cn6mqc4r5btlrl6cp42dx9x7gxhgb5smxpvklthc"
    );
    // Only a login that could be read gets as far as the network.
    person.set_env("ALL_PROXY", ConnectProxy::start().url());
    assert_has(&person.plugin(&["token", "--server", server]).failure().stderr, "cannot reach");

    let trust =
        &stored["contents"]["lifecycle"]["logins"][0][1]["standing"]["held"]["login"]["trust"];
    person.set_env("KUBECRED_RANCHER_CACERTS", person.write("ca.pem", trust.as_str().unwrap()));
    person.set_env("KUBECRED_RANCHER_SERVER", server);
    person.set_env("KUBECRED_RANCHER_USERNAME", "bob");
    person.set_env("KUBECRED_RANCHER_PASSWORD", "pw-bob");
    assert_eq!(
        token(&person, &[]),
        "token-npssl:bxmtp5krqlf28rrk84s6bn5lv4mlcj84fp942xn5gqq2phrl5vvc88"
    );
}
