use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Generation, Lab, Person, Rancher, Tool, k9s, tools};
use serde_json::json;

#[test]
fn k9s_shows_a_cluster_and_follows_its_changes() {
    tools::install(&[Tool::K9s]);
    let (Some(_), Some(lab)) = (tools::require(Tool::K9s), Lab::start()) else { return };
    let rancher = Rancher::start(Generation::V2_14);
    rancher.set_http2(true);
    let ann = rancher.add_user("ann");
    rancher.add_cluster(Cluster::new("c-1", "prod").backed_by(&lab));
    lab.grant_cluster_admin(&ann.id);
    let person = Person::new("/nonexistent");
    person.write_kubeconfig(&rancher.kubeconfig(&ann, "c-1"));
    let create = |name| {
        lab.create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": name}}))
    };

    create("aaaaaa");
    let mut terminal = k9s::start(&person, "prod", &["--command", "configmaps"]).unwrap();
    terminal.expect("aaaaaa");
    create("zzzzzz");
    terminal.expect("zzzzzz");
    terminal.send_ctrl_c();
    terminal.wait_success();
}
