//! `kubeconfig restore`, and the record that it reads.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::convert::SHARED_USER;
use super::*;
use crate::support::{assert_has, files_under, person};

fn embedded() -> String {
    kubeconfig_of(&[
        ("one", "https://r.test/k8s/clusters/c-1", "{token: 'kubeconfig-u-1:first-s3cret'}"),
        ("two", "https://r.test/k8s/clusters/c-2", "\n    token: \"kubeconfig-u-1:second-s3cret\""),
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
            let dry_run = edit(person, &["restore", "--dry-run"]).stdout;
            assert!(dry_run.contains("kubecred-exec") && !dry_run.contains("s3cret"), "{dry_run}");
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
    person.kubectl(&["config", "set-context", "one", "--namespace=team"]).success();
    person.kubectl(&["config", "set-context", "two", "--cluster=ace"]).success();
    let stderr = edit(person, &["restore"]).stderr;
    assert_has(&stderr, "context two was left as it is: it has changed since");
    assert_has(&stderr, "user rancher-c-2 was left as it is: context two uses it");
    assert_has(&command_line(person, "two"), "--cluster=c-2");
    assert_eq!(command_line(person, "one"), "rancher token --server= --user=rancher");
    assert_has(&person.kubecred(&["kubeconfig", "restore", "--all"]).failure().stderr, "not fully");
    edit(person, &["restore", "--force"]);
    assert_eq!(entry(person, "one", "context")["namespace"], "team");
    assert!(!text(person).contains("kubecred") && !record(person).exists());
}

#[test]
fn the_record_is_per_file_and_can_be_forgotten() {
    let person = &person();
    person.write("other.yaml", embedded());
    edit(person, &["convert", "--kubeconfig", "other.yaml"]);
    assert_has(&edit(person, &["restore"]).stderr, "other.yaml was converted too");
    assert!(keeps_a_secret(person));
    edit(person, &["restore", "--forget", "--kubeconfig", "./other.yaml"]);
    assert!(!keeps_a_secret(person));
}

#[test]
fn nothing_is_converted_if_the_record_is_from_a_newer_version() {
    let person = person();
    person.write_kubeconfig(&embedded());
    let newer = r#"{"format": 2, "steps": []}"#;
    edit(&person, &["restore"]);
    fs::write(record(&person), newer).unwrap();
    assert_has(&person.kubecred(&["kubeconfig", "convert"]).failure().stderr, "newer kubecred");
    assert_eq!(fs::read_to_string(record(&person)).unwrap(), newer);
}

#[test]
fn a_policy_against_unsealed_files_requires_no_undo() {
    let mut person = person();
    person.write_kubeconfig(&embedded());
    person.set_env("KUBECRED_POLICY", person.write("policy.toml", "allow-unsealed-store = false"));
    assert_has(&person.kubecred(&["kubeconfig", "convert"]).failure().stderr, "--no-undo");
    assert_eq!(text(&person), embedded());
    edit(&person, &["convert", "--no-undo"]);
    assert!(!keeps_a_secret(&person));
}

#[test]
fn a_context_does_not_go_back_to_a_user_that_stays_limited_to_another_cluster() {
    if !has_kubectl() {
        return;
    }
    let person = &person();
    person.write_kubeconfig(&embedded().replace("user: two", "user: one"));
    edit(person, &["convert"]);
    person.kubectl(&["config", "set-credentials", "one", "--exec-env=A=b"]).success();
    assert_has(&edit(person, &["restore"]).stderr, "its old user one was not restored");
    assert_has(&command_line(person, "two"), "--cluster=c-2");

    person.kubectl(&["config", "delete-user", "one"]).success();
    assert_has(&edit(person, &["restore"]).stderr, "it has been removed since");
    edit(person, &["restore", "--force"]);
    assert_eq!(entry(person, "two", "user")["token"], "kubeconfig-u-1:first-s3cret");
}

#[test]
fn a_conversion_that_cannot_be_saved_leaves_no_copy_of_its_tokens() {
    let person = &person();
    person.write_kubeconfig(&embedded());
    fs::set_permissions(person.kubeconfig(), fs::Permissions::from_mode(0o400)).unwrap();
    assert_has(&person.kubecred(&["kubeconfig", "convert"]).failure().stderr, "read-only");
    assert!(text(person) == embedded() && !record(person).exists());
}

#[test]
fn restore_takes_several_files_and_goes_on_past_a_mistyped_one() {
    let person = &person();
    let files = ["a.yaml", "b.yaml"].map(|name| person.write(name, embedded()));
    edit(person, &["convert", "a.yaml", "b.yaml"]);
    let outcome = person.kubecred(&["kubeconfig", "restore", "a.yaml", "typo.yaml", "b.yaml"]);
    assert_has(&outcome.failure().stderr, "these files were not restored: typo.yaml");
    assert!(files.iter().all(|file| fs::read_to_string(file).unwrap() == embedded()));
    assert!(!record(person).exists());
}

#[test]
fn all_restores_files_that_were_converted_as_one_list() {
    let mut person = person();
    let (users, contexts) = SHARED_USER.split_at(SHARED_USER.find("contexts:").unwrap());
    let files = [person.write("a.yaml", users), person.write("b.yaml", contexts)];
    person.set_env("KUBECONFIG", std::env::join_paths(&files).unwrap());
    edit(&person, &["convert"]);
    person.set_env("KUBECONFIG", "");
    edit(&person, &["restore", "--all", "--dry-run"]);
    edit(&person, &["restore", "--all"]);
    assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), [users, contexts]);
    assert!(!record(&person).exists());
}
