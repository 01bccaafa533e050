//! What an export writes, and what it refuses to write.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{ApiKey, Cluster};
use kubecred_testbed::{Generation, PATIENCE, Tool, tools, wait_until};
use serde_json::{Value, json};

use super::{
    AWKWARD_NAMES, Export, exec_user, exported_tokens, names_in, rancher_cluster, scene,
    with_kubeconfig, write_contexts, write_rancher_contexts,
};
use crate::support::{CLUSTER, Scene, assert_has};

#[test]
fn one_context_reads_like_a_pods_folder_and_works_wherever_it_is_moved() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene();
    let export = Export::start(&scene.person, &[]);
    let names = names_in(&export.folder);
    assert_eq!(names, [".kubecred-export", "ca.crt", "kubeconfig", "namespace", "token"]);
    let mode = |name: &str| fs::metadata(export.folder.join(name)).unwrap().permissions().mode();
    assert!(names.iter().all(|name| mode(name) & 0o777 == 0o600) && mode(".") & 0o777 == 0o700);
    assert_eq!(export.read("ca.crt"), scene.rancher.pki().ca_pem());
    assert_eq!(export.read("namespace"), "default");
    let token = scene.rancher.token(&export.token()).unwrap();
    assert_eq!(token.cluster.as_deref(), Some(CLUSTER));

    scene.person.run("cp", &["-r", "out", "moved"]).success();
    fs::remove_file(export.folder.join("token")).unwrap();
    scene.person.kubectl(&["--kubeconfig=moved/kubeconfig", "version"]).success();
    assert_eq!(scene.rancher.last_cluster_token(), token.name);
    export.interrupt();
}

#[test]
fn a_private_key_in_the_ca_file_is_not_exported() {
    let scene = scene();
    let (pki, mut cluster) = (scene.rancher.pki(), rancher_cluster(&scene));
    let key = fs::read_to_string(pki.key_file()).unwrap();
    cluster["certificate-authority"] = json!(scene.person.write("both.pem", key + pki.ca_pem()));
    let user = exec_user("kubecred-exec", &scene.arguments(&[]));
    write_contexts(&scene.person, &["prod"], &cluster, &user);
    let script = r#"cat "$KUBECRED_EXPORT_DIR/ca.crt""#;
    let in_folder = scene.person.kubecred(&["export", "--", "sh", "-c", script]).success();
    assert_eq!(in_folder.stdout, pki.ca_pem());
    let config = scene.person.kubecred(&["export", "--once"]).success().json();
    let encoded = config["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    assert_eq!(BASE64_STANDARD.decode(encoded).unwrap(), pki.ca_pem().as_bytes());
}

#[test]
fn wildcards_select_contexts_whose_names_stay_text() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene();
    write_rancher_contexts(&scene, &[&["other"], &AWKWARD_NAMES[..]].concat());
    let flags = ["--context", "-dash", "--context=* *", "--context=../*", "--context=a?b"];
    let export = Export::start(&scene.person, &flags);
    let kubectl = |more: &[&str]| {
        scene.person.kubectl(&[&["--kubeconfig=out/kubeconfig"], more].concat()).success().stdout
    };
    let mut expected = AWKWARD_NAMES.to_vec();
    expected.sort_unstable();
    assert_eq!(
        kubectl(&["config", "get-contexts", "-oname"]).lines().collect::<Vec<_>>(),
        expected
    );
    for name in AWKWARD_NAMES {
        assert_has(&kubectl(&[&format!("--context={name}"), "auth", "whoami"]), &scene.ann.id);
    }
    assert_eq!(names_in(&export.folder).len(), 2 + 2 * AWKWARD_NAMES.len());
    let unknown = scene.person.kubecred(&["export", "--once", "--context=nothing*"]).failure();
    assert_has(&unknown.stderr, "no context matches `nothing*`");
    export.interrupt();
}

#[test]
fn each_context_gets_a_token_for_its_own_cluster() {
    let scene = scene();
    scene.rancher.add_cluster(Cluster::new("c-m-other", "staging"));
    scene.person.write_kubeconfig("");
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    let export = Export::start(&scene.person, &["--context=*"]);
    let scope = |name| scene.rancher.token(&export.read(name)).unwrap().cluster.unwrap();
    assert_eq!([scope("token-1"), scope("token-2")], [CLUSTER, "c-m-other"]);
    export.interrupt();
}

#[test]
fn a_file_that_the_export_did_not_write_is_never_replaced_or_removed() {
    let scene = scene();
    let own = scene.person.write("out/kubeconfig", "mine");
    let refused = scene.person.kubecred(&["export", "--dir=out", "--", "true"]).failure();
    assert_has(&refused.stderr, "out/kubeconfig exists, and this export did not write it");
    assert_eq!(
        (names_in(own.parent().unwrap()), exported_tokens(&scene)),
        (vec!["kubeconfig".into()], 0)
    );

    fs::rename(&own, own.with_file_name("notes")).unwrap();
    let export = Export::start(&scene.person, &[super::SHORT]);
    let second = scene.person.kubecred(&["export", "--dir=out", "--", "true"]).failure();
    assert_has(&second.stderr, "another export is using");
    let replaced = scene.person.write("out/token", "mine too");
    export.wait_for_message("out/token exists");
    export.interrupt();
    assert_eq!(names_in(own.parent().unwrap()), ["notes", "token"]);
    assert_eq!(fs::read_to_string(replaced).unwrap(), "mine too");
}

#[test]
fn an_export_never_takes_back_a_folder_that_another_has_used() {
    let scene = scene();
    let mut first = Export::start(&scene.person, &[super::SHORT]);
    first.process.signal(Signal::STOP);
    scene.person.run("find", &["out", "-type", "f", "-delete"]).success();
    let refused = scene.person.kubecred(&["export", "--dir=out", "--", "true"]).failure();
    assert_has(&refused.stderr, "another export is using");

    fs::remove_dir(&first.folder).unwrap();
    scene.person.kubecred(&["export", "--dir=out", "--", "true"]).success();
    first.process.signal(Signal::CONT);
    first.wait_for_message("this export no longer writes there");
    assert_eq!(names_in(&first.folder), [""; 0]);

    let third = Export::start(&scene.person, &[]);
    let names = names_in(&third.folder);
    assert_eq!(first.interrupt().stderr.matches("no longer writes").count(), 1);
    assert_eq!(names_in(&third.folder), names);
    third.interrupt();
}

#[test]
fn the_kubeconfig_is_removed_even_after_kubectl_has_edited_it() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene();
    let edit = ["kubectl", "config", "set-context", "prod", "--namespace=web"];
    scene.person.kubecred(&[&["export", "--dir=out", "--"], &edit[..]].concat()).success();
    assert_eq!(names_in(&scene.person.home().join("out")), [""; 0]);
}

#[test]
fn a_static_secret_is_refused() {
    let scene = scene();
    let (cluster, file) = (rancher_cluster(&scene), scene.person.write("secret", "hunter2"));
    let mut proxied = cluster.clone();
    proxied["proxy-url"] = "http://ann:hunter2@127.0.0.1:1".into();
    let plugin = exec_user("kubecred-exec", &scene.arguments(&[]));
    let mut beside_plugin = plugin.clone();
    beside_plugin["token"] = "hunter2".into();
    let reads_file = ["service-account", "--token-file", file.to_str().unwrap()];
    for (cluster, user) in [
        (&cluster, json!({"token": "hunter2"})),
        (&cluster, json!({"tokenFile": file})),
        (&cluster, json!({"client-certificate": file, "client-key": file})),
        (&cluster, beside_plugin),
        (&cluster, exec_user("kubecred-exec", &reads_file)),
        (&proxied, plugin),
    ] {
        write_contexts(&scene.person, &["old"], cluster, &user);
        let refused = scene.person.kubecred(&["export", "--once"]).failure();
        assert_has(&refused.stderr, "cannot export context old");
        assert_has(&refused.stderr, "static secret");
        assert!(!refused.to_string().contains("hunter2"));
    }
}

#[test]
fn neither_the_login_nor_an_unscoped_token_is_exported() {
    let refusal = |key: ApiKey<'_>| {
        let mut scene = with_kubeconfig(Scene::of(Generation::V2_12));
        scene.person.set_env("RANCHER_URL", scene.rancher.url());
        scene.person.set_env("RANCHER_CA_CERTS", scene.rancher.pki().ca_pem());
        scene
            .person
            .set_env("RANCHER_TOKEN_KEY", scene.rancher.create_key(&scene.ann, &key).bearer);
        let refused = scene.person.kubecred(&["export", "--once"]).failure();
        assert_eq!((refused.stdout.as_str(), scene.rancher.tokens().len()), ("", 1));
        refused.stderr
    };
    let scoped = ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() };
    assert_has(&refusal(scoped), "cannot create short-lived tokens");
    assert_has(
        &refusal(ApiKey { ext: true, ..ApiKey::default() }),
        "cannot limit an ext login's tokens",
    );

    let scene = scene();
    let user = exec_user("kubecred-exec", &scene.arguments(&[]));
    write_contexts(&scene.person, &["rancher"], &json!({"server": scene.rancher.url()}), &user);
    assert_has(
        &scene.person.kubecred(&["export", "--once"]).failure().stderr,
        "names no Rancher cluster",
    );
}

#[test]
fn once_prints_a_kubeconfig_that_needs_nothing_else() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene();
    let mut user = exec_user("kubecred-exec", &scene.arguments(&["-o", "token", "--min-ttl=9h"]));
    user["as"] = "viewer".into();
    write_contexts(&scene.person, &["prod"], &rancher_cluster(&scene), &user);
    let printed = scene.person.kubecred(&["export", "--once", "--ttl=8h"]).success();
    assert_has(&printed.stderr, "The credential for prod expires on ");
    assert_has(&printed.stderr, "(in 7h 59m)");
    let config = printed.json();
    let token = scene.rancher.token(config["users"][0]["user"]["token"].as_str().unwrap()).unwrap();
    assert_eq!(
        (token.ttl, token.cluster.as_deref()),
        (Some(Duration::from_hours(8)), Some(CLUSTER))
    );
    assert_eq!(config["users"][0]["user"]["as"], "viewer");
    assert_eq!(config["contexts"][0]["context"]["namespace"], "web");
    assert_eq!(scene.status()["leases"], Value::Array(Vec::new()));

    scene.person.write_kubeconfig(&printed.stdout);
    scene.person.kubectl(&["auth", "whoami"]).success();
    scene.person.kubecred(&["logout"]).success();
    assert_eq!(exported_tokens(&scene), 0);
}

#[test]
fn a_kill_during_a_write_leaves_no_draft() {
    let scene = scene();
    scene.person.write("out/.draft.md", "mine");
    let mut export = Export::start(&scene.person, &[]);
    // This leaves the draft that a kill before its renaming would.
    let mut draft = None;
    let interrupted = kubecred_os::replace_file(&export.folder.join("token"), |_| {
        draft = names_in(&export.folder).into_iter().rfind(|name| name.starts_with(".draft"));
        Err(std::io::ErrorKind::Interrupted.into())
    });
    assert!(interrupted.is_err());
    fs::write(export.folder.join(draft.unwrap()), export.token()).unwrap();
    export.process.signal(Signal::KILL);
    wait_until("the clean-up", PATIENCE, || names_in(&export.folder) == [".draft.md"]);
    wait_until("the revocation", PATIENCE, || exported_tokens(&scene) == 0);
}
