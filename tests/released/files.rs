//! The released files beside the store still work: the undo record, `config.toml` and the list of
//! login ends.

use std::fs;

use kubecred_testbed::rancher::Cluster;
use serde_json::json;

use super::release::Release;
use super::scenario::HOME;
use super::stored_times;
use crate::support::{Scene, assert_has, person};

#[test]
fn restore_undoes_a_released_conversion() {
    let (person, release) = (person(), Release::FIRST);
    let home = person.home().canonicalize().unwrap();
    let record = release.text("converted.json").replace(HOME, home.to_str().unwrap());
    person.write(".kubecred/store/converted.json", record);
    person.write_kubeconfig(&release.text("kubeconfig-converted.yaml"));
    person.kubecred(&["kubeconfig", "restore"]).success();
    let restored = fs::read_to_string(person.kubeconfig()).unwrap();
    assert_eq!(restored, release.text("kubeconfig-original.yaml"));
}

#[cfg(target_os = "linux")]
#[test]
fn restore_undoes_a_released_conversion_from_its_sealed_record() {
    // In a user namespace, the session bus would refuse the command.
    if !crate::support::is_root() {
        return kubecred_testbed::tools::skip("root");
    }
    let Some(_) = crate::support::unshare_flags("m") else { return };
    let (mut person, release) = (person(), Release::SECOND);
    let Some(_desktop) = release.give_keyring(&mut person) else { return };
    person.write(".kubecred/store/converted.json", release.bytes("converted.sealed"));
    person.write_kubeconfig(&release.text("kubeconfig-converted.yaml"));
    super::record::with_kubeconfig_at_fixed_path(&person, "kubecred kubeconfig restore");
    let restored = fs::read_to_string(person.kubeconfig()).unwrap();
    assert_eq!(restored, release.text("kubeconfig-original.yaml"));
}

#[test]
fn the_released_config_file_gives_its_alias_template_and_filters() {
    let Scene { person, rancher, ann } = &Scene::new();
    rancher.add_cluster(Cluster::new("c-2", "prod-old"));
    rancher.add_cluster(Cluster::new("c-3", "staging"));
    let released = Release::SECOND.text("config.toml");
    let recorded_host = released.split('"').nth(1).unwrap();
    person.write(".kubecred/config/config.toml", released.replace(recorded_host, &rancher.host()));

    // The fingerprint is that of the recorded server's CA, so this server is not trusted.
    let login = ["login", "work", "--username=ann", "--password-stdin"];
    let refusal = person.kubecred_with_stdin(&login, &ann.password).failure();
    assert_has(&refusal.stderr, "fingerprint");

    let ca_file = rancher.ca_file();
    let login = [&login[..], &["--cacerts", &ca_file]].concat();
    person.kubecred_with_stdin(&login, &ann.password).success();
    let synced = person.kubecred(&["kubeconfig", "sync", "work", "-o", "json"]).success().json();
    let contexts = synced["contexts"].as_array().unwrap();
    let names: Vec<_> = contexts.iter().map(|context| &context["name"]).collect();
    assert_eq!(names, ["work-prod"]);
}

#[test]
fn the_shell_prompt_shows_the_end_of_a_released_login() {
    let (person, release) = (person(), Release::SECOND);
    let mut files = json!([release.json("store.json"), release.json("login-ends.json")]);
    let age = stored_times::age(&files[0], jiff::Timestamp::now());
    stored_times::shift(&mut files, age);
    person.write(".kubecred/store/store.json", files[0].to_string());
    person.write(".kubecred/store/login-ends.json", files[1].to_string());
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "kubecred-exec",
        "args": release.json("calls.json")["calls"]["window"]["arguments"],
    });
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://rancher.example.com"}}],
        "users": [{"name": "a", "user": {"exec": exec}}],
    });
    person.write_kubeconfig(&kubeconfig.to_string());
    assert_eq!(person.kubecred(&["status", "--short"]).success().stdout, "29d\n");
    assert_eq!(person.daemon_pid(), None);
}

#[test]
fn convert_repairs_a_released_conversion_and_restore_still_undoes_both() {
    let (person, release) = (person(), Release::FIRST);
    let home = person.home().canonicalize().unwrap();
    let record = release.text("converted.json").replace(HOME, home.to_str().unwrap());
    person.write(".kubecred/store/converted.json", record);
    person.write_kubeconfig(&release.text("kubeconfig-converted.yaml"));
    let text = || fs::read_to_string(person.kubeconfig()).unwrap();
    let has_v1_entry = || text().contains("client.authentication.k8s.io/v1\"");
    assert!(has_v1_entry());
    person.kubecred(&["kubeconfig", "convert"]).success();
    assert!(!has_v1_entry(), "{}", text());
    person.kubecred(&["kubeconfig", "restore"]).success();
    assert_eq!(text(), release.text("kubeconfig-original.yaml"));
}
