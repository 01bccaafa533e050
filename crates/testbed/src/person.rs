//! A user of kubecred, with a home and an environment of their own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::rancher::User;
use crate::terminal::in_new_session;
use crate::{Outcome, PATIENCE, Rancher, Running, Tool, tools};

const BROWSER: &str = "printf '%s\\n' \"$1\" >> \"${0%/*}/opened-urls\"";

/// Commands see only `HOME`, `PATH`, `KUBECRED_HOME`, `KUBECRED_STORE=file`, `KUBECONFIG`,
/// `BROWSER`, a `KUBECRED_BROWSER` that does not exist and a session bus where nothing listens, and
/// start in the home folder. The daemon is stopped on drop.
pub struct Person {
    binaries: PathBuf,
    environment: BTreeMap<String, OsString>,
    sandbox: TempDir,
}

impl Person {
    /// `binaries` is the folder that holds `kubecred` and `kubecred-exec`.
    pub fn new(binaries: impl Into<PathBuf>) -> Self {
        let sandbox = TempDir::new().expect("create a sandbox");
        let mut person = Self { binaries: binaries.into(), environment: BTreeMap::new(), sandbox };

        // Links, so that nothing else in a tool's folder reaches PATH.
        let tool_links = person.sandbox.path().join("tools");
        for folder in [&tool_links, &person.bin(), &person.home().join(".kube")] {
            fs::create_dir_all(folder).expect("create a sandbox folder");
        }
        for tool in Tool::ALL {
            if let Some(path) = tools::find(tool).filter(|path| path.is_file()) {
                symlink(path, tool_links.join(tool.name())).expect("link a tool");
            }
        }
        let browser = person.sandbox.path().join("browser");
        write_script(&browser, BROWSER);

        let path =
            [person.bin(), person.binaries.clone(), tool_links, "/usr/bin".into(), "/bin".into()];
        person.set_env("PATH", std::env::join_paths(path).expect("folders without a colon"));
        person.set_env("HOME", person.home());
        person.set_env("KUBECRED_HOME", person.kubecred_home());
        person.set_env("KUBECRED_STORE", "file");
        person.set_env("KUBECONFIG", person.kubeconfig());
        person.set_env("BROWSER", browser);
        // Without it, a login could find the machine's own Chrome.
        person.set_env("KUBECRED_BROWSER", "no-test-browser");
        // Without one, the real desktop's keyring and notifications would be found.
        let bus = format!("unix:path={}", person.sandbox.path().join("no-bus").display());
        person.set_env("DBUS_SESSION_BUS_ADDRESS", bus);
        person
    }

    pub fn environment(&self) -> &BTreeMap<String, OsString> {
        &self.environment
    }

    pub fn home(&self) -> PathBuf {
        self.sandbox.path().join("home")
    }

    /// `~/bin`, the first folder on `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.home().join("bin")
    }

    /// `~/.kubecred`, which does not exist at first.
    pub fn kubecred_home(&self) -> PathBuf {
        self.home().join(".kubecred")
    }

    /// `~/.kube/config`, which does not exist at first.
    pub fn kubeconfig(&self) -> PathBuf {
        self.home().join(".kube/config")
    }

    pub fn write_kubeconfig(&self, text: &str) {
        fs::write(self.kubeconfig(), text).expect("write the kubeconfig");
    }

    /// Writes a file, and its folders, under the home folder.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(relative);
        fs::create_dir_all(path.parent().expect("a file name")).expect("create a folder");
        fs::write(&path, contents).expect("write a file");
        path
    }

    /// Puts a `sh` script on `PATH`.
    pub fn add_script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.bin().join(name);
        write_script(&path, body);
        path
    }

    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.environment.insert(name.to_owned(), value.as_ref().to_owned());
    }

    pub fn unset_env(&mut self, name: &str) {
        self.environment.remove(name);
    }

    /// A command with empty standard input and no controlling terminal. Run it with [`Running`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(self.home()).stdin(Stdio::null());
        in_new_session(&mut command, None);
        command
    }

    /// A command to give to [`Terminal::start`](crate::Terminal::start).
    pub fn on_terminal(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = self.command(program);
        command.args(args).env("TERM", "xterm");
        command
    }

    /// Starts a program in the background.
    pub fn spawn(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Running {
        Running::start(self.command(program).args(args))
    }

    #[track_caller]
    pub fn run(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Outcome {
        self.spawn(program, args).wait()
    }

    #[track_caller]
    pub fn run_with_stdin(
        &self,
        program: impl AsRef<OsStr>,
        args: &[&str],
        input: &str,
    ) -> Outcome {
        Running::start_with_stdin(self.command(program).args(args), input).wait()
    }

    #[track_caller]
    pub fn kubecred(&self, args: &[&str]) -> Outcome {
        self.run(self.binaries.join("kubecred"), args)
    }

    #[track_caller]
    pub fn kubecred_with_stdin(&self, args: &[&str], input: &str) -> Outcome {
        self.run_with_stdin(self.binaries.join("kubecred"), args, input)
    }

    /// Runs `kubecred-exec`.
    #[track_caller]
    pub fn plugin(&self, args: &[&str]) -> Outcome {
        self.run(self.binaries.join("kubecred-exec"), args)
    }

    #[track_caller]
    pub fn plugin_with_stdin(&self, args: &[&str], input: &str) -> Outcome {
        self.run_with_stdin(self.binaries.join("kubecred-exec"), args, input)
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Outcome {
        self.run("kubectl", args)
    }

    /// Logs in with a password, and asserts that it worked.
    #[track_caller]
    pub fn login(&self, rancher: &Rancher, user: &User) -> Outcome {
        self.try_login(rancher, user, &[]).success()
    }

    /// Runs `kubecred login` with a password and `more` arguments, whatever comes of it.
    #[track_caller]
    pub fn try_login(&self, rancher: &Rancher, user: &User, more: &[&str]) -> Outcome {
        let (host, ca) = (rancher.host(), rancher.ca_file());
        let args = ["login", &host, "--username", &user.name, "--password-stdin", "--cacerts", &ca];
        self.kubecred_with_stdin(&[&args, more].concat(), &format!("{}\n", user.password))
    }

    /// `None` when no daemon runs.
    pub fn daemon_pid(&self) -> Option<u32> {
        let status = self.kubecred(&["daemon", "status", "-o", "json"]);
        let status: serde_json::Value = serde_json::from_str(&status.stdout).ok()?;
        status["pid"].as_u64()?.try_into().ok()
    }

    /// Every address given to `BROWSER` so far. Nothing fetches them.
    pub fn opened_urls(&self) -> Vec<String> {
        let opened = fs::read_to_string(self.sandbox.path().join("opened-urls"));
        opened.unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        let kubecred = self.binaries.join("kubecred");
        if kubecred.exists() && self.home().exists() {
            self.unset_env("KUBECRED_DAEMON");
            let _ = self.spawn(kubecred, &["daemon", "stop"]).finish(PATIENCE);
        }
    }
}

fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).expect("write a script");
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).expect("make it executable");
}
