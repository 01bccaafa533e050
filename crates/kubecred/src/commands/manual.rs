//! `completions` and `man`: both are generated from the command line's definition.

use std::path::Path;

use kubecred_protocol::{Error, Result};

use super::completion;
use crate::output;

pub fn print_completions(mut command: clap::Command, shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "kubecred", &mut script);
    output::bytes(completion::add_names(&String::from_utf8_lossy(&script), shell).as_bytes())
}

pub fn write_pages(command: clap::Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| Error::permanent(format!("cannot write to {}: {error}", folder.display())))
}
