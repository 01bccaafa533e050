//! Every way of saving a kubeconfig can be read, edited and restored.

use std::fs;

use kubecred_kubeconfig::{EntrySource, Section};
use serde_json::{Value, json};

use crate::{SAMPLE, Scratch, add_user, token_to_exec};

const FLOW: &str = r#"clusters: [{name: prod, cluster: {server: "https://prod.example.test",
  certificate-authority-data: LS0tLS1CRUdJTiBDQS0tLS0t}}]
users: [ {name: 生產, user: {token: old-s3cret, } } , ] # people
contexts: [{name: prod, context: {cluster: prod, user: 生產}}]
current-context: prod
"#;

const ANCHORS: &str = "x-defaults: &defaults
  token: old-s3cret
  as: admin
clusters: &all
    -   name: &name prod
        cluster:
            server: !!str https://prod.example.test
            certificate-authority-data: |
                LS0tLS1CRUdJ
                TiBDQS0tLS0t

users:
    -
        name: 生產
        user:
            <<: *defaults
contexts:
    -   name: *name
        context: {cluster: *name, user: 生產}
current-context: *name
";

fn as_json() -> Value {
    json!({
        "clusters": [{"name": "prod", "cluster": {
            "server": "https://prod.example.test",
            "certificate-authority-data": "LS0tLS1CRUdJTiBDQS0tLS0t",
        }}],
        "users": [{"name": "生產", "user": {"token": "old-s3cret"}}],
        "contexts": [{"name": "prod", "context": {"cluster": "prod", "user": "生產"}}],
        "current-context": "prod",
    })
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let crlf = SAMPLE.replace('\n', "\r\n");
    let pretty = format!("{:#}\n", as_json());
    let users_last = SAMPLE.replace("users:\n", "x-users:\n") + "users:\n- name: 生產\n  user:\n";
    vec![
        ("plain", SAMPLE.into()),
        ("UTF-16LE", utf16(&crlf, u16::to_le_bytes)),
        ("UTF-16BE", utf16(SAMPLE, u16::to_be_bytes)),
        ("CRLF", crlf.into()),
        ("CR", SAMPLE.replace('\n', "\r").into()),
        ("mixed line endings", SAMPLE.replacen('\n', "\r\n", 3).into()),
        ("byte-order mark", format!("\u{feff}{SAMPLE}").into()),
        ("document markers", format!("---\n{SAMPLE}...\n---\nusers: ignored\n").into()),
        ("no final newline", format!("{users_last}    token: old-s3cret").into()),
        ("block scalar", format!("{users_last}    token: >-\n      old-s3cret\n\n# end\n").into()),
        ("repeated key", format!("{users_last}    token: x\n    token: old-s3cret\n").into()),
        ("flow", FLOW.into()),
        ("anchors", ANCHORS.into()),
        ("compact JSON", as_json().to_string().into()),
        ("JSON with tabs", pretty.replace("  ", "\t").into()),
        ("JSON", pretty.into()),
    ]
}

#[test]
fn each_form_reads_the_same() {
    for (form, bytes) in forms() {
        let config = Scratch::new(bytes).load();
        let resolved = config.resolve(None).unwrap();
        assert_eq!(resolved.cluster.server, "https://prod.example.test", "{form}");
        let authority = resolved.cluster.certificate_authority.as_ref().unwrap();
        assert_eq!(authority.load().unwrap(), b"-----BEGIN CA-----", "{form}");
        assert_eq!(resolved.user.unwrap().token.as_ref().unwrap().expose(), "old-s3cret", "{form}");
    }
}

#[test]
fn restoring_a_converted_entry_gives_the_original_bytes() {
    for (form, bytes) in forms() {
        let scratch = Scratch::new(&bytes);
        let saved = scratch.edit(|edit| {
            token_to_exec(edit, "生產");
            assert!(!edit.changes().unwrap()[0].diff.contains("s3cret"), "{form}");
            serde_json::to_string(&edit.source(Section::Users, "生產").unwrap()).unwrap()
        });
        let user = &scratch.load().users["生產"];
        assert_eq!(user.token, None, "{form}");
        assert_eq!(user.exec.as_ref().unwrap().args, ["no"], "{form}");

        let source: EntrySource = serde_json::from_str(&saved).unwrap();
        scratch.edit(|edit| edit.restore(&source));
        assert!(fs::read(&scratch.path).unwrap() == bytes, "{form}");
    }
}

#[test]
fn removing_added_entries_gives_the_original_bytes() {
    for (form, bytes) in forms() {
        let scratch = Scratch::new(&bytes);
        for section in Section::ALL {
            scratch.edit(|edit| edit.add(section, "1e3", json!({"x": ["y"]})).unwrap());
        }
        assert!(scratch.load().contexts.contains_key("1e3"), "{form}");
        scratch.edit(|edit| Section::ALL.map(|section| edit.remove(section, "1e3")));
        assert!(fs::read(&scratch.path).unwrap() == bytes, "{form}");
    }
}

#[test]
fn every_entry_can_be_removed() {
    for (form, bytes) in forms().into_iter().filter(|(form, _)| *form != "anchors") {
        let scratch = Scratch::new(bytes);
        scratch.edit(|edit| {
            for section in Section::ALL {
                edit.names(section).iter().for_each(|name| assert!(edit.remove(section, name)));
            }
        });
        let config = scratch.load();
        assert_eq!(config.clusters.len() + config.users.len() + config.contexts.len(), 0, "{form}");
    }
}

#[test]
fn json_stays_json_in_its_own_layout() {
    let mut expected = as_json();
    expected["users"] = json!([
        {"name": "生產", "user": {"exec": {"command": "plugin", "args": ["no"]}}},
        {"name": "new", "user": {"token": "t"}},
    ]);
    let scratch = Scratch::new(format!("{:#}", as_json()).replace("  ", "\t"));
    scratch.edit(|edit| {
        token_to_exec(edit, "生產");
        add_user(edit, "new");
    });
    assert_eq!(scratch.text(), format!("{expected:#}").replace("  ", "\t"));
}

#[test]
fn empty_files_and_lists_take_entries() {
    let entry = "- name: \"no\"\n  user:\n    token: \"t\"\n";
    let fresh = format!("apiVersion: \"v1\"\nkind: \"Config\"\nusers:\n{entry}");
    let json = r#"{"apiVersion": "v1", "kind": "Config", "users": [{"name": "no", "user": {"token": "t"}}]}"#;
    for (before, after) in [
        ("", fresh.clone()),
        ("# mine\n", format!("# mine\n{fresh}")),
        ("---\n", format!("---\n{fresh}")),
        ("{}", json.into()),
        ("kind: Config\n", format!("kind: Config\nusers:\n{entry}")),
        ("users: null\nkind: Config\n", format!("users:\n{entry}kind: Config\n")),
        ("users:\nkind: Config\n", format!("users:\n{entry}kind: Config\n")),
        ("users: [] # none yet\n", format!("users: # none yet\n{entry}")),
        ("users: ~", format!("users:\n{}", entry.trim_end())),
    ] {
        let scratch = Scratch::new(before);
        assert!(scratch.load().users.is_empty());
        scratch.edit(|edit| add_user(edit, "no"));
        assert_eq!(scratch.text(), after);
    }
}
