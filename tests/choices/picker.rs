//! The picker that follows a login to a server with many clusters.

use super::*;

fn log_in_to_26_clusters(Scene { person, rancher, ann }: &Scene) -> Terminal {
    for number in 1..=25 {
        let region = if number % 10 == 0 { "eu" } else { "us" };
        rancher
            .add_cluster(Cluster::new(&format!("c-{number}"), &format!("app{number:02}-{region}")));
    }
    let (host, ca) = (rancher.host(), rancher.ca_file());
    let mut terminal = on_terminal(person, &format!("login {host} -u ann --cacerts {ca}"));
    answer(&mut terminal, "Password", &ann.password);
    terminal
}

#[test]
fn a_search_chooses_clusters_and_the_choice_is_remembered() {
    let scene = Scene::new();
    let mut terminal = log_in_to_26_clusters(&scene);
    assert_has(&answer(&mut terminal, "Clusters to add", "EU"), "26) prod");
    let found = answer(&mut terminal, "Clusters to add", "all");
    assert!(found.contains("20) app20-eu") && !found.contains("-us"), "{found}");
    answer(&mut terminal, "Current context", "2");
    terminal.expect("The current context is now app20-eu.");
    terminal.wait_success();
    run(&scene.person, "kubeconfig sync").success();
    assert_eq!(contexts(&scene.person), ["app10-eu", "app20-eu"]);
    assert_eq!(kubeconfig(&scene.person).current_context.as_deref(), Some("app20-eu"));
}

#[test]
fn enter_keeps_a_current_context_that_exists() {
    let scene = Scene::new();
    scene.person.write_kubeconfig(
        "current-context: mine\ncontexts:\n- name: mine\n  context: {cluster: a}\n",
    );
    let mut terminal = log_in_to_26_clusters(&scene);
    answer(&mut terminal, "Clusters to add", "1-2,26");
    answer(&mut terminal, "Current context [mine]", "");
    terminal.expect("The current context is still mine.");
    terminal.wait_success();
    assert_eq!(contexts(&scene.person), ["app01-us", "app02-us", "mine", "prod"]);
}

#[test]
fn choosing_none_changes_nothing() {
    let scene = Scene::new();
    let mut terminal = log_in_to_26_clusters(&scene);
    answer(&mut terminal, "Clusters to add", "none");
    terminal.wait_success();
    assert!(!scene.person.kubeconfig().exists() && !config_path(&scene.person).exists());
}

/// Answers the picker, and returns the saved list of clusters.
fn pick(scene: &Scene, answers: &[&str]) -> String {
    let mut terminal = log_in_to_26_clusters(scene);
    for reply in answers {
        answer(&mut terminal, "Clusters to add", reply);
    }
    answer(&mut terminal, "Current context", "");
    terminal.wait_success();
    let saved = fs::read_to_string(config_path(&scene.person)).unwrap();
    let (_, list) = saved.split_once("clusters = ").unwrap();
    list.split_inclusive(']').next().unwrap().to_owned()
}

#[test]
fn a_saved_pattern_takes_new_clusters_and_sync_names_those_left_out() {
    let scene = Scene::new();
    assert_eq!(
        pick(&scene, &["*-eu,prod", ""]),
        format!("[\n  \"*-eu\",\n  \"{CLUSTER}\", # prod\n]")
    );
    scene.rancher.add_cluster(Cluster::new("c-new", "new-eu"));
    scene.rancher.add_cluster(Cluster::new("c-asia", "aaa-asia"));
    let said = run(&scene.person, "kubeconfig sync").success().stderr;
    assert_has(&said, "the filter leaves out 24 clusters (aaa-asia, app01-us,");
    assert_eq!(contexts(&scene.person), ["app10-eu", "app20-eu", "new-eu", "prod"]);
}

#[test]
fn a_list_of_names_is_saved_by_id_and_follows_a_rename() {
    let scene = Scene::new();
    assert_eq!(
        pick(&scene, &["prod,app03-us"]),
        format!("[\n  \"c-3\", # app03-us\n  \"{CLUSTER}\", # prod\n]")
    );
    scene.rancher.add_cluster(Cluster::new(CLUSTER, "prod-old"));
    scene.rancher.add_cluster(Cluster::new("c-new", "prod"));
    run(&scene.person, "kubeconfig sync").success();
    assert_eq!(contexts(&scene.person), ["app03-us", "prod-old"]);
}
