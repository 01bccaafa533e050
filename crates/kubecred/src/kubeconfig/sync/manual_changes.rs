//! Telling whether an entry that `sync` manages holds something that a person wrote.

use kubecred_kubeconfig::{Section, Transaction};
use serde_json::Value;

use super::marker::{MarkedEntry, Marker};
use crate::kubeconfig::entries::account_flag;

/// `proxy-url` is left out, because `sync` can only copy it from another entry.
const CLUSTER_FIELDS: [&str; 3] =
    ["server", "certificate-authority-data", "insecure-skip-tls-verify"];
const EXEC_FIELDS: [&str; 6] =
    ["apiVersion", "command", "args", "interactiveMode", "provideClusterInfo", "installHint"];

/// Whether the entry has anything that a later `sync` would not write again.
pub fn has_manual_changes(edit: &Transaction, marked: &MarkedEntry) -> bool {
    let MarkedEntry { section, name, marker } = marked;
    let Some(mut entry) = edit.get(*section, name).cloned() else { return false };
    if has_comment(edit, marked, &entry) {
        return true;
    }
    Marker::remove(&mut entry);
    match section {
        Section::Contexts => {
            let user = entry["user"].as_str().and_then(|user| edit.get(Section::Users, user));
            let has_other_user = match user.map(Marker::read) {
                Some(Some(user)) => {
                    (&user.server, &user.account, &user.cluster_id)
                        != (&marker.server, &marker.account, &marker.cluster_id)
                }
                // A direct context may share an adopted context's user, which has no marker.
                Some(None) => marker.endpoint.is_none(),
                None => false,
            };
            marker.adopted.is_some()
                || marker.generated_name.as_ref() != Some(name)
                || has_other_field(&entry, &["cluster", "user"])
                || has_other_user
        }
        Section::Clusters => has_other_field(&entry, &CLUSTER_FIELDS),
        Section::Users => {
            has_other_field(&entry, &["exec"])
                || has_other_field(&entry["exec"], &EXEC_FIELDS)
                || entry["exec"]["args"] != Value::from(token_arguments(marker))
        }
    }
}

/// The `args` of the exec entry that `sync` writes.
pub fn token_arguments(Marker { server, cluster_id, account, .. }: &Marker) -> Vec<String> {
    let mut arguments =
        vec!["token".into(), format!("--server={server}"), format!("--cluster={cluster_id}")];
    arguments.extend(account_flag(account));
    arguments
}

/// A field with no value does not count, since kubectl adds some whenever it saves a file.
fn has_other_field(entry: &Value, known: &[&str]) -> bool {
    let mut fields = entry.as_object().into_iter().flatten();
    fields.any(|(key, value)| !value.is_null() && !known.contains(&key.as_str()))
}

/// An entry has a comment if its text has more `#` than its name and values have.
fn has_comment(edit: &Transaction, marked: &MarkedEntry, entry: &Value) -> bool {
    let count = |text: &str| text.matches('#').count();
    let source = edit.source(marked.section, &marked.name);
    source.is_some_and(|it| count(it.text()) > count(&marked.name) + count(&entry.to_string()))
}
