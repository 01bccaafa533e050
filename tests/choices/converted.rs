//! Downloaded kubeconfigs: converting several, syncing them, and restoring them.

use kubecred_testbed::rancher::Ace;

use super::*;

#[test]
fn sync_adopts_converted_contexts_and_restore_gives_them_back() {
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").with_ace(Ace::Fqdn));
    let downloaded = rancher.kubeconfig(ann, CLUSTER);
    person.write_kubeconfig(&downloaded);
    run(person, "kubeconfig convert").success();
    assert_has(&run(person, "kubeconfig sync").success().stderr, "adopt   prod");
    assert_eq!(contexts(person), ["prod", "prod-fqdn"]);
    assert_has(&run(person, "kubeconfig sync").success().stderr, "Already up to date");
    assert_has(&run(person, "kubeconfig sync --remove").success().stderr, "prod stays");
    run(person, "kubeconfig sync --name eu-{cluster}").success();
    assert_eq!(contexts(person), ["eu-prod", "eu-prod-fqdn"]);
    run(person, "kubeconfig restore").success();
    assert_eq!(kubeconfig_text(person), downloaded);
}

#[test]
fn another_accounts_context_is_not_adopted() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    person.write_kubeconfig(&rancher.exec_kubeconfig(CLUSTER));
    run(person, "kubeconfig convert --account admin").success();
    run(person, "kubeconfig sync").success();
    assert_eq!(contexts(person), ["prod".to_owned(), format!("prod@{}", rancher.host())]);
}

#[test]
fn an_adopted_context_outlasts_an_empty_list_and_is_restored() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    let original = with_namespace(&rancher.exec_kubeconfig(CLUSTER));
    person.write_kubeconfig(&original);
    run(person, "kubeconfig convert").success();
    run(person, "kubeconfig sync").success();
    rancher.remove_cluster(CLUSTER);
    assert_has(&run(person, "kubeconfig sync").success().stderr, "delete-context prod");
    run(person, "kubeconfig restore").success();
    assert_eq!(kubeconfig_text(person), original);
}

#[test]
fn the_manuals_uninstall_recipe_restores_every_file() {
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    let (lab, _) = second_server(person);
    let downloaded = rancher.kubeconfig(ann, CLUSTER);
    person.write_kubeconfig(&downloaded);
    let files = ["a.yaml", "b c.yaml", "gone.yaml"].map(|name| person.write(name, &downloaded));
    person.kubecred(&["kubeconfig", "convert", "a.yaml", "b c.yaml", "gone.yaml"]).success();
    run(person, "kubeconfig convert").success();
    run(person, "kubeconfig sync --all").success();
    assert_has(&kubeconfig_text(person), &lab.host());
    fs::remove_file(&files[2]).unwrap();

    let manual = include_str!("../../docs/install.md");
    let (_, section) = manual.split_once("\n## Upgrading and removing").unwrap();
    let blocks = section.split("```sh\n").skip(1).filter_map(|text| text.split("```").next());
    person.run("sh", &["-ec", &blocks.collect::<String>()]).success();
    for file in [&files[0], &files[1], &person.kubeconfig()] {
        assert_eq!(fs::read_to_string(file).unwrap(), downloaded);
    }
    assert!(lab.live_tokens().is_empty() && person.daemon_pid().is_none());
}

#[test]
fn convert_takes_several_files_and_goes_on_past_a_bad_one() {
    let Scene { person, rancher, .. } = &Scene::new();
    let files =
        ["a.yaml", "b.yaml"].map(|name| person.write(name, rancher.exec_kubeconfig(CLUSTER)));
    let said = run(person, "kubeconfig convert a.yaml missing.yaml b.yaml").failure().stderr;
    assert_has(&said, "these files were not converted: missing.yaml");
    for file in files {
        assert_has(&fs::read_to_string(file).unwrap(), "kubecred-exec");
    }
}

#[test]
fn restore_warns_of_a_token_that_was_deleted() {
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    person.write_kubeconfig(&rancher.kubeconfig(ann, CLUSTER));
    let said = run(person, "kubeconfig convert").success().stderr;
    assert!(!run(person, "kubeconfig restore --dry-run").success().stderr.contains("deleted"));
    run(person, said.lines().last().unwrap().trim().strip_prefix("kubecred ").unwrap()).success();
    assert_has(&run(person, "kubeconfig restore").success().stderr, "has been deleted at Rancher");
}
