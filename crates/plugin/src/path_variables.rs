//! Completing an invocation with the variables that name files, which a wrapped plugin may read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kubecred_protocol::Invocation;

use crate::environment_digest::{is_in_digest, key_env_names};
use crate::invocation;

/// Variables that name log files, which change constantly and do not affect the user's identity.
const LOG_FILES: [&str; 3] = ["HISTFILE", "SSLKEYLOGFILE", "TF_LOG_PATH"];
/// Variables that say where a plugin keeps its login. They are needed even with `--key-env`.
const LOGIN_FOLDERS: [&str; 3] = ["TELEPORT_HOME", "KUBECACHEDIR", "AZD_CONFIG_DIR"];

/// The invocation that this process makes with these arguments.
pub fn current_invocation(arguments: &[String]) -> Invocation {
    with_path_variables(invocation::current_invocation(arguments), arguments)
}

/// An invocation with no arguments, from which a command can follow any kubeconfig exec entry.
pub fn current_invocation_with_digest() -> Invocation {
    with_path_variables(invocation::current_invocation_with_digest(), &[])
}

fn with_path_variables(mut invocation: Invocation, arguments: &[String]) -> Invocation {
    if invocation.environment_digest.is_some() {
        let variables: Vec<_> = std::env::vars_os().collect();
        invocation.set_path_variables(&path_variables(arguments, &variables));
    }
    invocation
}

/// The variables whose files the daemon must compare, or that it needs to find such files. Only
/// paths are returned, so no secret leaves the caller.
fn path_variables(
    arguments: &[String],
    variables: &[(OsString, OsString)],
) -> Vec<(String, String)> {
    let chosen = key_env_names(arguments);
    let mut found = Vec::new();
    for (os_name, value) in variables {
        let (Some(name), Some(value)) = (os_name.to_str(), value.to_str()) else { continue };
        // Windows spells it `Path`.
        if name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH") {
            found.push(("PATH".to_owned(), value.to_owned()));
            continue;
        }
        let is_expanded = |argument: &String| {
            argument.split('$').skip(1).any(|it| it.trim_start_matches('{').starts_with(name))
        };
        if is_in_digest(os_name, &chosen) && !LOG_FILES.contains(&name)
            || LOGIN_FOLDERS.contains(&name)
            || arguments.iter().any(is_expanded)
        {
            let paths = std::env::split_paths(value.strip_prefix("file://").unwrap_or(value));
            let paths = paths.filter(|path| is_path(path)).map(PathBuf::into_os_string);
            found.extend(paths.filter_map(|it| Some((name.to_owned(), it.into_string().ok()?))));
        }
    }
    found
}

/// Whether `path` exists, or is in an existing folder, where the plugin may yet create it.
fn is_path(path: &Path) -> bool {
    let is_named_folder = |folder: &Path| folder.parent().is_some() && folder.is_dir();
    path.starts_with("~") || path.exists() || path.parent().is_some_and(is_named_folder)
}
