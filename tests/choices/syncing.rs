//! `sync` with a name template, for every login, in reverse, and for scripts.

use serde_json::json;

use super::*;

#[test]
fn a_collision_under_a_template_names_both_and_changes_nothing() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    run(person, "kubeconfig sync").success();
    let (before, (lab, _)) = (kubeconfig_text(person), second_server(person));
    let said = run(person, "kubeconfig sync lab --name {cluster} --save").failure().stderr;
    assert_has(&said, &format!("prod (c-other) of {}", lab.host()));
    assert_has(&said, &format!("prod ({CLUSTER}) of {}", rancher.host()));
    assert_eq!(kubeconfig_text(person), before);
    assert!(!fs::read_to_string(config_path(person)).unwrap().contains("name ="));
}

#[test]
fn a_template_follows_two_clusters_that_swap_names() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new("c-2", "next"));
    run(person, "kubeconfig sync").success();
    run(person, "kubeconfig sync --name {account}.{cluster} --save").success();
    rancher.add_cluster(Cluster::new("c-2", "prod"));
    rancher.add_cluster(Cluster::new(CLUSTER, "next"));
    run(person, "kubeconfig sync").success();
    assert_eq!(contexts(person), ["default.next", "default.prod"]);
    let config = kubeconfig(person);
    let current = config.resolve(None).unwrap();
    assert_eq!(current.context.name, "default.prod");
    assert!(current.cluster.server.ends_with("/c-2"));
}

#[test]
fn all_covers_every_login_and_goes_on_past_one_that_fails() {
    let Scene { person, rancher, ann } = &Scene::new();
    person.try_login(rancher, ann, &["--alias", "work"]).success();
    let _lab = second_server(person);
    rancher.stop();
    let sync = "kubeconfig sync --all --name {alias}-{cluster}";
    assert_has(&run(person, sync).failure().stderr, "was not synced");
    assert_eq!(contexts(person), ["lab-prod"]);
    rancher.resume();
    let report = run(person, &format!("{sync} -o json")).success().json();
    assert_eq!(report["changes"], json!([{"action": "add", "context": "work-prod"}]));
    assert_eq!(report["contexts"].as_array().unwrap().len(), 2);
    assert_eq!(report["current_context"], "lab-prod");
}

#[test]
fn the_command_that_logout_prints_removes_only_that_servers_contexts() {
    let Scene { person, .. } = &Scene::new().logged_in();
    run(person, "kubeconfig sync").success();
    let before = kubeconfig_text(person);
    let _lab = second_server(person);
    run(person, "kubeconfig sync lab").success();
    assert_has(&run(person, "kubeconfig sync --remove").failure().stderr, "several servers");
    let said = run(person, "logout lab").success().stderr;
    run(person, said.split('`').nth(1).unwrap().strip_prefix("kubecred ").unwrap()).success();
    assert_eq!(kubeconfig_text(person), before);
}

#[test]
fn a_dry_run_leads_with_the_summary_and_saves_no_choice() {
    let Scene { person, .. } = &Scene::new().logged_in();
    let mut terminal = on_terminal(person, "kubeconfig sync --dry-run --save");
    terminal.expect("add     prod");
    terminal.expect("+++");
    terminal.wait_success();
    assert!(!config_path(person).exists());
}

#[test]
fn removing_a_mistyped_host_or_account_lists_the_ones_that_exist() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    run(person, "kubeconfig sync").success();
    for mistake in ["typo.example.com", "--account typo"] {
        let said = run(person, &format!("kubeconfig sync --remove {mistake}")).success().stderr;
        assert_has(&said, &format!("{} (default)", rancher.host()));
    }
    assert_eq!(contexts(person), ["prod"]);
}

#[test]
fn a_second_account_gets_its_suffix_under_a_template() {
    let Scene { person, rancher, ann } = &Scene::new();
    person.try_login(rancher, ann, &["--alias", "work"]).success();
    run(person, "kubeconfig sync work --name {alias}-{cluster} --save").success();
    person.try_login(rancher, &rancher.add_user("admin"), &["--account", "admin"]).success();
    let _lab = second_server(person);
    run(person, "kubeconfig sync --all").success();
    assert_eq!(contexts(person), ["prod", "work-prod", "work-prod-admin"]);
    run(person, "kubeconfig sync work --account admin --name {account}.{cluster}").success();
    assert_eq!(contexts(person), ["admin.prod", "prod", "work-prod"]);
}

#[test]
fn all_goes_on_past_a_login_whose_names_collide() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new("c-first", "first"));
    rancher.add_cluster(Cluster::new("c-twin", "prod"));
    let _lab = second_server(person);
    let said = run(person, "kubeconfig sync --all --name {cluster}").failure().stderr;
    assert_has(&said, &format!("{} (default) was not synced: the name template", rancher.host()));
    assert_eq!(contexts(person), ["prod"]);
    assert!(!kubeconfig_text(person).contains("c-first"));
}

#[test]
fn what_a_person_wrote_in_a_synced_entry_outlasts_an_empty_list() {
    let changes: [fn(&str) -> String; 4] = [
        with_namespace,
        |text| text.replace(" context:\n", " context: # ask Bob first\n"),
        |text| text.replace("\n  user:\n", "\n  user:\n    as: viewer\n"),
        |text| text.replace("- cluster:\n", "- cluster:\n    tls-server-name: r.test\n"),
    ];
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    run(person, "kubeconfig sync").success();
    let synced = kubeconfig_text(person);
    for change in changes {
        let edited = change(&synced);
        person.write_kubeconfig(&edited);
        rancher.remove_cluster(CLUSTER);
        assert_has(&run(person, "kubeconfig sync").success().stderr, "holds your own settings");
        rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
        run(person, "kubeconfig sync").success();
        let text = kubeconfig_text(person);
        assert!(edited.lines().all(|line| text.contains(line)), "{text}");
    }
}

#[test]
fn the_current_context_outlasts_an_empty_list() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.remove_cluster(CLUSTER);
    rancher.add_cluster(Cluster::new("c-1", "staging"));
    run(person, "kubeconfig sync").success();
    rancher.remove_cluster("c-1");
    assert_has(&run(person, "kubeconfig sync").success().stderr, "delete-context staging");
    rancher.add_cluster(Cluster::new("c-1", "staging"));
    rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
    run(person, "kubeconfig sync").success();
    assert_eq!(kubeconfig(person).current_context.as_deref(), Some("staging"));
}

#[test]
fn a_new_cluster_does_not_take_the_place_of_a_removed_current_context() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new("c-1", "dev"));
    assert_has(&run(person, "kubeconfig sync").success().stderr, "use     dev");
    rancher.remove_cluster("c-1");
    run(person, "kubeconfig sync").success();
    rancher.add_cluster(Cluster::new("c-2", "billing"));
    assert_has(&run(person, "kubeconfig sync").success().stderr, "add     billing");
    assert_eq!(kubeconfig(person).current_context, None);
}

#[test]
fn a_context_that_was_given_another_accounts_user_keeps_it_while_its_cluster_is_hidden() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new("c-1", "dev"));
    person.try_login(rancher, &rancher.add_user("bob"), &["--account", "viewer"]).success();
    run(person, "kubeconfig sync --all").success();
    let [own, viewer] =
        ["", "-viewer"].map(|suffix| format!("{CLUSTER}{suffix}@{}", rancher.host()));
    let is_user_line = |line: &str| line.contains("user:") && line.contains(&own);
    let text = kubeconfig_text(person);
    let line = text.lines().find(|line| is_user_line(line)).unwrap();
    person.write_kubeconfig(&text.replace(line, &line.replace(&own, &viewer)));
    rancher.remove_cluster(CLUSTER);
    run(person, "kubeconfig sync --all").success();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
    run(person, "kubeconfig sync --all").success();
    assert_eq!(kubeconfig(person).resolve(Some("prod")).unwrap().user.unwrap().name, viewer);
}
