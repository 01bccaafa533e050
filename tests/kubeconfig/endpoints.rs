//! Authorized cluster endpoints.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kubecred_testbed::PATIENCE;
use kubecred_testbed::rancher::{Ace, Cluster};

use super::*;
use crate::support::{CLUSTER, Scene};

#[test]
fn direct_contexts_share_the_login_and_outlast_rancher() {
    if !has_kubectl() {
        return;
    }
    for (kind, direct) in [(Ace::Fqdn, "prod-fqdn"), (Ace::Node, "prod-node1")] {
        let Scene { person, rancher, ann } = &Scene::new().hashing().logged_in();
        rancher.add_cluster(Cluster::new(CLUSTER, "prod").with_ace(kind));
        rancher.set_ace_delay(Duration::from_secs(1));
        edit(person, &["sync"]);
        assert_eq!(user_in(person, direct), ann.id);
        assert_eq!(user_in(person, "prod"), ann.id);
        assert_eq!(rancher.login_attempts(), 1);
        kubecred_testbed::wait_until("the revocation", kubecred_testbed::PATIENCE, || {
            rancher.live_tokens().len() == 2
        });
        rancher.stop();
        person.kubectl(&["--context", "prod", "get", "--raw", "/api"]).failure();
        assert_eq!(user_in(person, direct), ann.id);
    }
}

#[test]
fn no_direct_request_fails_across_renewals_although_tokens_arrive_late() {
    if !has_kubectl() {
        return;
    }
    let scene = Scene::new().logged_in();
    let Scene { person, rancher, .. } = &scene;
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").with_ace(Ace::Fqdn));
    rancher.set_ace_delay(Duration::from_secs(2));
    edit(person, &["sync"]);
    let flag = format!("--cluster={CLUSTER}");
    let line = text(person).lines().find(|line| line.contains(&flag)).unwrap().to_owned();
    let with_short_life = format!("{line}\n{}", line.replace(&flag, "--ttl=30s"));
    person.write_kubeconfig(&text(person).replace(&line, &with_short_life));
    edit(person, &["sync"]);
    assert!(command_line(person, "prod-fqdn").ends_with("--ttl=30s"));

    let (began, mut served) = (Instant::now(), BTreeSet::new());
    while served.len() < 3 {
        assert!(began.elapsed() < PATIENCE, "only {} tokens were served", served.len());
        person.kubectl(&["--context", "prod-fqdn", "get", "--raw", "/api"]).success();
        let token = scene.token(&[&flag, "--ttl=30s"]);
        assert!(rancher.remaining_life(&token) > Duration::from_secs(2));
        served.insert(token);
        std::thread::sleep(Duration::from_millis(400));
    }
    assert_eq!(rancher.login_attempts(), 1);
}
