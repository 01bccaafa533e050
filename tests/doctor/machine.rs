//! What `doctor --all` finds on the machine: static tokens, the policy and the store.

use kubecred_testbed::rancher::{ApiKey, TokenInfo};
use kubecred_testbed::{Outcome, Person, Tool, tools};
use serde_json::{Value, json};

use super::synced;
use crate::daemon::policy::{add_empty_policy, set_policy};
use crate::support::{CLUSTER, Scene, assert_has};

fn strict(scene: &Scene) -> Outcome {
    let outcomes = [&["-o", "json"][..], &[]]
        .map(|format| scene.person.kubecred(&[&["doctor", "--all", "--strict"], format].concat()));
    for Outcome { stdout, stderr, .. } in &outcomes {
        let secrets = scene.rancher.secrets();
        assert!(secrets.iter().all(|it| !stdout.contains(it) && !stderr.contains(it)), "{stdout}");
    }
    let [json, text] = outcomes;
    assert_eq!(json.code, text.code);
    json
}

fn findings(scene: &Scene) -> Vec<Value> {
    strict(scene).failure().json()["machine"].as_array().unwrap().clone()
}

fn text<'a>(finding: &'a Value, field: &str) -> &'a str {
    finding[field].as_str().unwrap()
}

/// Has a shell run each command of the fix.
#[track_caller]
fn run_fix(person: &Person, finding: &Value) {
    for command in text(finding, "fix").split('`').skip(1).step_by(2) {
        person.run("sh", &["-c", command]).success();
    }
}

fn is_live(scene: &Scene, token: &TokenInfo) -> bool {
    scene.rancher.live_tokens().iter().any(|live| live.name == token.name)
}

#[test]
fn the_fixes_end_the_tokens_of_every_kubeconfig_in_use() {
    let mut scene = Scene::new();
    let download = || scene.rancher.kubeconfig(&scene.ann, CLUSTER);
    // All three name their user `prod`, so a merge shows only the first.
    let files = ["first", "my second", ".kube/config"].map(|it| scene.person.write(it, download()));
    let tokens = scene.rancher.live_tokens();
    scene.person.set_env("KUBECONFIG", std::env::join_paths(&files[..2]).unwrap());
    assert_has(text(&findings(&scene)[0], "fix"), "run `kubecred login ");

    let scene = scene.logged_in();
    assert_eq!(
        scene.person.kubecred(&["doctor", "--all", "-o", "json"]).success().json()["warnings"],
        3
    );
    let findings = findings(&scene);
    for file in &files {
        let place = format!("user prod in {} has the static Rancher token", file.display());
        let finding = findings.iter().find(|it| text(it, "detail").contains(&place)).unwrap();
        assert_has(text(finding, "detail"), ", which expires in ");
        run_fix(&scene.person, finding);
    }
    assert_eq!(tokens.iter().map(|token| is_live(&scene, token)).collect::<Vec<_>>(), [false; 3]);
    assert_eq!(strict(&scene).success().json()["machine"], json!([]));
}

#[test]
fn a_converted_token_is_reported_until_it_is_deleted() {
    let scene = Scene::new();
    scene.person.write_kubeconfig(&scene.rancher.kubeconfig(&scene.ann, CLUSTER));
    let token = scene.rancher.live_tokens().remove(0);
    let scene = scene.logged_in();
    scene.person.kubecred(&["kubeconfig", "convert"]).success();

    let findings = findings(&scene);
    assert_eq!(findings.len(), 1);
    assert_has(text(&findings[0], "detail"), "the undo record of ");
    run_fix(&scene.person, &findings[0]);
    assert!(!is_live(&scene, &token));
    strict(&scene).success();
}

#[test]
fn the_fixes_end_the_tokens_of_ranchers_cli() {
    let scene @ Scene { person, rancher, ann } = &synced();
    let key = |user, cluster| rancher.create_key(user, &ApiKey { cluster, ..ApiKey::default() });
    let own = [key(ann, None), key(ann, Some(CLUSTER)), key(ann, None)];
    let bob = rancher.add_user("bob");
    let bobs = key(&bob, Some(CLUSTER));
    let (id, secret) = own[0].bearer.split_once(':').unwrap();
    let cached = |token: &TokenInfo| json!({"status": {"token": token.bearer}});
    let servers = json!({
        "rancherDefault": {
            "url": rancher.url(), "accessKey": id, "secretKey": secret, "tokenKey": own[0].bearer,
            "kubeCredentials": null,
            "kubeConfigs": {"u-1-local": {"users": {"local": {"token": own[2].bearer}}}},
        },
        rancher.host(): {"url": "", "kubeCredentials": {
            format!("ann_{CLUSTER}"): cached(&own[1]), format!("bob_{CLUSTER}"): cached(&bobs), "gone_": null,
        }},
    });
    person.write(".rancher/cli2.json", json!({"Servers": servers}).to_string());

    let (foreign, mine): (Vec<_>, Vec<_>) =
        findings(scene).into_iter().partition(|it| text(it, "detail").contains(&bobs.name));
    assert_eq!((foreign.len(), mine.len()), (1, 3));
    for finding in &mine {
        run_fix(person, finding);
    }
    assert!(own.iter().all(|token| !is_live(scene, token)));

    assert_eq!(findings(scene), foreign);
    assert_has(text(&foreign[0], "detail"), "another user's");
    let colleague = crate::support::person();
    colleague.login(rancher, &bob);
    run_fix(&colleague, &foreign[0]);
    strict(scene).success();

    person.write(".rancher/cli2.json", json!({"Servers": own[0].bearer}).to_string());
    assert_has(text(&findings(scene)[0], "detail"), "cli2.json cannot be read at line 1");
}

#[test]
fn a_token_that_convert_cannot_replace_is_deleted_and_a_short_export_passes() {
    if tools::require(Tool::Kubectl).is_none() {
        return;
    }
    let mut scene = synced();
    let export = scene.person.kubecred(&["export", "--once", "--allow-wider-access"]).success();
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    let users = json!([
        {"name": "unused", "user": {"tokenFile": scene.person.write("token", &key.bearer)}},
        {"name": "not-ranchers", "user": {"token": "abc:def"}},
    ]);
    let files = [
        scene.person.kubeconfig(),
        scene.person.write("exported", export.stdout),
        scene.person.write(
            "old",
            json!({"kind": "Config", "apiVersion": "v1", "users": users}).to_string(),
        ),
    ];
    scene.person.set_env("KUBECONFIG", std::env::join_paths(files).unwrap());
    let [finding] = &findings(&scene)[..] else { panic!("{:#}", strict(&scene).json()) };
    run_fix(&scene.person, finding);
    assert!(!is_live(&scene, &key));
    strict(&scene).success();
}

#[test]
fn the_json_has_the_version_the_policy_and_the_store() {
    let mut scene = Scene::new();
    add_empty_policy(&mut scene.person);
    let scene = scene.logged_in();
    assert_eq!(findings(&scene)[0]["step"], "kubeconfig");
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    set_policy(&scene.person, "max-token-ttl = '30m'\nallow-export = false");
    let report = strict(&scene).success().json();
    assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(report["store"], json!({"kind": "file", "sealed": false}));
    let (values, files) =
        (&report["policy"]["values"], json!([scene.person.home().join("policy.toml")]));
    assert_eq!(values["max-token-ttl"], "1800s");
    assert_eq!([&values["allow-export"], &values["allow-skip-verify"]], [false, true]);
    assert_eq!(report["policy"]["set_by"], json!({"max-token-ttl": files, "allow-export": files}));

    for (policy, step) in [("allow-unsealed-store = false", "store"), ("mistake", "policy")] {
        set_policy(&scene.person, policy);
        let report = strict(&scene).failure().json();
        assert_eq!([&report["ok"], &report["machine"][0]["step"]], [&json!(false), &json!(step)]);
    }
}
