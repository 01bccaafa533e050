use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::convert::SHARED_USER;
use super::*;
use crate::support::{assert_has, files_under, person};

fn embedded() -> String {
    kubeconfig_of(&[
        ("one", "https://r.test/k8s/clusters/c-1", "{token: 'kubeconfig-u-1:first-s3cret'}"),
        ("two", "https://r.test/k8s/clusters/c-2", "\n    token: \"ext/token-2:second-s3cret\""),
    ])
}

fn record(person: &Person) -> PathBuf {
    person.kubecred_home().join("store/converted.json")
}

fn keeps_a_secret(person: &Person) -> bool {
    let holds = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).contains("s3cret");
    files_under(&person.home()).iter().any(holds)
}

#[test]
fn two_conversions_are_undone_byte_for_byte_however_the_file_was_saved() {
    let person = &person();
    for text in [embedded(), SHARED_USER.to_owned()] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for original in [&text, &windows, text.trim_end()] {
            person.write_kubeconfig(original);
            edit(person, &["convert", "--context", "one"]);
            edit(person, &["convert", "--account", "admin"]);
            assert_eq!(fs::metadata(record(person)).unwrap().permissions().mode() & 0o777, 0o600);
            let trial = edit(person, &["restore", "--dry-run"]).stdout;
            assert!(trial.contains("kubecred-exec") && !trial.contains("s3cret"), "{trial}");
            edit(person, &["restore"]);
            assert_eq!(super::text(person), original);
            assert!(!record(person).exists());
        }
    }
    assert_has(&edit(person, &["restore"]).stderr, "Nothing to restore");
}

#[test]
fn what_the_user_changed_stays_but_kubectls_rewriting_is_no_change() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    person.write_kubeconfig(SHARED_USER);
    edit(person, &["convert"]);
    person.kubectl(&["config", "set-context", "two", "--namespace=team"]).success();
    let said = edit(person, &["restore"]).stderr;
    assert_has(&said, "context two was left as it is: it has changed since");
    assert_has(&said, "user rancher-c-2 was left as it is: context two uses it");
    assert_has(&command_line(person, "two"), "--cluster=c-2");
    assert_eq!(command_line(person, "one"), "rancher token --server= --user=rancher");
    edit(person, &["restore", "--force"]);
    assert!(!text(person).contains("kubecred") && !record(person).exists());
}

#[test]
fn the_record_is_per_file_and_can_be_forgotten() {
    let person = &person();
    person.write("other.yaml", embedded());
    edit(person, &["convert", "--kubeconfig", "other.yaml"]);
    assert_has(&edit(person, &["restore"]).stderr, "add --kubeconfig");
    assert!(keeps_a_secret(person));
    edit(person, &["restore", "--forget", "--kubeconfig", "./other.yaml"]);
    assert!(!keeps_a_secret(person));
}

#[test]
fn nothing_is_converted_if_the_record_cannot_be_kept() {
    let mut person = person();
    person.write_kubeconfig(&embedded());
    let newer = r#"{"format": 2, "steps": []}"#;
    edit(&person, &["restore"]);
    fs::write(record(&person), newer).unwrap();
    assert_has(&person.kubecred(&["kubeconfig", "convert"]).failure().stderr, "newer kubecred");
    assert_eq!(fs::read_to_string(record(&person)).unwrap(), newer);
    fs::remove_file(record(&person)).unwrap();

    person.set_env("KUBECRED_POLICY", person.write("policy.toml", "allow-unsealed-store = false"));
    assert_has(&person.kubecred(&["kubeconfig", "convert"]).failure().stderr, "--no-undo");
    assert_eq!(text(&person), embedded());
    edit(&person, &["convert", "--no-undo"]);
    assert!(!keeps_a_secret(&person));
}
