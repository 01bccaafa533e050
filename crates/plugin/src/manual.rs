//! Tests that the manual's generated paragraphs are current. `UPDATE_DOCS=1` rewrites them.

use std::path::Path;
use std::{env, fs};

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
