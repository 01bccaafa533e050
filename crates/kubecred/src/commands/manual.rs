//! `man`: the manual pages are generated from the command line's definition.

use std::path::Path;

use kubecred_protocol::{Error, Result};

pub fn write_pages(command: clap::Command, folder: &Path) -> Result<()> {
    let folder = &kubecred_plugin::current_invocation(&[]).path(folder);
    kubecred_os::check_may_create(folder)
        .and_then(|()| std::fs::create_dir_all(folder))
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| {
            Error::permanent(format!("cannot write to {}: {error}", folder.display()))
                .hint("name another folder")
        })
}
