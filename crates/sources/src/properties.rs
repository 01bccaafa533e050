//! Seeded property tests of the parsers that take text from users and servers.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_protocol::{Call, Secret};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::http::Trust;
use crate::jwt::Jwt;
use crate::rancher::{Bearer, Server};
use crate::{Placed, input, parse_duration, shell_words};

/// Whole flags, or any text, so that both the parser and what follows it are reached.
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
    fn a_server_is_one_host_however_it_is_dressed(
        host in "[a-z]{1,8}(\\.[a-z]{2,8}){0,2}(:[1-9][0-9]{3})?",
        scheme in "(https?://|HTTPS://)?",
        path in "(/[a-z0-9/?#]{0,12})?",
    ) {
        let server: Server = format!("{scheme}{}{path}", host.to_uppercase()).parse().unwrap();
        prop_assert_eq!(server.as_str(), host);
    }

    #[test]
    fn no_text_moves_a_request_off_its_server(text in "[a-z0-9:/\\\\@?#.%\\[\\] é]{0,16}", name in ".{0,12}") {
        if let Ok(server) = text.parse::<Server>() {
            prop_assert_eq!(server.as_str().parse(), Ok(server.clone()));
            let url = server.url("/v3/tokens", &[&name]);
            prop_assert_eq!((url.authority(), url.query(), url.fragment()), (server.as_str(), None, None));
            prop_assert!(url.path_segments().unwrap().count() <= 3);
        }
    }

    #[test]
    fn an_accepted_key_fits_a_header_and_its_id_has_no_secret(text in "(ext/)?[a-z/. -]{0,4}:(?s:.){0,3}") {
        if let Ok(key) = Bearer::parse(&text) {
            prop_assert!(key.secret().expose().bytes().all(|byte| byte.is_ascii_graphic()));
            let start = format!("{}:", key.id());
            prop_assert!(key.secret().expose().starts_with(&start) && !key.id().contains(':'));
        }
    }

    #[test]
    fn a_secret_survives_any_line_ending(secret in "\\PC{0,8}[a-z]\\PC{0,8}", mark in "\u{feff}?", end in "([\r\n]+ ?){0,3}") {
        let text = input::read_text(format!("{mark}{secret}{end}").as_bytes(), "it").unwrap();
        prop_assert_eq!(input::one_line(&text, "it"), Ok(secret.into()));
    }

    #[test]
    fn a_certificate_is_the_same_however_it_is_wrapped(
        der in prop::collection::vec(any::<u8>(), 1..300),
        width in 1..20_usize,
        between in "\r?\n {0,4}",
    ) {
        let lines = der.chunks(width * 3).map(|chunk| BASE64_STANDARD.encode(chunk));
        let lines: Vec<_> = ["-----BEGIN CERTIFICATE-----".into()].into_iter().chain(lines).collect();
        let pem = format!("{}{between}-----END CERTIFICATE-----", lines.join(&between));
        let trust = Trust::from_pem(&pem, "it").unwrap();
        prop_assert_eq!(trust.certificates(), [der.into()]);
        prop_assert_eq!(Trust::from(trust.canonical().to_owned()), trust);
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
    fn a_jwt_gives_back_its_claims_and_any_expiry_is_safe(subject in ".{0,12}", expiry: f64, cut in 0..200_usize) {
        let claims = json!({"sub": subject, "exp": expiry});
        let token = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let (whole, cut) = (Secret::from(token.as_str()), Secret::from(&token[..cut.min(token.len() - 5)]));
        let jwt = Jwt::parse(&whole).unwrap();
        prop_assert_eq!(&jwt.claims["sub"], &claims["sub"]);
        prop_assert!(jwt.time("exp").is_none_or(|time| time.0 >= 0));
        prop_assert!(Jwt::parse(&cut).is_none());
    }

    #[test]
    fn any_command_line_gives_one_key_or_a_printable_error(
        command in "token|service-account|oidc|wrap",
        words in prop::collection::vec(word(), 0..4),
    ) {
        let arguments = [command].into_iter().chain(words).map(Secret::from).collect();
        let call = Call { arguments, directory: Some("/nonexistent".into()), ..Call::default() };
        let read = || Placed::read(&call).map(|placed| placed.map(|placed| placed.order.key));
        prop_assert_eq!(read(), read());
        if let Some(Err(problem)) = read() {
            prop_assert!(problem.report().lines().count() <= 2);
        }
    }
}
