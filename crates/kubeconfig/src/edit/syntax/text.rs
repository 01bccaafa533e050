//! Finds lines, columns and tokens in YAML text, by byte offset.

pub(crate) fn line_ending(text: &str) -> &'static str {
    match &text[line_end(text, 0)..] {
        rest if rest.starts_with("\r\n") => "\r\n",
        rest if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

pub(crate) fn column(text: &str, at: usize) -> usize {
    at - text[..at].rfind(['\r', '\n']).map_or(0, |line_break| line_break + 1)
}

/// The blanks before `at`, if nothing else precedes it on its line.
pub(super) fn indentation(text: &str, at: usize) -> Option<&str> {
    let before = text[..at].trim_end_matches([' ', '\t']);
    (before.is_empty() || before.ends_with(['\r', '\n'])).then(|| &text[before.len()..at])
}

pub(super) fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |offset| at + offset)
}

pub(super) fn next_line(text: &str, at: usize) -> usize {
    let end = line_end(text, at);
    text.len().min(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
}

pub(super) fn skip_blanks(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_start_matches([' ', '\t']).len()
}

/// The next position that is not white space or a comment.
pub(super) fn next_token(text: &str, mut at: usize) -> usize {
    loop {
        at = skip_blanks(text, at);
        if !text[at..].starts_with(['#', '\r', '\n']) {
            return at;
        }
        at = next_line(text, at);
    }
}
