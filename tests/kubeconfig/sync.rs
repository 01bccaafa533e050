//! `kubeconfig sync`.

use kubecred_testbed::rancher::{Ace, Cluster, Fault};
use kubecred_testbed::{Generation, Rancher};

use super::*;
use crate::support::{CLUSTER, Scene, assert_has};

#[test]
fn a_synced_context_gets_a_token_for_only_its_cluster() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new("local", "local"));
    let dry_run = edit(person, &["sync", "--dry-run"]);
    assert_has(&dry_run.stdout, &format!("--cluster={CLUSTER}"));
    assert!(!person.kubeconfig().exists());

    assert_has(&edit(person, &["sync"]).stderr, "add     prod");
    assert_eq!(
        (contexts(person), current(person)),
        (vec!["local".into(), "prod".into()], "prod".into())
    );
    let expected = format!("kubecred-exec token --server={} --cluster={CLUSTER}", rancher.host());
    assert_eq!(command_line(person, "prod"), expected);
    assert_eq!(user_in(person, "prod"), ann.id);
    assert_eq!(rancher.live_tokens().last().unwrap().cluster.as_deref(), Some(CLUSTER));
}

#[test]
fn five_hundred_clusters_sync_in_one_call_and_a_second_changes_no_byte() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    let odd = ["no", "1e3", "生產", "a: b #c"];
    for number in 1..500 {
        let name = odd.get(number - 1).map_or(format!("site-{number}"), ToString::to_string);
        rancher.add_cluster(Cluster::new(&format!("c-{number}"), &name));
    }
    rancher.set_page_size(200);
    edit(person, &["sync"]);
    let first = text(person);
    assert_has(&edit(person, &["sync"]).stderr, "Already up to date with 500 clusters");
    assert!(text(person) == first);
    let names = contexts(person);
    assert!(names.len() == 500 && odd.iter().all(|name| names.iter().any(|it| it == name)));
    assert_eq!(user_in(person, "生產"), ann.id);
    assert_eq!(rancher.tokens_created(), 3);
}

#[test]
fn other_peoples_entries_and_the_users_changes_stay() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    let theirs = kubeconfig_of(&[("prod", "https://elsewhere.test", "{token: theirs}")]);
    person.write_kubeconfig(&format!("{theirs}current-context: prod\n"));
    let ours = format!("prod@{}", rancher.host());
    assert_has(&edit(person, &["sync"]).stderr, &format!("so this one is {ours}"));
    assert!(theirs.lines().all(|line| text(person).contains(line)));
    assert_eq!(entry(person, "prod", "user")["token"], "theirs");
    assert_eq!(current(person), "prod");

    person.kubectl(&["config", "rename-context", &ours, "mine"]).success();
    person.kubectl(&["config", "set-context", "mine", "--namespace=team"]).success();
    let as_kubectl_saved_it = text(person);
    edit(person, &["sync"]);
    assert_eq!(text(person), as_kubectl_saved_it);
    rancher.add_cluster(Cluster::new(CLUSTER, "production"));
    edit(person, &["sync"]);
    assert_eq!(contexts(person), ["mine", "prod"]);
    assert_eq!(entry(person, "mine", "context")["namespace"], "team");
    assert_eq!(user_in(person, "mine"), ann.id);

    let cluster = format!("--cluster={CLUSTER}@{}", rancher.host());
    person.kubectl(&["config", "set-context", "borrower", &cluster, "--user=prod"]).success();
    rancher.remove_cluster(CLUSTER);
    assert_has(&edit(person, &["sync"]).stderr, "`kubectl config delete-context mine` removes it");
    assert_eq!(entry(person, "mine", "context")["namespace"], "team");
    person.kubectl(&["config", "delete-context", "mine"]).success();
    assert_has(&edit(person, &["sync"]).stderr, "stays for context borrower");
    assert_eq!(contexts(person), ["borrower", "prod"]);
    assert_has(entry(person, "borrower", "cluster")["server"].as_str().unwrap(), CLUSTER);
    assert!(!text(person).contains("kubecred-exec"));
}

#[test]
fn contexts_follow_renames_and_duplicate_names_stay_apart() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").with_ace(Ace::Fqdn));
    edit(person, &["sync"]);
    person.kubectl(&["config", "set-context", "prod", "--namespace=team"]).success();
    rancher.add_cluster(Cluster::new(CLUSTER, "live").with_ace(Ace::Fqdn));
    rancher.add_cluster(Cluster::new("c-1", "edge"));
    rancher.add_cluster(Cluster::new("c-2", "edge"));
    assert_has(&edit(person, &["sync"]).stderr, "rename  prod to live");
    assert_eq!(contexts(person), ["edge-c-1", "edge-c-2", "live", "live-fqdn"]);
    assert_eq!(current(person), "live");
    assert_eq!(entry(person, "live", "context")["namespace"], "team");
    assert_eq!(entry(person, "live-fqdn", "cluster")["server"], rancher.ace_endpoint(CLUSTER).0);

    person.kubectl(&["config", "set-context", "live", "--namespace="]).success();
    rancher.remove_cluster("c-1");
    rancher.remove_cluster(CLUSTER);
    edit(person, &["sync"]);
    edit(person, &["sync"]);
    assert_eq!(contexts(person), ["edge-c-2"]);
    assert_eq!(current(person), "", "kubectl must not turn to another cluster unasked");
}

#[test]
fn a_filter_removes_only_what_it_matches() {
    if !has_kubectl() {
        return;
    }
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    for (id, name) in [("c-1", "dev-eu"), ("c-2", "dev-us"), ("c-3", "test")] {
        rancher.add_cluster(Cluster::new(id, name));
    }
    edit(person, &["sync", "--cluster", "dev-*", "--cluster", CLUSTER, "--exclude", "*-us"]);
    assert_eq!(contexts(person), ["dev-eu", "prod"]);
    rancher.remove_cluster("c-1");
    rancher.remove_cluster(CLUSTER);
    edit(person, &["sync", "--cluster", "dev-??"]);
    assert_eq!(contexts(person), ["dev-us", "prod"]);
    let typo = person.kubecred(&["kubeconfig", "sync", "--cluster", "tset"]).failure();
    assert_has(&typo.stderr, "matches `tset`");
}

#[test]
fn servers_and_accounts_sit_side_by_side() {
    if !has_kubectl() {
        return;
    }
    let second = Rancher::start(Generation::V2_15);
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    let (root, bob) = (rancher.add_user("root"), second.add_user("bob"));
    second.add_cluster(Cluster::new(CLUSTER, "prod"));
    person.try_login(rancher, &root, &["--account", "admin"]).success();
    person.login(&second, &bob);
    edit(person, &["sync", &rancher.url()]);
    edit(person, &["sync", &rancher.host(), "--account", "admin"]);
    edit(person, &["sync", &second.host()]);
    let theirs = format!("prod@{}", second.host());
    let users = ["prod", "prod-admin", &theirs].map(|context| user_in(person, context));
    assert_eq!(users, [ann.id.clone(), root.id, bob.id]);

    person.kubectl(&["config", "use-context", &theirs]).success();
    rancher.remove_cluster(CLUSTER);
    edit(person, &["sync", &rancher.host()]);
    assert_eq!(contexts(person), ["prod-admin", &theirs]);
}

#[test]
fn a_server_that_fails_removes_nothing() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").with_ace(Ace::Node));
    edit(person, &["sync"]);
    let before = text(person);
    assert_has(&before, "prod-node1");
    rancher.inject(Fault::BadGateway.on("POST /v3/clusters"));
    assert_has(&edit(person, &["sync"]).stderr, "direct contexts of prod were left");
    rancher.inject(Fault::HtmlPage);
    person.kubecred(&["kubeconfig", "sync"]).failure();
    assert_eq!(text(person), before);
}

#[test]
fn a_plugin_that_is_not_on_path_is_named_in_full() {
    let Some(kubectl) = tools::require(Tool::Kubectl) else { return };
    let mut scene = Scene::new().logged_in();
    std::os::unix::fs::symlink(kubectl, scene.person.bin().join("kubectl")).unwrap();
    scene.person.set_env("PATH", scene.person.bin());
    edit(&scene.person, &["sync"]);
    let command = &super::entry(&scene.person, "prod", "user")["exec"]["command"];
    assert_eq!(command, env!("CARGO_BIN_EXE_kubecred-exec"));
    assert_eq!(user_in(&scene.person, "prod"), scene.ann.id);
}
