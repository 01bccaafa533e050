use kubecred_kubeconfig::Section::{self, Clusters, Users};
use kubecred_kubeconfig::{Error, Transaction};
use serde_json::json;

use crate::{SAMPLE, Scratch, add_user, token_to_exec};

#[test]
fn changing_fields_keeps_comments_and_other_fields() {
    let scratch = Scratch::new(SAMPLE);
    scratch.edit(|edit| {
        token_to_exec(edit, "生產");
        edit.set_field(Users, "other", &["exec", "command"], json!("new")).unwrap();
        let args = json!(["token", "--user=other", "a\nb"]);
        edit.set_field(Users, "other", &["exec", "args"], args).unwrap();
        edit.set_current_context("on");
    });
    let exec = "two]\n    exec:\n      args:\n      - \"no\"\n      command: \"plugin\"\n";
    let expected = SAMPLE
        .replace("token: 'old-s3cret'   #", "#")
        .replace("two]\n", exec)
        .replace("command: rancher", "command: \"new\"")
        .replace("--user=other\n", "--user=other\n      - \"a\\nb\"\n")
        .replace("current-context: prod", "current-context: \"on\"");
    assert_eq!(scratch.text(), expected);
}

#[test]
fn new_text_follows_the_indentation_and_line_endings() {
    let scratch = Scratch::new("users:\r\n  - name: a\r\n    user:\r\n        token: x\r\n");
    scratch.edit(|edit| token_to_exec(edit, "a"));
    assert_eq!(
        scratch.text(),
        "users:\r\n  - name: a\r\n    user:\r\n        exec:\r\n            args:\r\n              \
         - \"no\"\r\n            command: \"plugin\"\r\n"
    );
}

#[test]
fn removing_an_entry_leaves_its_neighbours() {
    let scratch = Scratch::new("users: # all\n- name: a\n  user: {}\n# about b\n- name: 'b'\n");
    scratch.edit(|edit| edit.remove(Users, "a"));
    assert_eq!(scratch.text(), "users: # all\n# about b\n- name: 'b'\n");
    scratch.edit(|edit| edit.remove(Users, "b"));
    assert_eq!(scratch.text(), "users: [] # all\n# about b\n");
}

#[test]
fn equal_values_write_nothing() {
    let scratch = Scratch::new(SAMPLE);
    let mut edit = Transaction::begin(&scratch.files).unwrap();
    for section in Section::ALL {
        for name in edit.names(section) {
            let value = edit.get(section, &name).unwrap().clone();
            edit.set(section, &name, value).unwrap();
        }
    }
    edit.restore(&edit.source(Users, "other").unwrap());
    edit.set_current_context("prod");
    assert_eq!(edit.remove_field(Users, "other", &["absent", "field"]).unwrap(), None);
    assert!(edit.commit().unwrap().is_empty());
}

#[test]
fn an_edit_that_would_reach_through_an_anchor_is_refused() {
    let text = "users:\n- name: a\n  user: &shared\n    token: x\n- name: b\n  user: *shared\n";
    let scratch = Scratch::new(text);
    let mut edit = Transaction::begin(&scratch.files).unwrap();
    token_to_exec(&mut edit, "a");
    assert!(edit.commit().unwrap_err().to_string().contains("anchors"));
    assert_eq!((scratch.text().as_str(), scratch.file_count()), (text, 1));

    scratch.edit(|edit| token_to_exec(edit, "b"));
    let users = scratch.load().users;
    assert!(users["a"].token.is_some() && users["b"].token.is_none());
}

#[test]
fn restore_keeps_the_data_when_the_text_no_longer_fits() {
    let original = Scratch::new("x: &t secret\nusers:\n- name: a\n  user: {token: *t}\n");
    let source = original.edit(|edit| edit.source(Users, "a").unwrap());
    assert_eq!(source.text(), "- name: a\n  user: {token: *t}");
    assert!(!format!("{source:?}").contains("secret"));
    for since in ["users:\n- name: a\n", "users:\n  - name: a\n", r#"{"users": []}"#] {
        let scratch = Scratch::new(since);
        scratch.edit(|edit| edit.restore(&source));
        assert_eq!(scratch.load().users["a"].token.as_ref().unwrap().expose(), "secret");
    }
}

#[test]
fn mistaken_edits_are_errors() {
    let scratch = Scratch::new(SAMPLE);
    let mut edit = Transaction::begin(&scratch.files).unwrap();
    assert!(matches!(edit.add(Clusters, "prod", json!({})), Err(Error::AlreadyExists { .. })));
    assert!(matches!(edit.set(Users, "", json!({})), Err(Error::BadEdit { .. })));
    let through_text = edit.set_field(Clusters, "prod", &["server", "x"], json!(1));
    assert!(matches!(through_text, Err(Error::BadEdit { .. })));
    assert!(matches!(edit.remove_field(Users, "nobody", &["x"]), Err(Error::NotFound { .. })));
    edit.set_field(Clusters, "prod", &["server"], json!(1)).unwrap();
    assert!(matches!(edit.commit(), Err(Error::Invalid { .. })));
    assert_eq!(scratch.text(), SAMPLE);
}

#[test]
fn the_view_shows_unsaved_changes() {
    let scratch = Scratch::new(SAMPLE);
    let mut edit = Transaction::dry_run(&scratch.files).unwrap();
    edit.remove(Users, "生產");
    add_user(&mut edit, "new");
    assert!(edit.view().unwrap().users.keys().eq(["new", "other"]));
}

#[test]
fn a_diff_shows_that_a_secret_changed_but_not_the_secret() {
    let scratch = Scratch::new("users:\n- name: a\n  user:\n    token: first\n");
    let mut edit = Transaction::dry_run(&scratch.files).unwrap();
    edit.set_field(Users, "a", &["token"], json!("second")).unwrap();
    let hunk = "@@ -1,4 +1,4 @@\n users:\n - name: a\n   user:\n-    token: REDACTED\n+    token: REDACTED\n";
    let expected = format!("--- {0}\n+++ {0}\n{hunk}", scratch.path.display());
    assert_eq!(edit.changes().unwrap()[0].diff, expected);
    assert!(matches!(edit.commit(), Err(Error::DryRun)));
}

#[test]
fn a_diff_hides_secrets_wherever_they_stand() {
    let scratch = Scratch::new(
        r#"users:
- name: visible
  user:
    # token: s3cret
    # kubeconfig-u-abc:s3cretaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    x-note: &note s3cret
    password: *note
    token: "s3cret\
      s3cret"
    client-key-data: |
      s3cretAA
    x-proxy: http://me:s3cret@proxy.example.test
    auth-provider: {config: {refresh-token: s3cret}}
    exec:
      args: [token, --server=shown, --oidc-client-secret=s3cret, --password, s3cret]
      env: [{name: KEY, value: s3cret}]
"#,
    );
    let mut edit = Transaction::dry_run(&scratch.files).unwrap();
    edit.remove(Users, "visible");
    let diff = edit.changes().unwrap().remove(0).diff;
    assert!(!diff.contains("s3cret") && diff.contains("[token, --server=shown,"), "{diff}");
}

#[test]
fn thousands_of_clusters_are_added_and_read() {
    let scratch = Scratch::new(SAMPLE);
    scratch.edit(|edit| {
        for number in 0..3000 {
            let cluster = json!({"server": format!("https://example.test/{number}")});
            edit.add(Clusters, &number.to_string(), cluster).unwrap();
        }
    });
    assert_eq!(scratch.load().clusters["2999"].server, "https://example.test/2999");
}

#[test]
fn a_renamed_entry_keeps_its_place_and_comment() {
    let scratch = Scratch::new(SAMPLE);
    let mut edit = Transaction::begin(&scratch.files).unwrap();
    assert!(edit.rename(Section::Users, "other", "生產").is_err());
    edit.rename(Section::Clusters, "prod", "live").unwrap();
    edit.commit().unwrap();
    let expected = SAMPLE.replace("prod # the big one", "\"live\" # the big one");
    assert_eq!(std::fs::read_to_string(&scratch.path).unwrap(), expected);
}
