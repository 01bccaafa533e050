//! Finding programs and writing command lines as a shell would.

/// The program to start for a command's name. On Windows only a search of `PATH` finds a script
/// such as `gcloud.cmd`.
pub fn program(name: &std::ffi::OsStr) -> std::path::PathBuf {
    cfg!(windows).then(|| which::which(name).ok()).flatten().unwrap_or_else(|| name.into())
}

/// Joins arguments, quoted so that they can be pasted into a shell.
pub fn shell_words(arguments: &[String]) -> String {
    let quote = |word: &String| {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_=:/.,@+".contains(it);
        match shlex::try_quote(word) {
            Ok(quoted) if word.is_empty() || !word.chars().all(is_plain) => quoted.into_owned(),
            _ => word.clone(),
        }
    };
    arguments.iter().map(quote).collect::<Vec<_>>().join(" ")
}
