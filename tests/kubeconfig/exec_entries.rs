//! The command and the version of the exec entries that `sync` and `convert` write and repair.

use std::fs;
use std::os::unix::fs::symlink;

use kubecred_testbed::{Person, Running};
use serde_json::{Value, json};

use super::{edit, entry, exec_user, has_kubectl, kubeconfig_of, text};
use crate::support::{Scene, assert_has, person};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubecred-exec");
const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA1: &str = "client.authentication.k8s.io/v1beta1";

fn exec(person: &Person, context: &str) -> Value {
    entry(person, context, "user")["exec"].take()
}

#[test]
fn an_entry_names_the_link_and_not_its_versioned_target() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, .. } = &Scene::new().logged_in();
    let links = person.home().join("brew");
    fs::create_dir(&links).unwrap();
    symlink(env!("CARGO_BIN_EXE_kubecred"), links.join("kubecred")).unwrap();
    symlink(PLUGIN, links.join("kubecred-exec")).unwrap();
    let target_folder = std::path::Path::new(PLUGIN).parent().unwrap().display();
    for (program, path) in [
        (links.join("kubecred"), "/usr/bin:/bin".to_owned()),
        (env!("CARGO_BIN_EXE_kubecred").into(), format!("{target_folder}:{}", links.display())),
    ] {
        person.write_kubeconfig("");
        let mut sync = person.command(program);
        sync.args(["kubeconfig", "sync"]).env("PATH", path);
        Running::start(&mut sync).wait().success();
        assert_eq!(exec(person, "prod")["command"], links.join("kubecred-exec").to_str().unwrap());
    }

    fs::remove_dir_all(&links).unwrap();
    assert_has(exec(person, "prod")["installHint"].as_str().unwrap(), "kubecred kubeconfig sync");
    edit(person, &["sync"]);
    assert_eq!(exec(person, "prod")["command"], PLUGIN);
}

#[test]
fn under_krew_an_entry_names_krews_link() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, .. } = &Scene::new().logged_in();
    let link = person.bin().join("kubectl-cred");
    symlink(env!("CARGO_BIN_EXE_kubecred"), &link).unwrap();
    person.kubectl(&["cred", "kubeconfig", "sync"]).success();
    assert_eq!(exec(person, "prod")["command"], link.to_str().unwrap());
    person.kubecred(&["doctor", "--context=prod"]).success();
}

#[test]
fn sync_repairs_its_v1_entry_and_doctor_names_one() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, .. } = &Scene::new().logged_in();
    edit(person, &["sync"]);
    let (synced, expected) = (text(person), exec(person, "prod"));
    let is_named = || person.kubecred(&["doctor"]).success().stdout.contains("Java");
    assert!(!is_named());

    let bare = synced.replace(PLUGIN, "kubecred-exec");
    let without_hint: Vec<_> = bare.lines().filter(|it| !it.contains("installHint")).collect();
    person.write_kubeconfig(&without_hint.join("\n").replace(V1_BETA1, V1));
    assert!(is_named());
    edit(person, &["sync"]);
    assert_eq!(exec(person, "prod"), expected);

    person.write_kubeconfig(&bare);
    edit(person, &["sync"]);
    assert_eq!(text(person), bare, "a bare name that works is the user's choice");

    person.add_script("mine", "exit 1");
    let own_plugin = synced.replace(PLUGIN, "mine").replace(V1_BETA1, V1);
    person.write_kubeconfig(&own_plugin);
    edit(person, &["sync"]);
    assert_eq!(text(person), own_plugin);
}

#[test]
fn convert_writes_v1beta1_except_for_a_wrapped_plugin() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    let v1_user = |command: &str, arguments: &str| {
        exec_user(command, arguments).replace(V1_BETA1, &format!("{V1}, interactiveMode: Never"))
    };
    let oidc = "--oidc-issuer-url=https://id.test, --oidc-client-id=kube";
    let kubelogin = format!("get-token, {oidc}");
    let users = [
        ("rancher", v1_user("rancher", "token, --server=r.test"), V1_BETA1),
        ("kubelogin", v1_user("kubelogin", &kubelogin), V1_BETA1),
        ("own", v1_user("kubecred-exec", "token, --server=r.test"), V1_BETA1),
        ("moved", v1_user("/gone/kubecred-exec", "wrap, --, aws"), V1),
        ("cloud", v1_user("aws", "eks, get-token"), V1),
    ];
    let server = "https://r.test/k8s/clusters/c-1";
    let entries: Vec<_> = users.iter().map(|(name, user, _)| (*name, server, &**user)).collect();
    let original = kubeconfig_of(&entries);
    person.write_kubeconfig(&original);
    edit(person, &["convert", "--wrap"]);
    for (name, _, version) in &users {
        let exec = exec(person, name);
        assert_eq!([&exec["apiVersion"], &exec["command"]], [*version, PLUGIN], "{name}");
        assert_has(exec["installHint"].as_str().unwrap(), "Install kubecred");
    }
    assert_has(&edit(person, &["convert", "--wrap"]).stderr, "Nothing to convert");
    edit(person, &["restore"]);
    assert_eq!(text(person), original);
}

#[test]
fn a_wrapped_plugins_hint_is_no_argument_that_a_shell_could_run() {
    if !has_kubectl() {
        return;
    }
    let (person, hint) = (&person(), "Run `brew install awscli`");
    let earlier = format!("wrap, '--install-hint={hint}', --, aws, eks, get-token");
    for user in [exec_user("aws", "eks, get-token"), exec_user("kubecred-exec", &earlier)] {
        let user = user.replace("args:", &format!("installHint: '{hint}', args:"));
        person.write_kubeconfig(&kubeconfig_of(&[("cloud", "https://eks.test", &user)]));
        edit(person, &["convert", "--wrap"]);
        let exec = exec(person, "cloud");
        assert_eq!(exec["args"], json!(["wrap", "--", "aws", "eks", "get-token"]));
        assert_eq!(exec["env"], json!([{"name": "KUBECRED_INSTALL_HINT", "value": hint}]));
    }
}
