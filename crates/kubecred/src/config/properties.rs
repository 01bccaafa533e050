//! Seeded tests that damage what people write by hand: the two TOML files, and single values.

use std::path::Path;

use fastrand::Rng;
use kubecred_api::rancher::{Bearer, Server};
use kubecred_login::Fingerprint;
use kubecred_protocol::ExecInfo;
use kubecred_sources::{Policy, parse_duration};

use super::file::ConfigFile;
use super::name_template::NameTemplate;
use super::server_config::{Alias, ServerConfig};

const CASES: usize = 3000;
const PIECES: [&str; 24] = [
    "",
    "\n",
    "\r\n",
    "\t",
    " ",
    "#",
    " # c\n",
    "'",
    "\"",
    "\"\"\"",
    "[",
    "]",
    "{",
    "}",
    ",",
    ".",
    "=",
    ":",
    "/",
    "\\",
    "生",
    "İ",
    "\0",
    "99999999999999999999",
];
const CONFIGS: [&str; 8] = [
    "# Team\n[servers.'r.test']  # EU\nalias = 'work'\nname = '{cluster}'\nexclude = ['a', 'b']\n",
    "[servers.'r.test']\nclusters = [ # ours\n  'a', # first\n  'b', 'c',\n  'e' # last\n]\n",
    "[servers.'r.test']\nclusters = ['b' # first\n  , 'a' # last\n]\nexclude = [\n  # none\n]",
    "[servers]\n'r.test'.alias = 'work'\n'b.test' = { clusters = ['a'] }\n",
    "servers.'r.test'.clusters = ['b']\n",
    "servers = { 'r.test' = { alias = 'work', exclude = ['a',] } }\n",
    "[servers]\n'r.test' = ['work']\n",
    "[[servers.'r.test']]\n",
];

/// One of the samples, with up to two stretches replaced.
fn damaged(samples: &[&str], random: &mut Rng) -> String {
    let mut text: Vec<char> = random.choice(samples).unwrap().chars().collect();
    for _ in 0..random.usize(..3) {
        let start = random.usize(..=text.len());
        let end = text.len().min(start + random.usize(..3));
        text.splice(start..end, random.choice(PIECES).unwrap().chars());
    }
    String::from_iter(text)
}

#[track_caller]
fn assert_names_a_line(message: &str, text: &str) {
    let (_, rest) = message.split_once(", line ").expect(message);
    let line: usize = rest.split([':', ',']).next().unwrap().parse().unwrap();
    assert!(line <= text.split('\n').count(), "{message}\n{text}");
}

#[test]
fn a_damaged_config_is_refused_by_line_or_takes_any_change() {
    let mut random = Rng::with_seed(1);
    let server: Server = "r.test".parse().unwrap();
    for _ in 0..CASES {
        let text = damaged(&CONFIGS, &mut random);
        let config = match ConfigFile::parse("config.toml".into(), &text) {
            Ok(config) => config,
            Err(error) => {
                assert_names_a_line(&error.message, &text);
                continue;
            }
        };
        let mut list = || -> Vec<String> {
            ["a", "b", "c", "d"].into_iter().filter(|_| random.bool()).map(String::from).collect()
        };
        let choices = ServerConfig { clusters: list(), exclude: list(), ..config.of(&server) };
        let changed = config.text_with(&server, &choices);
        let changed = changed.unwrap_or_else(|error| panic!("{}\n{text}", error.message));
        let reread = ConfigFile::parse("config.toml".into(), &changed);
        let reread = reread.unwrap_or_else(|error| panic!("{}\n{text}\n{changed}", error.message));
        let mut saved = reread.of(&server);
        saved.clusters.sort();
        saved.exclude.sort();
        assert_eq!(saved, choices, "{text}\n{changed}");
        for other in config.servers().filter(|other| **other != server) {
            assert_eq!(reread.of(other), config.of(other), "{text}\n{changed}");
        }
    }
}

#[test]
fn a_damaged_policy_is_read_or_refused_by_line() {
    let parse = |text: &str| Policy::parse(&[(text, Path::new("policy.toml"))]);
    let misspelt = parse("# Ours\nallow-key-rotation = false\nallow-roling-login = false\n");
    assert!(misspelt.unwrap_err().message.contains("policy.toml, line 3, "));
    let mut random = Rng::with_seed(1);
    for _ in 0..CASES {
        let sample = "# Ours\nallow-rolling-login = false\nallow-key-rotation = true\n";
        let text = damaged(&[sample], &mut random);
        if let Err(error) = parse(&text) {
            assert_names_a_line(&error.message, &text);
        }
    }
}

#[test]
fn a_damaged_value_is_refused_or_reads_back_the_same() {
    let fingerprint = ["AB"; 32].join(":");
    let samples = [
        "https://R.test:8443/k8s/clusters/c-1",
        "[::1]:443",
        "{alias}-{cluster}",
        "work",
        "1h30m",
        "token-abc:secretsecretsecret",
        r#"{"spec":{"cluster":{"server":"https://r.test"}}}"#,
        &fingerprint,
    ];
    let mut random = Rng::with_seed(1);
    for _ in 0..CASES {
        let text = damaged(&samples, &mut random);
        if let Ok(server) = text.parse::<Server>() {
            assert_eq!(server.as_str().parse().ok().as_ref(), Some(&server), "{text:?}");
        }
        if let Ok(template) = text.parse::<NameTemplate>() {
            assert_eq!(template.to_string().parse(), Ok(template), "{text:?}");
        }
        if let Ok(alias) = text.parse::<Alias>() {
            assert_eq!(alias.as_str().parse(), Ok(alias), "{text:?}");
        }
        if let Ok(fingerprint) = text.parse::<Fingerprint>() {
            assert_eq!(fingerprint.to_string().parse().ok(), Some(fingerprint), "{text:?}");
        }
        if let Err(error) = Bearer::parse(&text) {
            assert!(!error.report().contains("secretsecret"), "{text:?}");
        }
        // These two have no text form to read back, and only must not panic.
        let _ = parse_duration(&text);
        let _ = ExecInfo::parse(Some(&text));
    }
}
