//! The differences between a recorded response and the double's. [`super::METHOD`] has the rules.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

/// Fields of which only the presence and type can agree.
const VOLATILE: [&str; 12] = [
    "created",
    "createdTS",
    "creationTimestamp",
    "lastUpdateTime",
    "lastUsedAt",
    "lastUsedAtTS",
    "uuid",
    "uid",
    "resourceVersion",
    "continue",
    "n",
    "GitCommit",
];
/// What the recording has in place of a value that it hides.
const PLACEHOLDERS: [&str; 3] = ["HASH", "JWT", "CIPHERTEXT"];
/// Bookkeeping that no client of the double reads.
const OPTIONAL: [&str; 3] = ["sort", "filters", "managedFields"];
const CLUSTER_FIELDS: [&str; 6] =
    ["id", "name", "type", "baseType", "state", "localClusterAuthEndpoint"];
/// The start of a dump of a Go value, which has a memory address in it.
const GO_DUMP: &str = ", error: &errors.";

pub fn differences(recorded: &Value, ours: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", Some(&steady(recorded)), Some(&steady(ours)), &mut found);
    found
}

/// Replaces what differs from run to run with what must not.
fn steady(value: &Value) -> Value {
    let mut value = value.clone();
    make_expiry_relative(&mut value);
    let is_cluster = value["type"] == "cluster";
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = steady(item)),
        Value::String(text) => text.truncate(text.find(GO_DUMP).unwrap_or(text.len())),
        Value::Object(fields) => {
            fields.retain(|name, _| !is_cluster || CLUSTER_FIELDS.contains(&name.as_str()));
            for (name, field) in fields {
                let is_time = field.as_str().is_some_and(|text| text.parse::<Timestamp>().is_ok());
                let is_volatile = VOLATILE.contains(&name.as_str());
                *field = match &*field {
                    Value::String(_) if is_time => "a time".into(),
                    Value::String(_) if is_volatile => "a string".into(),
                    Value::Number(_) if is_volatile => "a number".into(),
                    other => steady(other),
                };
            }
        }
        _ => {}
    }
    value
}

fn make_expiry_relative(token: &mut Value) {
    let v3 = ("/created", "/expiresAt");
    let ext = ("/metadata/creationTimestamp", "/status/expiresAt");
    for (created, expires) in [v3, ext] {
        let time = |pointer| token.pointer(pointer)?.as_str()?.parse::<Timestamp>().ok();
        if let (Some(start), Some(end)) = (time(created), time(expires))
            && let Some(field) = token.pointer_mut(expires)
        {
            *field = format!("{:#} after creation", end.duration_since(start)).into();
        }
    }
}

fn compare(path: &str, recorded: Option<&Value>, ours: Option<&Value>, found: &mut Vec<String>) {
    match (recorded, ours) {
        (Some(Value::Object(recorded)), Some(Value::Object(ours))) => {
            let required = recorded.keys().filter(|key| !OPTIONAL.contains(&key.as_str()));
            for key in required.chain(ours.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{path}.{key}"), recorded.get(key), ours.get(key), found);
            }
        }
        (Some(Value::Array(recorded)), Some(Value::Array(ours))) => {
            for index in 0..recorded.len().max(ours.len()) {
                compare(&format!("{path}[{index}]"), recorded.get(index), ours.get(index), found);
            }
        }
        (Some(Value::String(recorded)), Some(Value::String(ours)))
            if PLACEHOLDERS.contains(&recorded.as_str()) && !ours.is_empty() => {}
        _ if recorded == ours => {}
        _ => {
            let show = |value: Option<&Value>| value.map_or("nothing".to_owned(), Value::to_string);
            let (recorded, ours) = (show(recorded), show(ours));
            found.push(format!("{path}: recorded {recorded}, the double gave {ours}"));
        }
    }
}
