//! Seeded property tests of what crosses the socket or reaches a terminal.

use kubecred_protocol::requests::{GetCredential, Message};
use kubecred_protocol::{
    Capabilities, ExecInfo, Invocation, Key, KeyBuilder, RequestEnvelope, printable,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_invocation_crosses_the_socket_whole_on_one_line(words in prop::collection::vec("(?s).{0,12}", 0..5)) {
        let invocation = Invocation::default().for_exec_entry(&words, Vec::new());
        let line = RequestEnvelope::encode(GetCredential { invocation, capabilities: Capabilities::EXEC }).unwrap();
        prop_assert_eq!(line.iter().position(|byte| *byte == b'\n'), Some(line.len() - 1));
        let envelope: RequestEnvelope<Message<()>> = serde_json::from_slice(&line).unwrap();
        let Message::GetCredential(request) = envelope.message else {
            panic!("another request came back");
        };
        prop_assert!(request.invocation.arguments.iter().map(kubecred_protocol::Secret::expose).eq(&words));
    }

    #[test]
    fn different_parts_make_different_keys(parts in [(); 2].map(|()| prop::collection::vec("a{0,2}", 0..4))) {
        let [first, second] = parts.each_ref().map(|it| it.iter().fold(Key::builder(""), KeyBuilder::part).finish());
        prop_assert_eq!(first == second, parts[0] == parts[1]);
    }

    #[test]
    fn printable_text_has_no_control_character_and_stays_so(text in "(?s).{0,40}") {
        let shown = printable(&text);
        prop_assert!(!shown.contains(char::is_control));
        prop_assert_eq!(printable(&shown), shown);
    }

    #[test]
    fn a_bad_request_variable_is_never_quoted(text in "[{}\":,a-z]{0,20}") {
        let text = format!(r#"{{"apiVersion":"s3cret{text}"}}"#);
        prop_assert!(!ExecInfo::parse(Some(&text)).unwrap_err().report().contains("s3cret"));
    }
}
