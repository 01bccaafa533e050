//! `man`: the manual pages are generated from the command line's definition.

use std::path::Path;

use kubecred_protocol::{Error, Result};

pub fn write_pages(command: clap::Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| Error::permanent(format!("cannot write to {}: {error}", folder.display())))
}
