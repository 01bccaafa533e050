//! Running `convert` or `restore` on the files that its command line names.

use std::path::PathBuf;

use kubecred_protocol::{Error, Result};

use crate::kubeconfig::edit::EditFlags;
use crate::output;

/// Runs `edit` on each file by itself, or with no file on the usual kubeconfig. One file's error
/// does not stop the others. `done`, such as "converted", goes into the final error.
pub fn for_each_file(
    files: &[PathBuf],
    flags: &EditFlags,
    done: &str,
    mut edit: impl FnMut(&EditFlags) -> Result<()>,
) -> Result<()> {
    let flags_for = |file: &PathBuf| EditFlags { kubeconfig: Some(file.clone()), ..*flags };
    match files {
        [] => return edit(flags),
        [only] => return edit(&flags_for(only)),
        _ => {}
    }
    let mut failed = Vec::new();
    for file in files {
        output::message(&format!("{}:", file.display()));
        if let Err(error) = edit(&flags_for(file)) {
            error.print();
            failed.push(file.display().to_string());
        }
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(Error::permanent(format!("these files were not {done}: {}", failed.join(", "))))
}
