//! A digest of the caller's environment. The daemon never receives the environment itself, but
//! must notice when it changes, because a wrapped plugin may then act as another user.

use std::ffi::OsString;

use kubecred_protocol::Key;

/// Variables that differ between shells, folders, terminals and clients without changing who the
/// user is. A trailing `*` matches any ending. docs/wrap.md has the same list.
const VOLATILE: &[&str] = &[
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "PS1",
    "PS2",
    "PROMPT_COMMAND",
    "LINES",
    "COLUMNS",
    "TERM",
    "TERM_*",
    "COLORTERM",
    "LS_COLORS",
    "WINDOWID",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "WINDOW",
    "GPG_TTY",
    "SSH_TTY",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "XDG_SESSION_ID",
    "SECURITYSESSIONID",
    "WT_SESSION",
    "ITERM_SESSION_ID",
    "KITTY_WINDOW_ID",
    "KITTY_PID",
    "WEZTERM_PANE",
    "ALACRITTY_WINDOW_ID",
    "GNOME_TERMINAL_*",
    "KONSOLE_DBUS_*",
    "SHELL_SESSION_ID",
    "STARSHIP_SESSION_KEY",
    "VSCODE_*",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
    "KUBERNETES_EXEC_INFO",
    "KUBECTL_COMMAND_HEADERS",
    "PLUGIN_PROTOCOL_VERSIONS",
    "PLUGIN_MIN_PORT",
    "PLUGIN_MAX_PORT",
    "PLUGIN_CLIENT_CERT",
    "PLUGIN_UNIX_SOCKET_DIR",
    "TF_PLUGIN_MAGIC_COOKIE",
    "KUBECRED_LOG",
    "KUBECRED_JSON_ERRORS",
];

/// Whether a command with these arguments may run another exec plugin, whose identity can depend
/// on any variable.
pub fn is_needed(arguments: &[String]) -> bool {
    matches!(arguments.first().map(String::as_str), Some("wrap" | "service-account"))
}

/// Hashes every variable that is not volatile, or only those that `--key-env` names.
pub fn digest(
    arguments: &[String],
    variables: &[(OsString, OsString)],
    folder: Option<&str>,
) -> Key {
    let chosen = key_env_names(arguments);
    let mut counted: Vec<_> =
        variables.iter().filter(|(name, _)| is_in_digest(name, &chosen)).collect();
    counted.sort_unstable();
    // A relative path means another file in another folder.
    let is_relative = |(name, value): &&(OsString, OsString)| match name.to_str() {
        Some("PATH") => std::env::split_paths(value).any(|folder| folder.is_relative()),
        _ => [&b"./"[..], b"../"].iter().any(|start| value.as_encoded_bytes().starts_with(start)),
    };
    let start = Key::builder("environment")
        .optional_part(folder.filter(|_| counted.iter().any(is_relative)));
    let key = counted.into_iter().fold(start, |key, (name, value)| {
        key.part(name.as_encoded_bytes()).part(value.as_encoded_bytes())
    });
    key.finish()
}

/// Whether a variable is part of the digest, given the values of `--key-env`.
pub fn is_in_digest(name: &OsString, chosen: &[&str]) -> bool {
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => name.as_encoded_bytes().starts_with(start.as_bytes()),
        None => name == pattern,
    };
    if chosen.is_empty() { !VOLATILE.iter().any(matches) } else { chosen.iter().any(matches) }
}

/// The values of `--key-env`. The daemon cannot apply this flag, as it never sees the variables.
pub fn key_env_names(arguments: &[String]) -> Vec<&str> {
    let mut names = Vec::new();
    let mut flags = arguments.iter().take_while(|argument| *argument != "--");
    while let Some(flag) = flags.next() {
        let value = match flag.strip_prefix("--key-env") {
            Some("") => flags.next().map(String::as_str),
            Some(rest) => rest.strip_prefix('='),
            None => None,
        };
        names.extend(value.into_iter().flat_map(|value| value.split(',')).map(str::trim));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(arguments: &str, variables: &[(&str, &str)]) -> Key {
        let arguments: Vec<_> = arguments.split(' ').map(str::to_owned).collect();
        let variables: Vec<_> = variables.iter().map(|(n, v)| (n.into(), v.into())).collect();
        digest(&arguments, &variables, None)
    }

    #[test]
    fn any_variable_counts_but_the_volatile_ones() {
        let base = key("wrap -- aws", &[("A", "1"), ("B", "2"), ("PWD", "/a")]);
        assert_eq!(base, key("wrap -- aws", &[("B", "2"), ("TERM_PROGRAM", "x"), ("A", "1")]));
        assert_ne!(base, key("wrap -- aws", &[("A", "1"), ("B", "2"), ("NEVER_HEARD_OF", "")]));
    }

    #[test]
    fn key_env_narrows_only_before_the_wrapped_command() {
        let (first, second) = ([("AWS_A", "1"), ("B", "1")], [("AWS_A", "1"), ("B", "2")]);
        for flags in ["--key-env AWS_A", "--key-env=C,AWS_*"] {
            let arguments = format!("wrap {flags} -- aws");
            assert_eq!(key(&arguments, &first), key(&arguments, &second));
            assert_ne!(key(&arguments, &first), key(&arguments, &[("AWS_A", "2")]));
        }
        let theirs = "wrap -- aws --key-env AWS_A";
        assert_ne!(key(theirs, &first), key(theirs, &second));
    }
}
