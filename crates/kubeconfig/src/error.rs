//! The crate's error type.

use std::io;
use std::path::{Path, PathBuf};

use crate::{MAX_FILE_BYTES, Section};

const HINT_SEPARATOR: &str = "; ";

/// Why a kubeconfig could not be read or changed. Names files, entries and fields, never values.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot find a kubeconfig without a home folder; set KUBECONFIG")]
    NoHome,
    #[error("KUBECONFIG holds only separators; name a file in it, or unset it")]
    EmptyList,
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{path} is over the limit of {} MiB; check that it is the right file", MAX_FILE_BYTES >> 20)]
    TooLarge { path: PathBuf },
    #[error("{path} is not valid {encoding} text; save it as UTF-8")]
    Encoding { path: PathBuf, encoding: &'static str },
    #[error("{path}, line {line}: {cause}; correct the YAML there")]
    Syntax { path: PathBuf, line: usize, cause: String },
    #[error("{path}: {problem}")]
    Invalid { path: PathBuf, problem: String },
    #[error(
        "no current context is set in {searched}; name a context, or run `kubectl config use-context NAME`"
    )]
    NoCurrentContext { searched: String },
    #[error(
        "there is no {section} {name:?} in {searched}; `kubectl config get-{section}s` lists them"
    )]
    NotFound { section: Section, name: String, searched: String },
    #[error(
        "context {context:?} in {path} names the {section} {name:?}, which is not defined; \
         define it, or change the context with `kubectl config set-context`"
    )]
    BrokenContext { path: PathBuf, context: String, section: Section, name: String },
    #[error("{path} already has a {section} {name:?}; choose another name")]
    AlreadyExists { path: PathBuf, section: Section, name: String },
    #[error("cannot change {section} {name:?}: {problem}")]
    BadEdit { section: Section, name: String, problem: &'static str },
    #[error(
        "another program is changing the kubeconfig; try again, or if none is running, delete {lock}"
    )]
    Locked { lock: PathBuf },
    #[error("nothing was saved: {path} {reason}")]
    NotSaved { path: PathBuf, reason: &'static str },
    #[error(
        "an edit of {path} was interrupted, and its earlier content is in {backup}; \
         copy that back if the file is damaged, and then delete the copy"
    )]
    Interrupted { path: PathBuf, backup: PathBuf },
    #[error("a dry run cannot be saved")]
    DryRun,
}

impl Error {
    /// What went wrong: the message without its [`hint`](Self::hint).
    pub fn cause(&self) -> String {
        let mut message = self.to_string();
        if let Some(hint) = self.hint() {
            message.truncate(message.len() - hint.len() - HINT_SEPARATOR.len());
        }
        message
    }

    /// What the user can do next, if the message says so. `Display` prints `CAUSE; HINT`.
    pub fn hint(&self) -> Option<String> {
        // Paths and names may contain the separator too, so each variant is searched only in a
        // part of its message that the crate wrote.
        let message = self.to_string();
        let (_, hint) = match self {
            Self::Io { .. } | Self::BadEdit { .. } | Self::DryRun => None,
            Self::NotSaved { reason, .. } => reason.split_once(HINT_SEPARATOR),
            // Names in `problem` are quoted, so a quote after the separator means it is in a name.
            Self::Invalid { problem, .. } => {
                problem.rsplit_once(HINT_SEPARATOR).filter(|(_, hint)| !hint.contains('"'))
            }
            Self::Locked { .. } => message.split_once(HINT_SEPARATOR),
            Self::NoHome
            | Self::EmptyList
            | Self::TooLarge { .. }
            | Self::Encoding { .. }
            | Self::Syntax { .. }
            | Self::NoCurrentContext { .. }
            | Self::NotFound { .. }
            | Self::Interrupted { .. }
            | Self::BrokenContext { .. }
            | Self::AlreadyExists { .. } => message.rsplit_once(HINT_SEPARATOR),
        }?;
        Some(hint.to_owned())
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn invalid(path: &Path, problem: impl Into<String>) -> Self {
        Self::Invalid { path: path.to_owned(), problem: problem.into() }
    }

    #[cfg(feature = "edit")]
    pub(crate) fn not_saved(path: &Path, reason: &'static str) -> Self {
        Self::NotSaved { path: path.to_owned(), reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_separator_in_a_path_or_name_does_not_start_the_hint() {
        let path = Path::new("a; b");
        for (error, cause, hint) in [
            (Error::io("read", path)(io::Error::other("x; y")), "cannot read a; b: x; y", None),
            (Error::invalid(path, r#""c; d" is bad"#), r#"a; b: "c; d" is bad"#, None),
            (Error::invalid(path, r#""c; d" is bad; fix"#), r#"a; b: "c; d" is bad"#, Some("fix")),
            (Error::not_saved(path, "is bad; fix"), "nothing was saved: a; b is bad", Some("fix")),
            (
                Error::Encoding { path: path.into(), encoding: "UTF-16LE" },
                "a; b is not valid UTF-16LE text",
                Some("save it as UTF-8"),
            ),
            (
                Error::Locked { lock: path.into() },
                "another program is changing the kubeconfig",
                Some("try again, or if none is running, delete a; b"),
            ),
        ] {
            assert_eq!((error.cause().as_str(), error.hint().as_deref()), (cause, hint));
        }
    }
}
