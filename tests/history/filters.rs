//! `--since`, `--token` and `--context`.

use std::fs;

use super::{column, entries, name_of, record_file, scene, shell};
use crate::support::{CLUSTER, assert_has, person};

#[test]
fn an_empty_record_is_an_empty_list() {
    let person = person();
    assert_eq!(entries(&person, &[]).len(), 0);
    assert_has(&person.kubecred(&["history"]).success().stdout, "No program has asked");
    assert!(!person.kubecred_home().exists());
}

#[test]
fn each_filter_selects_its_entries_from_both_files() {
    let scene = scene();
    let person = &scene.person;
    let [unscoped, scoped] = ["client", &format!("client --cluster={CLUSTER}")]
        .map(|call| name_of(&scene, &shell(&scene, call)));
    let mut old = entries(person, &[]).remove(1);
    old["time"] = "2020-01-01T00:00:00Z".into();
    old["token"] = "token-old".into();
    fs::write(record_file(person).with_extension("jsonl.1"), format!("{old}\n")).unwrap();
    let kubeconfig = format!(
        "clusters: [{{name: c, cluster: {{server: 'https://{0}/k8s/clusters/{CLUSTER}'}}}}]
contexts:
- {{name: prod, context: {{cluster: c, user: ann}}}}
- {{name: static, context: {{cluster: c, user: bob}}}}
users:
- {{name: bob, user: {{token: abc}}}}
- name: ann
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: kubecred-exec
      args: [token, '--server=HTTPS://{0}/', --cluster={CLUSTER}]
",
        scene.rancher.host()
    );
    person.write_kubeconfig(&kubeconfig);

    let tokens = |filters: &[&str]| column(person, filters, "token");
    assert_eq!(tokens(&[]), ["token-old", &unscoped, &scoped]);
    assert_eq!(tokens(&["--since=1h"]), [&*unscoped, &scoped]);
    assert_eq!(tokens(&["--token", &unscoped]), [&*unscoped]);
    assert_eq!(tokens(&["--context=prod"]), ["token-old", &scoped]);
    assert_eq!(tokens(&["--context=prod", "--since=1h"]), [&*scoped]);
    assert_has(&person.kubecred(&["history", "--token=none"]).success().stdout, "No entry matches");
    for (flag, error) in [
        ("--context=static", "does not get its tokens from kubecred"),
        ("--context=missing", "missing"),
        ("--context=", "--context is empty"),
        ("--since=yesterday", "a number with a unit"),
    ] {
        assert_has(&person.kubecred(&["history", flag]).failure().stderr, error);
    }
}
