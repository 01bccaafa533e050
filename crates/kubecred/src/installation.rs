//! Finding and recognising kubecred's installed programs.

use std::env::consts::EXE_SUFFIX;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use kubecred_protocol::{Error, Result};

const PLUGIN: &str = "kubecred-exec";
/// The name of krew's link to `kubecred`.
const KREW_LINK: &str = "kubectl-cred";

/// The path of this program. If an upgrade has replaced the file, Linux adds a suffix to its path,
/// and a long-running command must start the new file.
pub fn own_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    let path = replaced.map(PathBuf::from).unwrap_or(path);
    if path.exists() {
        return Ok(path);
    }
    // Homebrew and Nix put each version in a folder of its own.
    let mut names = env::args_os().take(1).chain(["kubecred".into()]);
    std::path::absolute(names.find_map(|name| which::which(name).ok()).unwrap_or(path))
}

/// Whether a program is a copy of kubecred or a link to it, even if the link is now broken.
pub fn is_kubecred(program: &Path) -> bool {
    let target = program.canonicalize().or_else(|_| fs::read_link(program));
    let has_kubecred_name = target.is_ok_and(|target| {
        target.file_stem().is_some_and(|stem| stem == PLUGIN || stem == "kubecred")
    });
    #[cfg(windows)]
    let has_kubecred_name =
        has_kubecred_name || kubecred_plugin::noted_copy::is_noted_copy(program);
    let length = |path: &Path| fs::metadata(path).map(|file| file.len()).ok();
    has_kubecred_name
        || kubecred_plugin::sibling(PLUGIN).is_ok_and(|plugin| {
            length(&plugin).is_some_and(|bytes| Some(bytes) == length(program))
                && fs::read(plugin).ok() == fs::read(program).ok()
        })
}

/// The full path by which to name `kubecred-exec`. A link on `PATH`, or in
/// the folder that this program was started from, is preferred, because package managers move the
/// file itself at each upgrade.
pub fn plugin_path() -> Result<PathBuf> {
    let plugin = kubecred_plugin::sibling(PLUGIN).ok().filter(|path| path.exists());
    let plugin = plugin.ok_or_else(|| {
        Error::permanent("kubecred-exec is not beside kubecred")
            .hint("install both in the same folder")
    })?;
    let beside_started =
        started_as().map(|path| path.with_file_name(format!("{PLUGIN}{EXE_SUFFIX}")));
    let on_path = which::which_all(PLUGIN).into_iter().flatten();
    let stable_path = on_path
        .chain(beside_started)
        .filter(|found| found.canonicalize().is_ok_and(|target| target == plugin))
        .filter_map(|found| std::path::absolute(found).ok())
        // A path with `..` in it stops working when the folder that it passes through is removed.
        .filter(|found| found.components().all(|part| part != Component::ParentDir))
        .min_by_key(|found| !found.is_symlink());
    Ok(stable_path.unwrap_or_else(|| dunce::simplified(&plugin).to_owned()))
}

/// The program that an exec entry should run. krew makes no link to `kubecred-exec`, and moves it
/// at each upgrade. Its link to `kubecred` stays, and takes the same arguments.
pub fn entry_program() -> Result<PathBuf> {
    let plugin = plugin_path()?;
    if plugin.is_symlink() {
        return Ok(plugin);
    }
    let is_krew_link = |path: &PathBuf| path.file_stem().is_some_and(|stem| stem == KREW_LINK);
    let krew_link = started_as().filter(is_krew_link);
    Ok(krew_link.and_then(|link| std::path::absolute(link).ok()).unwrap_or(plugin))
}

/// The path by which this program was started, with no link resolved.
fn started_as() -> Option<PathBuf> {
    which::which(env::args_os().next()?).ok()
}
