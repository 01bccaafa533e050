//! The manual's table of policy keys agrees with the program.

use std::collections::BTreeSet;

use crate::support::{assert_has, person};

const PAGE: &str = include_str!("../docs/configuration.md");

#[test]
fn the_manual_lists_each_policy_key_with_a_valid_value() {
    let section = PAGE.split("\n## ").find(|text| text.starts_with("The policy file")).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let examples: Vec<_> = rows.collect();
    let error_under = |policy: &str| {
        let mut person = person();
        person.set_env("KUBECRED_STORE", "memory");
        person.set_env("KUBECRED_POLICY", person.write("policy.toml", policy));
        person.plugin(&["token", "--server=rancher.invalid", "--cluster=c-1"]).failure().stderr
    };
    assert_has(&error_under(&examples.join("\n")), "not logged in");

    // The error for an unknown key names every known key.
    let error = error_under("unknown = true");
    let known = error.split_once("expected one of ").expect(&error).1.lines().next().unwrap();
    let known: BTreeSet<_> = known.split('`').skip(1).step_by(2).collect();
    let listed: BTreeSet<_> = examples.iter().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(listed, known);
}
