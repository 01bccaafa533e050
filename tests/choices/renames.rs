//! A context's name means the same cluster for every colleague, whatever happens in Rancher.

use kubecred_testbed::rancher::Ace;

use super::*;

fn cluster_of(person: &Person, context: &str) -> String {
    let url = kubeconfig(person).resolve(Some(context)).unwrap().cluster.server.clone();
    url.rsplit('/').next().unwrap().to_owned()
}

#[test]
fn a_rename_is_followed_when_the_filter_no_longer_selects_the_cluster() {
    for (choices, prefix) in [
        ("clusters = ['staging']\nname = 'corp-{cluster}'", "corp-"),
        ("clusters = ['staging']", ""),
        ("exclude = ['prod', '*-old']", ""),
    ] {
        let Scene { person, rancher, ann } = &Scene::new().logged_in();
        let colleague = &super::person();
        colleague.login(rancher, ann);
        rancher.add_cluster(Cluster::new("c-1", "staging").with_ace(Ace::Fqdn));
        for person in [person, colleague] {
            write_config(person, &format!("[servers.'{}']\n{choices}\n", rancher.host()));
        }
        run(person, "kubeconfig sync").success();
        rancher.add_cluster(Cluster::new("c-1", "staging-old").with_ace(Ace::Fqdn));
        rancher.add_cluster(Cluster::new("c-2", "staging").with_ace(Ace::Fqdn));
        for person in [person, colleague] {
            run(person, "kubeconfig sync").success();
            assert_eq!(cluster_of(person, &format!("{prefix}staging")), "c-2", "{choices}");
        }
        let names = ["staging", "staging-fqdn", "staging-old", "staging-old-fqdn"];
        assert_eq!(contexts(person), names.map(|name| format!("{prefix}{name}")));
        assert_eq!(cluster_of(person, &format!("{prefix}staging-old")), "c-1");
        assert_has(&run(person, "kubeconfig sync").success().stderr, "Already up to date");
    }
}

#[test]
fn a_cluster_that_is_excluded_by_id_is_not_renamed() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    run(person, "kubeconfig sync").success();
    rancher.add_cluster(Cluster::new(CLUSTER, "live"));
    run(person, &format!("kubeconfig sync --exclude {CLUSTER}")).success();
    assert_eq!(contexts(person), ["prod"]);
}

#[test]
fn a_kept_context_of_a_deleted_cluster_gives_its_name_to_a_new_cluster() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    run(person, "kubeconfig sync --name corp-{cluster} --save").success();
    person.write_kubeconfig(&with_namespace(&kubeconfig_text(person)));
    rancher.remove_cluster(CLUSTER);
    rancher.add_cluster(Cluster::new("c-2", "prod"));
    let old = format!("corp-prod-{CLUSTER}");
    assert_has(&run(person, "kubeconfig sync").success().stderr, &format!("delete-context {old}"));
    assert_eq!([cluster_of(person, "corp-prod"), cluster_of(person, &old)], ["c-2", CLUSTER]);
}
