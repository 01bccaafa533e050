//! `--token-file` without an account, which needs no cluster.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::world::{call, now};
use crate::support::{assert_has, person};

fn token(claims: &Value) -> String {
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    format!("{}.{}.c2ln", encode(&json!({"alg": "RS256", "kid": "one"})), encode(claims))
}

#[test]
fn a_projected_file_is_read_again_as_soon_as_it_changes() {
    let person = person();
    let volume = person.home().join("volume");
    for generation in 0..3 {
        let expected = token(&json!({"exp": now() + 3600, "jti": generation}));
        person.write(&format!("volume/..{generation}/token"), &expected);
        symlink(format!("..{generation}"), volume.join("..next")).unwrap();
        fs::rename(volume.join("..next"), volume.join("..data")).unwrap();
        if generation == 0 {
            symlink("..data/token", volume.join("token")).unwrap();
        }
        assert_eq!(call(&person, "--token-file volume/token").success().token(), expected);
    }
}

#[test]
fn the_printed_expiry_is_the_intended_one() {
    let person = person();
    let extended =
        |end: i64| json!({"exp": now() + 31_536_000, "kubernetes.io": {"warnafter": end}});
    let cases = [
        (json!({"exp": now() + 200}), 200),
        (extended(now() + 300), 300),
        (extended(now() - 300), 60),
    ];
    for (claims, seconds) in cases {
        person.write("token", token(&claims));
        let left = call(&person, "--token-file token").success().expires_at().as_second() - now();
        assert!(seconds / 2 < left && left <= seconds, "{left} of {seconds}");
    }
}

#[test]
fn a_file_is_taken_as_people_save_it_or_refused_with_the_cause() {
    let person = person();
    person.write("token", "\u{feff}opaque-token \r\n");
    assert_eq!(call(&person, "--token-file ~/token").success().token(), "opaque-token");
    let expired = token(&json!({"exp": now() - 5}));
    for (text, expected) in
        [("\n", "is empty"), ("token: hunter2", "does not hold a token"), (&expired, "has expired")]
    {
        person.write("token", text);
        let stderr = call(&person, "--token-file token").failure().stderr;
        assert_has(&stderr, expected);
        assert!(!stderr.contains("hunter2"));
    }
    assert_has(
        &call(&person, "--token-file absent").failure().stderr,
        "cannot read the token file",
    );
}
