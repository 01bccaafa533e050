//! The environment variables that are not particular to one source. docs/configuration.md is made
//! from the comments on kubecred's own, except those that start with "Set".

/// One folder for the configuration, store, logs and socket. Each folder has its own daemon.
pub const HOME: &str = "KUBECRED_HOME";
/// `off` starts no daemon. One that is running is still used.
pub const DAEMON: &str = "KUBECRED_DAEMON";
/// `keyring`, `file` or `memory`. The default is the keyring, if there is one.
pub const STORE: &str = "KUBECRED_STORE";
/// The log filter: `warn`, `info` (the default), `debug` or `trace`.
pub const LOG: &str = "KUBECRED_LOG";
/// How long a prompt or browser login waits (default `5m`, at most `25m`), or `off` to never prompt.
pub const PROMPT: &str = "KUBECRED_PROMPT";
/// The login window's browser: one program, with no arguments.
pub const BROWSER: &str = "KUBECRED_BROWSER";
/// `off` stops the notifications about logins, but not a guard's questions.
pub const NOTIFY: &str = "KUBECRED_NOTIFY";
/// A second policy file. It can only forbid more than the system's.
pub const POLICY: &str = "KUBECRED_POLICY";
/// The system-wide `config.toml`, in place of the one beside the system's policy file.
pub const SYSTEM_CONFIG: &str = "KUBECRED_SYSTEM_CONFIG";
/// Set for the daemon: the user's `config.toml`, which the daemon's `KUBECRED_HOME` would hide.
pub const USER_CONFIG: &str = "KUBECRED_USER_CONFIG";
/// Set for `kubecred desktop`: a caller's session bus, for when the daemon's has no desktop.
pub const CALLER_BUS: &str = "KUBECRED_CALLER_BUS";
/// Set by `kubecred run`: the folder of its private daemon.
pub const JOB: &str = "KUBECRED_JOB";
/// Set by `kubecred export` and `kubecred ssh`: the folder with the exported files.
pub const EXPORT_DIR: &str = "KUBECRED_EXPORT_DIR";
/// Set by `kubecred doctor` for the plugin that it runs: report an error as one line of JSON.
pub const JSON_ERRORS: &str = "KUBECRED_JSON_ERRORS";
/// Set by the completion scripts of fish and zsh: the shell that asks for candidates.
pub const COMPLETE: &str = "KUBECRED_COMPLETE";

pub const EXEC_INFO: &str = "KUBERNETES_EXEC_INFO";
pub const KUBECONFIG: &str = "KUBECONFIG";
pub const CERT_FILE: &str = "SSL_CERT_FILE";
pub const CERT_DIR: &str = "SSL_CERT_DIR";
pub const HTTPS_PROXY: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
/// Every variable that can name a proxy, in order. kubectl reads only the first two.
pub const PROXY: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
pub const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
pub const USER_HOME: [&str; 2] =
    if cfg!(windows) { ["USERPROFILE", "HOME"] } else { ["HOME", "USERPROFILE"] };
/// Joined, these name a third folder in which kubectl on Windows looks for `.kube`.
pub const WINDOWS_HOME: [&str; 2] = ["HOMEDRIVE", "HOMEPATH"];

/// CI systems, each with the variables that identify one of its jobs. Only the first must be set.
pub const CI_JOBS: [(&str, &[&str]); 6] = [
    ("github", &["GITHUB_RUN_ID", "GITHUB_JOB"]),
    ("gitlab", &["CI_JOB_ID"]),
    ("azure", &["BUILD_BUILDID"]),
    ("circleci", &["CIRCLE_WORKFLOW_JOB_ID"]),
    ("buildkite", &["BUILDKITE_JOB_ID"]),
    // Last, because other pipelines use this name for an image's tag.
    ("jenkins", &["BUILD_TAG"]),
];

pub const SESSION_BUS: &str = "DBUS_SESSION_BUS_ADDRESS";
/// What a window needs to appear on a Linux desktop. None of these names a program.
pub const DISPLAY: [&str; 5] =
    ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP"];
