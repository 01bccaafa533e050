//! Tests that the manual's generated paragraphs are current. `UPDATE_DOCS=1` rewrites them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use crate::invocation::is_forwarded;

const VARIABLES_SOURCE: &str = include_str!("../../protocol/src/variables.rs");

/// Compares the paragraph or table that begins with `start` with `expected`, which ends in a newline.
#[track_caller]
pub fn assert_paragraph(page: &str, start: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page);
    // Git may have checked the page out with Windows line endings.
    let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (before, rest) = text.split_at(text.find(start).expect("the paragraph's start"));
    let (written, after) = rest.split_at(rest.find("\n\n").map_or(rest.len(), |end| end + 1));
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, format!("{before}{expected}{after}")).unwrap();
    } else {
        assert_eq!(written, expected, "docs/{page} is out of date: run with UPDATE_DOCS=1");
    }
}

/// The items as code, between commas.
pub fn list(items: &[&str]) -> String {
    items.iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}

/// Each `KUBECRED_` variable in `protocol/variables.rs`, with its doc comment.
fn documented_variables() -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    let mut comment = Vec::new();
    for line in VARIABLES_SOURCE.lines() {
        if let Some(text) = line.strip_prefix("/// ") {
            comment.push(text);
            continue;
        }
        if let Some(name) = line.split('"').nth(1).filter(|name| name.starts_with("KUBECRED_")) {
            assert!(!comment.is_empty(), "{name} needs a doc comment for the manual");
            found.push((name, comment.join(" ")));
        }
        comment.clear();
    }
    found
}

/// The string literals of the two files that name variables, if a call forwards them.
fn forwarded_variables() -> BTreeSet<&'static str> {
    let sources = [VARIABLES_SOURCE, include_str!("invocation.rs")];
    let pieces = sources.into_iter().flat_map(|source| source.split('"'));
    pieces.filter(|piece| is_forwarded(piece)).collect()
}

/// One test, because both paragraphs are on one page.
#[test]
fn the_manuals_variables_are_current() {
    const PAGE: &str = "configuration.md";
    const HEADER: &str = "| Variable | Meaning |\n|---|---|\n";
    const SENT: &str = "A call sends the daemon ";

    let mut table = HEADER.to_owned();
    for (name, meaning) in documented_variables() {
        // Users do not set the variables that kubecred sets for the programs that it starts.
        if !meaning.starts_with("Set ") {
            writeln!(table, "| `{name}` | {} |", meaning.trim_end_matches('.')).unwrap();
        }
    }
    assert_paragraph(PAGE, HEADER, &table);

    let (with_file, plain): (Vec<_>, Vec<_>) =
        forwarded_variables().into_iter().partition(|name| is_forwarded(&format!("{name}_FILE")));
    let sent = format!(
        "{SENT}its arguments, its working folder, a hash for a [wrapped plugin](wrap.md), and only \
         these variables: {}; and, with or without `_FILE`, {}.\n",
        list(&plain),
        list(&with_file)
    );
    assert_paragraph(PAGE, SENT, &sent);
}
