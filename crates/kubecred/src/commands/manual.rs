//! Completions and manual pages, made from the command line's definition.

use std::path::Path;

use kubecred_protocol::Problem;

use crate::{cli, output};

pub fn print_completions(shell: clap_complete::Shell) -> Result<(), Problem> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::command(), "kubecred", &mut script);
    output::bytes(&script)
}

pub fn write_pages(folder: &Path) -> Result<(), Problem> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(cli::command(), folder))
        .map_err(|error| Problem::lasting(format!("cannot write to {}: {error}", folder.display())))
}
