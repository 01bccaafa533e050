//! Comparisons of JSON that allow additions but no loss.

use std::collections::BTreeSet;

use serde_json::Value;

/// Scripts and the store's reader compare these fields with fixed words.
const ENUMERATIONS: [&str; 10] = [
    "kind",
    "phase",
    "read_from",
    "result",
    "retirement",
    "role",
    "source",
    "standing",
    "state",
    "step",
];

/// A line for each field in `value`: its path below `root`, and its type or its fixed word.
pub fn list(root: &str, value: &Value) -> BTreeSet<String> {
    let name = root.rsplit('.').next().unwrap();
    let mut lines = BTreeSet::new();
    let description = match value {
        Value::Null => return BTreeSet::from([root.to_owned()]),
        Value::Bool(_) => "boolean".to_owned(),
        Value::Number(_) => "number".to_owned(),
        // A source stores its part of a login as JSON inside a string.
        Value::String(text) if name == "held" => {
            return list(root, &serde_json::from_str(text).unwrap());
        }
        Value::String(_) if ENUMERATIONS.contains(&name) => value.to_string(),
        Value::String(_) => "string".to_owned(),
        Value::Array(items) => {
            lines.extend(items.iter().flat_map(|item| list(&format!("{root}[]"), item)));
            "array".to_owned()
        }
        Value::Object(fields) => {
            for (field, value) in fields {
                let is_hash = field.len() == 64;
                lines.extend(list(&format!("{root}.{}", if is_hash { "*" } else { field }), value));
            }
            "object".to_owned()
        }
    };
    lines.insert(format!("{root}: {description}"));
    lines
}

/// Asserts that each line of an earlier [`list`] is in a later one. A field that was null may have
/// any type now.
#[track_caller]
pub fn assert_all_kept<'a>(released: impl IntoIterator<Item = &'a str>, now: &BTreeSet<String>) {
    let is_kept = |line: &&str| {
        now.contains(*line) || now.iter().any(|it| it.starts_with(&format!("{line}: ")))
    };
    let lost: Vec<_> = released.into_iter().filter(|line| !is_kept(line)).collect();
    assert!(lost.is_empty(), "these released fields are gone: {lost:#?}");
}

/// Asserts that `now` has every item of the list `released`, with every field's value.
#[track_caller]
pub fn assert_has_items(released: &Value, now: &Value) {
    for item in released.as_array().unwrap() {
        let is_kept = now.as_array().unwrap().iter().any(|it| includes(it, item));
        assert!(is_kept, "expected {item:#}\nin {now:#}");
    }
}

fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|it| includes(it, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| includes(a, b))
        }
        _ => whole == part,
    }
}
