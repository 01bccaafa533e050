//! Converting kubelogin and other plugins.

use super::*;
use crate::support::{CLUSTER, Scene, assert_has, person};

const SERVER: &str = "https://api.test";
const FLAGS: &str = "--oidc-issuer-url=https://id.test, --oidc-client-id=kube";

#[test]
fn kubelogin_entries_move_to_the_oidc_source() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    person.write_kubeconfig(&kubeconfig_of(&[
        ("a", SERVER, &exec_user("kubectl", &format!("oidc-login, get-token, {FLAGS}"))),
        ("b", SERVER, &exec_user("kubelogin", &format!("get-token, {FLAGS}"))),
        ("c", SERVER, &exec_user("/opt/kubectl-oidc_login", &format!("get-token, {FLAGS}"))),
    ]));
    edit(person, &["convert"]);
    for context in ["a", "b", "c"] {
        let expected = format!("kubecred-exec oidc {}", FLAGS.replace(',', ""));
        assert_eq!(command_line(person, context), expected);
    }
}

#[test]
fn kubelogin_with_an_unknown_flag_is_wrapped_but_azures_only_on_request() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    person.write_kubeconfig(&kubeconfig_of(&[
        ("odd", SERVER, &exec_user("kubelogin", &format!("get-token, {FLAGS}, --unheard-of"))),
        ("aks", SERVER, &exec_user("kubelogin", "get-token, --server-id, abc")),
    ]));
    assert_has(&edit(person, &["convert"]).stderr, "user aks was left as it is");
    assert_has(&command_line(person, "odd"), "kubecred-exec wrap -- kubelogin get-token --oidc-");
    assert_eq!(command_line(person, "aks"), "kubelogin get-token --server-id abc");
    edit(person, &["convert", "--wrap"]);
    let expected = "kubecred-exec wrap -- kubelogin get-token --server-id abc";
    assert_eq!(command_line(person, "aks"), expected);
}

#[test]
fn a_wrapped_plugin_keeps_its_variables_and_is_found_from_any_folder() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new();
    let download = rancher.kubeconfig(ann, CLUSTER);
    let token = rancher.tokens().pop().unwrap().bearer;
    let version = "client.authentication.k8s.io/v1beta1";
    let printed = format!(
        r#"{{"apiVersion":"{version}","kind":"ExecCredential","status":{{"token":"%s"}}}}"#
    );
    person.add_script("tsh", &format!("echo >> \"$HOME/runs\"; printf '{printed}' \"$KEY\""));
    let exec = format!(
        "exec: {{apiVersion: {version}, command: ../bin/tsh, args: [kube, credentials], env: [{{name: KEY, value: '{token}'}}]}}"
    );
    let original = download.replace(&format!("token: \"{token}\""), &exec);
    person.write_kubeconfig(&original);
    edit(person, &["convert", "--wrap"]);
    assert_eq!(
        [user_in(person, "prod"), user_in(person, "prod")],
        [ann.id.clone(), ann.id.clone()]
    );
    assert_eq!(std::fs::read_to_string(person.home().join("runs")).unwrap(), "\n");
    edit(person, &["restore"]);
    assert_eq!(text(person), original);
}

#[test]
fn an_unknown_plugin_is_named_and_left_alone() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    let original = kubeconfig_of(&[("own", SERVER, &exec_user("my-plugin", "token"))]);
    person.write_kubeconfig(&original);
    let said = edit(person, &["convert", "--wrap"]).stderr;
    assert_has(&said, "user own was left as it is");
    assert_has(&said, "it runs my-plugin");
    assert_has(&said, "--key-file");
    assert_eq!(text(person), original);
}
