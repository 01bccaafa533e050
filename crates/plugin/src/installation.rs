//! Where the other program and the daemon's folders are.

use std::io;
use std::path::PathBuf;

use kubecred_protocol::{Paths, variables};

/// The program of this name that is installed beside the running one, with links resolved.
pub fn sibling(name: &str) -> io::Result<PathBuf> {
    let program = std::env::current_exe()?.canonicalize()?;
    #[cfg(windows)]
    let program = crate::noted_copy::original_of(&program).unwrap_or(program);
    Ok(program.with_file_name(format!("{name}{}", std::env::consts::EXE_SUFFIX)))
}

/// `None` if the home folder would have to come from the user database, which a statically linked
/// program cannot safely read.
pub fn known_paths() -> Option<Paths> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_known = !cfg!(target_os = "linux")
        || ["HOME", variables::HOME, variables::JOB].into_iter().any(is_set);
    is_known.then(Paths::from_environment)
}
