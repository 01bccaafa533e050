//! The boundary of the trusted core: the daemon's crate, and the crates that it depends on.
//!
//! An auditor reads the core and nothing else, so it holds only what the daemon runs. Modules
//! behind a feature that the daemon does not turn on are not part of it.

use std::path::Path;

use anyhow::Result;

use super::dependencies::{self, Crate};
use super::modules::{ModuleTree, SourceFile};

/// Lines outside tests, comments and blank lines included. The aim is 20,000, so lower this limit
/// whenever the core shrinks.
pub const MAX_LINES: usize = 26_100;

const DAEMON: &str = "kubecred-daemon";
/// A package's name is this prefix and the name of its folder in `crates/`.
const PACKAGE_PREFIX: &str = "kubecred-";
const CORE_CRATES: [&str; 7] =
    ["api", "daemon", "kubeconfig", "lifecycle", "os", "protocol", "sources"];
/// The libraries that a crate of the core may depend on. An auditor has to trust each of them.
const LIBRARIES: &[&str] = &[
    "apple-native-keyring-store",
    "async-trait",
    "aws-lc-rs",
    "base64",
    "clap",
    "directories",
    "encoding_rs",
    "fastrand",
    "fs2",
    "futures-util",
    "gethostname",
    "getrandom",
    "granit-parser",
    "hex",
    "http",
    "humantime",
    "hyper-util",
    "ipnet",
    "jiff",
    "jsonwebtoken",
    "k8s-openapi",
    "keyring-core",
    "libc",
    "memchr",
    "reqwest",
    "rustix",
    "rustls",
    "rustls-native-certs",
    "rustls-platform-verifier",
    "rustls-webpki",
    "same-file",
    "serde",
    "serde_json",
    "sha2",
    "shlex",
    "signal-hook",
    "tempfile",
    "thiserror",
    "tokio",
    "tokio-util",
    "toml_edit",
    "tower-service",
    "tracing",
    "tracing-subscriber",
    "url",
    "windows-native-keyring-store",
    "windows-sys",
    "zbus",
    "zbus-secret-service-keyring-store",
    "zeroize",
];
/// Functions of the operating system that start a process.
const PROCESS_FUNCTIONS: [&str; 9] = [
    "CreateProcessW",
    "ShellExecuteW",
    "execv",
    "execve",
    "execvp",
    "fork",
    "popen",
    "posix_spawn",
    "posix_spawnp",
];
/// This file starts `kubecred desktop`, which shows the daemon's questions and notifications.
const FILE_THAT_MAY_START_A_PROCESS: &str = "crates/daemon/src/desktop.rs";

#[derive(Default)]
pub struct TrustedCore {
    /// Each crate's folder name, and its lines outside tests.
    pub crates: Vec<(String, usize)>,
    pub problems: Vec<String>,
}

impl TrustedCore {
    pub fn examine(root: &Path) -> Result<Self> {
        let mut core = Self::default();
        for (package, reached) in dependencies::reached_by(DAEMON, root)? {
            if let Some(folder) = package.strip_prefix(PACKAGE_PREFIX) {
                core.add_crate(root, folder, &reached)?;
            }
        }
        let lines = core.lines();
        if lines > MAX_LINES {
            core.problems.push(format!("it has {lines} lines, and the limit is {MAX_LINES}"));
        }
        Ok(core)
    }

    pub fn lines(&self) -> usize {
        self.crates.iter().map(|(_, lines)| lines).sum()
    }

    fn add_crate(&mut self, root: &Path, folder: &str, reached: &Crate) -> Result<()> {
        if !CORE_CRATES.contains(&folder) {
            self.problems.push(format!("the daemon depends on the crate {folder}"));
        }
        for name in &reached.dependencies {
            if !name.starts_with(PACKAGE_PREFIX) && !LIBRARIES.contains(&name.as_str()) {
                self.problems.push(format!("{folder} uses {name}, which is not a listed library"));
            }
        }
        let library = root.join("crates").join(folder).join("src/lib.rs");
        let tree = ModuleTree::load_with_features(&library, &reached.features)?;
        for (file, path) in tree.mentioned_paths() {
            let file = file.path.strip_prefix(root).unwrap_or(&file.path);
            if starts_process(path) && file != Path::new(FILE_THAT_MAY_START_A_PROCESS) {
                let (file, path) = (file.display(), path.join("::"));
                self.problems.push(format!("{file} can start a process, with {path}"));
            }
        }
        let lines_outside_tests = |file: &SourceFile| file.lines - file.test_lines;
        self.crates.push((folder.to_owned(), tree.files.iter().map(lines_outside_tests).sum()));
        Ok(())
    }
}

fn starts_process(path: &[String]) -> bool {
    let names_command = path.windows(2).any(|pair| pair[0] == "process" && pair[1] == "Command");
    // After an import of the whole module, `Command` can be used under any name.
    let names_module = path == ["std", "process"] || path == ["tokio", "process"];
    let names_function = path.last().is_some_and(|name| PROCESS_FUNCTIONS.contains(&name.as_str()));
    names_command || names_module || names_function
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Examines a workspace whose daemon has this code and these lines under `[dependencies]`.
    fn examine(dependencies: &str, code: &str) -> TrustedCore {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let add_package = |folder: &str, name: &str, manifest_end: &str, code: &str| {
            let package = format!("[package]\nname = '{name}'\nedition = '2024'\n{manifest_end}");
            write(&format!("{folder}/Cargo.toml"), &package);
            write(&format!("{folder}/src/lib.rs"), code);
        };
        write("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['crates/*']");
        add_package("crates/daemon", DAEMON, &format!("[dependencies]\n{dependencies}"), code);
        let spawn_module = "#[cfg(feature = \"spawn\")]\nmod spawn;\n";
        add_package("crates/os", "kubecred-os", "[features]\nspawn = []", spawn_module);
        write("crates/os/src/spawn.rs", "use std::process::Command;\n");
        let os_with_spawn =
            "[dependencies]\nkubecred-os = { path = '../os', features = ['spawn'] }";
        add_package("crates/login", "kubecred-login", os_with_spawn, "");
        add_package("webbrowser", "webbrowser", "", "");
        TrustedCore::examine(root.path()).unwrap()
    }

    #[test]
    fn a_feature_that_only_other_crates_turn_on_is_outside_the_core() {
        let core = examine("kubecred-os.path = '../os'", "fn f() { std::process::exit(0) }");
        assert_eq!(core.problems, [""; 0]);
        assert_eq!(core.crates, [("daemon".into(), 1), ("os".into(), 2)]);
    }

    #[test]
    fn a_crate_outside_the_core_is_refused_with_what_it_turns_on() {
        let expected = [
            "the daemon depends on the crate login",
            "crates/os/src/spawn.rs can start a process, with std::process::Command",
        ];
        assert_eq!(examine("kubecred-login.path = '../login'", "").problems, expected);
    }

    #[test]
    fn an_unlisted_library_is_refused_on_any_platform_but_not_in_tests() {
        let problems = |section: &str| {
            examine(&format!("[{section}]\nwebbrowser.path = '../../webbrowser'"), "").problems
        };
        let expected = ["daemon uses webbrowser, which is not a listed library"];
        assert_eq!(problems("target.'cfg(windows)'.dependencies"), expected);
        assert_eq!(problems("dev-dependencies"), [""; 0]);
    }

    #[test]
    fn every_way_to_start_a_process_is_refused() {
        for code in [
            "use std::process::{Command as Run, Stdio};",
            "pub use tokio::process::Command;",
            "use std::process::*;",
            "use std::process as p;",
            "fn f() { vec![std::process::Command::new(\"sh\")]; }",
            "fn f() { unsafe { libc::fork() }; }",
        ] {
            let problems = examine("", code).problems;
            assert!(problems.iter().any(|it| it.contains("can start a process")), "{code}");
        }
    }

    #[test]
    fn one_line_too_many_is_refused() {
        assert_eq!(examine("", &"\n".repeat(MAX_LINES)).problems, [""; 0]);
        let problems = examine("", &"\n".repeat(MAX_LINES + 1)).problems;
        let expected = format!("it has {} lines, and the limit is {MAX_LINES}", MAX_LINES + 1);
        assert_eq!(problems, [expected]);
    }
}
