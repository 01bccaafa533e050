use std::io;
use std::path::{Path, PathBuf};

use crate::{MAX_FILE_BYTES, Section};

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
    #[error("a dry run cannot be saved")]
    DryRun,
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn invalid(path: &Path, problem: impl Into<String>) -> Self {
        Self::Invalid { path: path.to_owned(), problem: problem.into() }
    }

    pub(crate) fn not_saved(path: &Path, reason: &'static str) -> Self {
        Self::NotSaved { path: path.to_owned(), reason }
    }
}
