use kubecred_kubeconfig::Section::Users;
use kubecred_kubeconfig::{Kubeconfig, Transaction};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{SAMPLE, Scratch};

fn text() -> impl Strategy<Value = String> {
    let traps = vec!["no", "~", "null", "1e3", "0x1f", "<<", "- a", "a: b", " #", "\u{85}\u{2028}"];
    prop_oneof![
        prop::sample::select(traps).prop_map(str::to_owned),
        prop::collection::vec(any::<char>(), 1..8).prop_map(String::from_iter),
        "[ab]",
    ]
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// The sample, with a few stretches replaced by pieces of YAML.
fn damaged_sample() -> impl Strategy<Value = String> {
    let pieces = vec![
        "", "\n", "\r", "\t", " ", "- ", ": ", "? ", "#", "'", "\"", "[", "]", "{", "}", ",",
        "&a ", "*a", "<<: ", "!!str ", "|\n", ">+\n", "\n---\n", "\n...\n", "~", "生", "\u{feff}",
        "\u{85}",
    ];
    let change = (any::<prop::sample::Index>(), 0..4_usize, prop::sample::select(pieces));
    prop::collection::vec(change, 1..3).prop_map(|changes| {
        let mut text: Vec<char> = SAMPLE.chars().collect();
        for (start, length, piece) in changes {
            let start = start.index(text.len());
            text.splice(start..text.len().min(start + length), piece.chars());
        }
        String::from_iter(text)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_read_or_refused_by_name(text in damaged_sample()) {
        let scratch = Scratch::new(&text);
        let edited = Kubeconfig::load(&scratch.files).and_then(|_| {
            let mut edit = Transaction::dry_run(&scratch.files)?;
            edit.remove(Users, "other");
            edit.set(Users, "生產", json!({"token": "new"}))?;
            edit.set_current_context("next");
            edit.changes()
        });
        if let Err(error) = edited {
            let message = error.to_string();
            prop_assert!(message.contains(scratch.path.to_str().unwrap()), "{}", message);
            prop_assert!(!message.contains("s3cret"), "{}", message);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_round_trip_and_other_lines_survive(
        original in prop::sample::select(vec![
            SAMPLE.to_owned(),
            SAMPLE.replace('\n', "\r\n"),
            "{\n  \"users\": [\n    {\"name\": \"first\"}\n  ]\n}\n".to_owned(),
        ]),
        name in text(),
        values in prop::collection::vec(value(), 1..4),
    ) {
        let scratch = Scratch::new(&original);
        for value in values {
            let value = json!({"x": value});
            scratch.edit(|edit| edit.set(Users, &name, value.clone()).unwrap());
            prop_assert_eq!(scratch.edit(|edit| edit.get(Users, &name).cloned()), Some(value));
            let text = scratch.text();
            let mut lines = text.lines();
            prop_assert!(original.lines().all(|old| lines.any(|line| line.starts_with(old))));
            let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok();
            prop_assert_eq!(is_json(&text), is_json(&original));
        }
        scratch.edit(|edit| edit.remove(Users, &name));
        prop_assert_eq!(scratch.text(), original);
    }
}
