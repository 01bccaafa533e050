//! Converting Rancher's entries.

use kubecred_testbed::rancher::{Ace, ApiKey, Cluster, Fault};

use super::*;
use crate::support::{CLUSTER, Scene, assert_has, person};

/// As Rancher 2.12 to 2.14.1 make it for several clusters, one of which has an endpoint.
pub const SHARED_USER: &str = r#"apiVersion: v1
kind: Config
clusters:
- {name: rancher, cluster: {server: "https://r.test"}}
- {name: one, cluster: {server: "https://r.test/k8s/clusters/c-1"}}
- {name: two, cluster: {server: "https://R.test:443/k8s/clusters/c-2/"}}
- {name: ace, cluster: {server: "https://r.test/k8s/clusters/c-3"}}
- {name: ace-fqdn, cluster: {server: "https://ace.test"}}
users:
- name: "rancher"
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args:
        - token
        - --server=
        - --user=rancher
      command: rancher # from Homebrew
- name: "ace"
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args: [token, --server=, --user=c-misleading]
      command: rancher
contexts:
- {name: rancher, context: {cluster: rancher, user: "rancher"}}
- name: one
  context:
    user: "rancher"
    cluster: "one"
- {name: two, context: {cluster: two, user: 'rancher'}}
- {name: ace, context: {cluster: ace, user: ace}}
- {name: ace-fqdn, context: {cluster: ace-fqdn, user: ace}}
current-context: one
"#;

fn run_suggested_command(person: &Person, stderr: &str, start: &str, more: &str, input: &str) {
    let line = stderr.lines().find(|line| line.trim().starts_with(start));
    let line = line.unwrap_or_else(|| panic!("no `{start}` in:\n{stderr}"));
    person.run_with_stdin("sh", &["-c", &format!("{line} {more}")], input).success();
}

#[test]
fn an_embedded_token_is_replaced_and_the_suggested_commands_work() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").with_ace(Ace::Node));
    let endless =
        rancher.create_key(ann, &ApiKey { kind: Some("kubeconfig"), ..ApiKey::default() });
    assert_eq!(endless.ttl, None);
    let download = rancher.kubeconfig(ann, CLUSTER);
    let download = download.replace(&rancher.tokens().last().unwrap().bearer, &endless.bearer);
    person.write_kubeconfig(&download);

    let dry_run = edit(person, &["convert", "--dry-run"]);
    assert_has(&dry_run.stdout, "-    token: REDACTED");
    assert!(text(person) == download && !person.kubecred_home().exists());
    let stderr = edit(person, &["convert"]).stderr;
    let all = [dry_run.stdout, dry_run.stderr, stderr.clone(), text(person)].concat();
    assert!(rancher.secrets().iter().all(|secret| !all.contains(secret)));

    run_suggested_command(
        person,
        &stderr,
        "kubecred login",
        "-u ann --password-stdin",
        &ann.password,
    );
    run_suggested_command(person, &stderr, "kubecred tokens delete", "", "");
    assert!(rancher.token(&endless.name).is_none());
    assert_eq!(user_in(person, "prod"), ann.id);
    assert_eq!(user_in(person, "prod-node1"), ann.id);
}

#[test]
fn an_exec_entry_gets_its_cluster_and_a_second_convert_changes_nothing() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    person.write_kubeconfig(&rancher.exec_kubeconfig(CLUSTER));
    assert!(!edit(person, &["convert"]).stderr.contains("kubecred login"));
    assert_eq!(user_in(person, "prod"), ann.id);
    assert_eq!(rancher.live_tokens().last().unwrap().cluster.as_deref(), Some(CLUSTER));
    let converted = text(person);
    assert_has(&edit(person, &["convert", "--wrap"]).stderr, "Nothing to convert");
    assert_eq!(text(person), converted);
}

#[test]
fn a_shared_user_is_split_and_its_empty_server_filled_in() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    person.write_kubeconfig(SHARED_USER);
    edit(person, &["convert", "--context", "two", "--context", "ace"]);
    assert_eq!(command_line(person, "one"), "rancher token --server= --user=rancher");
    assert_has(&command_line(person, "ace-fqdn"), "--cluster=c-3");
    edit(person, &["convert"]);
    for (context, flags) in [
        ("rancher", "--user=rancher"),
        ("one", "--user=rancher --cluster=c-1"),
        ("two", "--user=rancher --cluster=c-2"),
        ("ace", "--user=c-misleading --cluster=c-3"),
    ] {
        let expected = format!("kubecred-exec token --server=r.test {flags}");
        assert_eq!(command_line(person, context), expected);
    }
    assert_has(&edit(person, &["convert"]).stderr, "Nothing to convert");
    edit(person, &["restore"]);
    assert_eq!(text(person), SHARED_USER);
}

#[test]
fn what_is_not_ranchers_is_unchanged() {
    let (person, proxied) = (&person(), "https://r.test/k8s/clusters/c-1");
    let original = kubeconfig_of(&[
        ("jwt", proxied, "{token: eyJh.eyJz.c2ln}"),
        ("colon", "https://k3s.test:6443", "{token: 'server:abc'}"),
        ("direct", "https://ace.test", "{token: 'kubeconfig-u-1:abc'}"),
        ("newer", proxied, &exec_user("rancher", "token, --server=r.test, --unheard-of")),
    ]);
    person.write_kubeconfig(&original);
    let stderr = edit(person, &["convert"]).stderr;
    assert_has(&stderr, "user direct was left as it is: the Rancher server cannot be");
    assert_has(&stderr, "user newer was left as it is: its exec entry has a flag");
    assert_eq!(text(person), original);
    let typo = person.kubecred(&["kubeconfig", "convert", "--context", "jtw"]).failure();
    assert_has(&typo.stderr, "there is no context \"jtw\"");
}

#[test]
fn each_file_of_a_list_still_works_by_itself() {
    if !has_kubectl() {
        return;
    }
    let mut person = person();
    let first = kubeconfig_of(&[("other", "https://other.test", "{token: abc}")]);
    person.write_kubeconfig(&first);
    let second = person.write("second.yaml", SHARED_USER);
    person.set_env("KUBECONFIG", std::env::join_paths([&person.kubeconfig(), &second]).unwrap());
    edit(&person, &["convert", "--account", "admin"]);
    assert_eq!(text(&person), first);
    person.set_env("KUBECONFIG", second);
    assert_has(&command_line(&person, "two"), "--cluster=c-2 --account=admin");
}

#[test]
fn a_token_of_another_user_does_not_become_the_one_logged_in() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new();
    let bob = &rancher.add_user("bob");
    let address = format!("{}/k8s/clusters/{CLUSTER}", rancher.url());
    let server = format!("{address}\n    certificate-authority: {}", rancher.ca_file());
    let embedded = |user, kind| {
        let key = rancher.create_key(user, &ApiKey { kind, ..ApiKey::default() });
        format!("{{token: '{}'}}", key.bearer)
    };
    let original = kubeconfig_of(&[
        ("admin", &server, &embedded(ann, Some("kubeconfig"))),
        ("readonly", &server, &embedded(bob, Some("kubeconfig"))),
        ("key", &server, &embedded(bob, None)),
    ]);
    person.write_kubeconfig(&original);
    let stderr = edit(person, &["convert", "--context", "admin", "--context", "readonly"]).stderr;
    assert_has(&stderr, "`--context admin --account NAME`");
    assert_has(&stderr, "`--context readonly --account NAME`");
    assert_eq!(text(person), original);

    person.login(rancher, ann);
    let stderr = edit(person, &["convert"]).stderr;
    assert_has(&stderr, "to Rancher user u-bob, but account default is logged in as u-ann");
    assert_has(&stderr, "user key was left as it is: Rancher does not list its token");
    assert!(!stderr.contains("context admin will act"), "{stderr}");
    assert_has(&command_line(person, "admin"), "kubecred-exec token");
    assert_eq!([user_in(person, "admin"), user_in(person, "readonly")], [&*ann.id, &*bob.id]);

    let stderr = edit(person, &["convert", "--context", "readonly", "--account", "bob"]).stderr;
    run_suggested_command(
        person,
        &stderr,
        "kubecred login",
        "-u bob --password-stdin",
        &bob.password,
    );
    assert_has(&command_line(person, "readonly"), "--account=bob");
    assert_eq!(user_in(person, "readonly"), bob.id);
}

#[test]
fn an_api_key_is_converted_only_when_rancher_says_that_it_is_the_logged_in_users() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new();
    let bob = &rancher.add_user("bob");
    let address = format!("{}/k8s/clusters/{CLUSTER}", rancher.url());
    let server = format!("{address}\n    certificate-authority: {}", rancher.ca_file());
    let key =
        |user| format!("{{token: '{}'}}", rancher.create_key(user, &ApiKey::default()).bearer);
    let original = kubeconfig_of(&[("anns", &server, &key(ann)), ("bobs", &server, &key(bob))]);
    person.write_kubeconfig(&original);
    assert_has(&edit(person, &["convert"]).stderr, "and convert again");
    assert_eq!(text(person), original);

    person.login(rancher, ann);
    edit(person, &["convert"]);
    assert_has(&command_line(person, "anns"), "kubecred-exec token");
    assert_eq!([user_in(person, "anns"), user_in(person, "bobs")], [&*ann.id, &*bob.id]);

    person.write_kubeconfig(&original);
    rancher.inject(Fault::BadGateway.on("GET /v3/tokens"));
    assert_has(&edit(person, &["convert"]).stderr, "Rancher could not be asked");
    assert_eq!(text(person), original);
}

#[test]
fn a_download_that_is_converted_before_any_login_acts_only_as_its_owner() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new();
    person.write_kubeconfig(&rancher.kubeconfig(ann, CLUSTER));
    edit(person, &["convert"]);
    person.login(rancher, &rancher.add_user("boss"));
    // An entry that names no user leaves a lease of the other user for the same cluster.
    person.kubecred(&["token", "--server", &rancher.host(), "--cluster", CLUSTER]).success();
    let refused = person.kubectl(&["auth", "whoami"]).failure();
    assert_has(&refused.stderr, "this entry is for user u-ann, but u-boss is logged in");

    person.login(rancher, ann);
    assert_eq!(user_in(person, "prod"), ann.id);
}
