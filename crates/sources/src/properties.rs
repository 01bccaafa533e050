//! Seeded property tests of the parsers for command lines and secrets.

use std::time::Duration;

use kubecred_protocol::{Invocation, Secret};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{ParseRequest, Sources, input, parse_duration, shell_words};

/// A real flag or arbitrary text, so that some command lines parse and reach the source.
fn word() -> impl Strategy<Value = String> {
    let flags = "--(server|cluster|ttl|min-ttl|account|secret|audience|key-env|oidc-issuer-url|\
        oidc-client-id|oidc-extra-scope|oidc-redirect-url|listen-address|oidc-auth-request-extra-params)";
    let value = prop_oneof!["\\PC{0,12}", "(https://)?[a-z:/=,0-9]{1,12}"];
    prop_oneof![4 => (flags, value).prop_map(|(flag, value)| format!("{flag}={value}")), 1 => "--|[a-z]/[a-z]|.{0,8}"]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_secret_survives_any_line_ending(secret in "\\PC{0,8}[a-z]\\PC{0,8}", mark in "\u{feff}?", end in "([\r\n]+ ?){0,3}") {
        let text = input::read_text(format!("{mark}{secret}{end}").as_bytes(), "it").unwrap();
        prop_assert_eq!(input::one_line(&text, "it"), Ok(secret.into()));
    }

    #[test]
    fn durations_add_up(hours in 0..999_u64, minutes in 0..999_u64, seconds in 0..999_u64) {
        let expected = Duration::from_secs(hours * 3600 + minutes * 60 + seconds);
        prop_assert_eq!(parse_duration(&format!("{hours}h{minutes}m{seconds}s")), Ok(expected));
    }

    #[test]
    fn a_suggested_command_means_what_it_was_made_from(words in prop::collection::vec("[^\0]{0,8}", 0..5)) {
        prop_assert_eq!(shlex::split(&shell_words(&words)), Some(words));
    }

    #[test]
    fn any_command_line_gives_one_key_or_a_printable_error(
        command in "token|service-account|oidc|wrap",
        words in prop::collection::vec(word(), 0..4),
    ) {
        let arguments = [command].into_iter().chain(words).map(Secret::from).collect();
        let invocation = Invocation { arguments, directory: Some("/nonexistent".into()), ..Invocation::default() };
        let sources = Sources::new();
        let parse = || Some(sources.try_parse(&invocation, &[])?.map(|request| request.spec.key));
        prop_assert_eq!(parse(), parse());
        if let Some(Err(error)) = parse() {
            prop_assert!(error.report().lines().count() <= 2);
        }
    }
}
