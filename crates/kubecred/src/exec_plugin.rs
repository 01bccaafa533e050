//! Running a kubeconfig exec entry's command as kubectl does, for `whoami` and `doctor`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use kubecred_kubeconfig::{Exec, decode_plugin_output};
use kubecred_protocol::{
    Credential, Error, ExecCredential, Invocation, Result, printable, sys, variables,
};
use kubecred_sources::kube_context::PluginKind;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::installation::{is_kubecred, plugin_path};
use crate::runtime::block_on;

const RANCHER_CLI_HINT: &str = "run `kubecred kubeconfig convert`, or `kubecred shim install`";
/// Longer than the timeout of `wrap`, so that its more exact error comes first.
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(90);
/// How long to read stderr after the plugin exits. A child of the plugin may keep it open.
const STDERR_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_OUTPUT_SIZE: u64 = 1 << 20;
const MAX_QUOTE_LENGTH: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    /// The plugin may prompt, and writes its errors to this process's stderr.
    Interactive,
    /// The plugin may not prompt and has a time limit. Its stderr becomes the returned error.
    Unattended,
}

pub struct ExecPlugin<'a> {
    exec: &'a Exec,
    pub path: PathBuf,
}

/// Whether the entry's command is kubecred, under its usual name or as the `rancher` shim.
pub fn runs_kubecred(exec: &Exec) -> bool {
    match PluginKind::of(exec) {
        PluginKind::Kubecred => true,
        PluginKind::Rancher => which::which(&exec.command).is_ok_and(|path| is_kubecred(&path)),
        PluginKind::Other => false,
    }
}

impl<'a> ExecPlugin<'a> {
    /// Searches this process's `PATH`. Like kubectl, it ignores a `PATH` in the entry's `env`.
    pub fn find(exec: &'a Exec) -> Result<Self> {
        if let Ok(path) = which::which(&exec.command) {
            return Ok(Self { exec, path });
        }
        let is_bare_name = exec.command.components().count() <= 1;
        let cause =
            if is_bare_name { "is not on PATH" } else { "is not a program that can be run" };
        let hint = match (PluginKind::of(exec), plugin_path()) {
            (PluginKind::Rancher, _) => RANCHER_CLI_HINT.to_owned(),
            (PluginKind::Kubecred, Ok(path)) => {
                format!("set `command: {}`, or put its folder on PATH", path.display())
            }
            _ => "install it, or give its full path in `command`".to_owned(),
        };
        Err(Error::permanent(format!("`{}` {cause}", exec.command.display())).hint(hint))
    }

    /// Checks that an entry for kubecred or for `rancher token` reaches a complete installation.
    pub fn check_installation(&self) -> Result<()> {
        match PluginKind::of(self.exec) {
            PluginKind::Other => Ok(()),
            PluginKind::Rancher if !is_kubecred(&self.path) => {
                let cause = "is not kubecred's shim, so kubecred's login is not used";
                Err(Error::permanent(format!("{} {cause}", self.path.display()))
                    .hint(RANCHER_CLI_HINT))
            }
            // `kubecred-exec` needs `kubecred` to print help, even while a daemon is running.
            PluginKind::Kubecred | PluginKind::Rancher => {
                let command = self.command(&["token".into(), "--help".into()]);
                self.run(command, RunMode::Unattended).map(drop)
            }
        }
    }

    /// Runs the plugin with the `KUBERNETES_EXEC_INFO` of `invocation`, and reads its credential.
    pub fn credential(&self, invocation: &Invocation, mode: RunMode) -> Result<Credential> {
        let uses_stdin = mode == RunMode::Interactive
            && self.exec.interactive_mode.as_deref() != Some("Never")
            && io::stdin().is_terminal();
        let exec_info = invocation.variable(variables::EXEC_INFO).unwrap_or_default();
        let mut exec_info: Value = serde_json::from_str(exec_info).unwrap_or_default();
        exec_info["spec"]["interactive"] = uses_stdin.into();
        let mut command = self.command(&self.exec.args);
        command.env(variables::EXEC_INFO, exec_info.to_string());
        if uses_stdin {
            command.stdin(Stdio::inherit());
        }
        self.parse_stdout(&self.run(command, mode)?, &exec_info["apiVersion"])
    }

    /// Errors never quote `stdout`, which may hold a token.
    fn parse_stdout(&self, stdout: &[u8], expected_version: &Value) -> Result<Credential> {
        let name = self.exec.command.display();
        let prints = |what: &str| Error::permanent(format!("`{name}` prints {what}"));
        let hint = match PluginKind::of(self.exec) {
            PluginKind::Kubecred => "remove `-o token` from the exec entry",
            _ => "check the exec entry's `args`",
        };
        let output = decode_plugin_output(stdout).as_ref().and_then(ExecCredential::from_output);
        let output = output.ok_or_else(|| prints("no ExecCredential").hint(hint))?;
        if output.expiration().is_some_and(|time| time.parse::<jiff::Timestamp>().is_err()) {
            return Err(prints("an expirationTimestamp that is not RFC 3339").hint(hint));
        }
        let version = json!(output.api_version());
        if version != *expected_version {
            return Err(prints("another `apiVersion` than the entry's, which kubectl refuses")
                .hint(format!("set `apiVersion: {version}` under `exec`")));
        }
        let credential = output.credential().clone();
        if credential.token.is_none() && credential.client_certificate_data.is_none() {
            return Err(prints("neither a token nor a certificate").hint(hint));
        }
        Ok(credential)
    }

    fn command(&self, arguments: &[String]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
        command.envs(self.exec.env.iter().map(|(name, value)| (name, value.expose())));
        command
    }

    /// Returns the stdout of a successful run.
    fn run(&self, mut command: Command, mode: RunMode) -> Result<Zeroizing<Vec<u8>>> {
        let (name, mut limit) = (self.exec.command.display(), Duration::MAX);
        if mode == RunMode::Unattended {
            command.env(variables::PROMPT, "off").stderr(Stdio::piped());
            command.envs(runs_kubecred(self.exec).then_some((variables::JSON_ERRORS, "1")));
            sys::start_process_group(&mut command);
            limit = UNATTENDED_TIMEOUT;
        }
        let cannot_run = |error: io::Error| {
            Error::permanent(format!("cannot run `{name}`: {error}")).hint("install it again")
        };
        let mut command = tokio::process::Command::from(command);
        block_on(async {
            let mut child = command.kill_on_drop(true).spawn().map_err(cannot_run)?;
            let (mut stdout, mut stderr) = (Zeroizing::new(Vec::new()), Vec::new());
            let Ok(status) = timeout(limit, wait(&mut child, &mut stdout, &mut stderr)).await
            else {
                child.id().into_iter().for_each(sys::kill_process_group);
                let error =
                    Error::permanent(format!("`{name}` was stopped after {}s", limit.as_secs()));
                return Err(error.hint("run it by itself to see what it waits for"));
            };
            match status.map_err(cannot_run)? {
                status if status.success() => Ok(stdout),
                status => Err(self.failure(status, &String::from_utf8_lossy(&stderr), mode)),
            }
        })
    }

    /// Decodes the error that kubecred printed as JSON, or else quotes the last line of stderr.
    fn failure(&self, status: ExitStatus, stderr: &str, mode: RunMode) -> Error {
        let last_line = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
        let json = last_line.filter(|_| runs_kubecred(self.exec));
        if let Some(error) = json.and_then(|line| serde_json::from_str(line).ok()) {
            return error;
        }
        let quote =
            last_line.map(|line| format!(": {line:.MAX_QUOTE_LENGTH$}")).unwrap_or_default();
        let name = self.exec.command.display();
        let error = Error::permanent(format!("`{name}` failed ({status}){}", printable(&quote)));
        match mode {
            RunMode::Interactive => error,
            RunMode::Unattended => error.hint("run the entry's command by itself to see more"),
        }
    }
}

/// Waits for the child to exit, and meanwhile reads its stdout and, if that is piped, its stderr.
async fn wait(
    child: &mut tokio::process::Child,
    stdout: &mut Vec<u8>,
    stderr: &mut Vec<u8>,
) -> io::Result<ExitStatus> {
    let (stdout_pipe, stderr_pipe) = (child.stdout.take().expect("piped"), child.stderr.take());
    let mut read_stderr = std::pin::pin!(async {
        let Some(mut pipe) = stderr_pipe.map(|pipe| pipe.take(MAX_OUTPUT_SIZE)) else { return };
        while pipe.read_buf(stderr).await.is_ok_and(|count| count > 0) {}
    });
    let mut exit = std::pin::pin!(async {
        stdout_pipe.take(MAX_OUTPUT_SIZE).read_to_end(stdout).await?;
        child.wait().await
    });
    tokio::select! {
        () = &mut read_stderr => exit.await,
        status = &mut exit => {
            let _ = timeout(STDERR_TIMEOUT, read_stderr).await;
            status
        }
    }
}
