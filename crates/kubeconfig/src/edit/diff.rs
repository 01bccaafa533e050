//! The diff that previews a change to one file, with secrets redacted.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use similar::udiff::UnifiedHunkHeader;
use similar::{DiffableStr, TextDiff};

use super::draft::Draft;
use super::parsed_file::ParsedFile;
use super::syntax::redact;

const CONTEXT_LINES: usize = 3;
/// A diff that times out is still correct, but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(300);

/// What a transaction changes in one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: PathBuf,
    /// The file does not exist yet.
    pub is_new: bool,
    /// A unified diff that is safe to show: secrets read `REDACTED`.
    pub diff: String,
}

impl FileChange {
    pub(super) fn between(draft: &Draft, new: &ParsedFile) -> Self {
        let old = &draft.parsed;
        // The real lines are compared, so that a changed secret still shows as a change.
        let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old.text, &new.text);
        let shown = [old, new].map(|file| redact(&file.text, file.root()));
        let [old_lines, new_lines] = shown.each_ref().map(|text| text.as_str().tokenize_lines());
        let mut diff = format!("--- {0}\n+++ {0}\n", old.document.path.display());
        for hunk in lines.grouped_ops(CONTEXT_LINES) {
            let _ = writeln!(diff, "{}", UnifiedHunkHeader::new(&hunk));
            for change in hunk.iter().flat_map(|op| op.iter_changes(&old_lines, &new_lines)) {
                let unprintable = |character: char| character.is_control() && character != '\t';
                let _ =
                    writeln!(diff, "{}{}", change.tag(), change.value().replace(unprintable, ""));
            }
        }
        Self { path: old.document.path.clone(), is_new: draft.original.is_none(), diff }
    }
}
