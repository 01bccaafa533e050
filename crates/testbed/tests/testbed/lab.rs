use kubecred_testbed::lab::{Options, Phase};
use kubecred_testbed::rancher::{Ace, Cluster};
use kubecred_testbed::{Generation, Lab, PATIENCE, Person, Rancher, Tool, tools, wait_until};
use serde_json::json;

use crate::text;

#[test]
fn kubectl_reaches_the_lab_through_the_double_as_the_user() {
    let (Some(_), Some(lab)) = (tools::require(Tool::Kubectl), Lab::start()) else { return };
    let rancher = Rancher::start(Generation::V2_14);
    let ann = rancher.add_user("ann");
    rancher.add_cluster(Cluster::new("c-1", "prod").backed_by(&lab).with_ace(Ace::Fqdn));
    let person = Person::new("/nonexistent");
    person.write_kubeconfig(&rancher.kubeconfig(&ann, "c-1"));

    for context in ["prod", "prod-fqdn"] {
        let review = person.kubectl(&["--context", context, "auth", "whoami", "-o", "json"]);
        assert_eq!(review.success().json()["status"]["userInfo"]["username"], "u-ann");
    }
    assert!(person.kubectl(&["get", "configmaps"]).failure().stderr.contains("forbidden"));

    lab.grant_cluster_admin(&ann.id);
    let mut watch = person.spawn("kubectl", &["get", "configmaps", "--watch", "-o", "name"]);
    wait_until("the watch to begin", PATIENCE, || {
        rancher.requests().iter().any(|request| request.path.contains("watch=true"))
    });
    person.kubectl(&["create", "configmap", "later"]).success();
    wait_until("the event", PATIENCE, || watch.stdout_so_far().contains("configmap/later"));
    assert!(watch.is_running());
}

#[test]
fn a_rotation_retires_tokens_of_the_old_key() {
    let options = Options { controllers: true, ..Options::default() };
    let Some(mut lab) = Lab::start_with(options) else { return };
    let path = "/api/v1/namespaces/default/serviceaccounts/default/token";
    let mint = |lab: &Lab| lab.create(path, &json!({}))["status"]["token"].take();
    let status = |lab: &Lab, token| lab.request_as(text(token), "GET", "/api", None).0;

    let old = mint(&lab);
    lab.rotate(Phase::Two);
    let new = mint(&lab);
    assert_eq!((status(&lab, &old), status(&lab, &new)), (200, 200));
    lab.rotate(Phase::Three);
    assert_eq!((status(&lab, &old), status(&lab, &new)), (401, 200));
}
