//! Seeded property tests of the parsers for server addresses, API keys, certificates and JWTs.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_api::http::Trust;
use kubecred_api::oauth::jwt::Jwt;
use kubecred_api::rancher::{Bearer, Server};
use kubecred_protocol::Secret;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_server_is_one_host_however_its_url_is_written(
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
    fn a_jwt_gives_back_its_claims_and_any_expiry_is_safe(subject in ".{0,12}", expiry: f64, cut in 0..200_usize) {
        let claims = json!({"sub": subject, "exp": expiry});
        let token = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let (whole, cut) = (Secret::from(token.as_str()), Secret::from(&token[..cut.min(token.len() - 5)]));
        let jwt = Jwt::parse(&whole).unwrap();
        prop_assert_eq!(&jwt.claims["sub"], &claims["sub"]);
        prop_assert!(jwt.time_claim("exp").is_none_or(|time| time.0 >= 0));
        prop_assert!(Jwt::parse(&cut).is_none());
    }
}
