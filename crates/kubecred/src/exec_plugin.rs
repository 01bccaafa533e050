//! Running a kubeconfig exec entry's command as kubectl does, for `whoami` and `doctor`.

use std::path::PathBuf;
use std::time::Duration;

use kubecred_kubeconfig::Exec;
use kubecred_protocol::{Credential, Error, ErrorKind, Invocation, Result, variables};
use kubecred_runner::{Mode, Plugin, PluginOutput, RunError};
use kubecred_sources::kube_context::PluginKind;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::installation::{is_kubecred, plugin_path};
use crate::runtime::block_on;

const RANCHER_CLI_HINT: &str = "run `kubecred kubeconfig convert`, or `kubecred shim install`";
/// Longer than the timeout of `wrap`, so that its more exact error comes first.
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(90);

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
                self.run(&["token".into(), "--help".into()], None, RunMode::Unattended).map(drop)
            }
        }
    }

    /// Runs the plugin with the `KUBERNETES_EXEC_INFO` of `invocation`, and reads its credential.
    pub fn credential(&self, invocation: &Invocation, mode: RunMode) -> Result<Credential> {
        let exec_info = invocation.variable(variables::EXEC_INFO).unwrap_or_default();
        let mut exec_info: Value = serde_json::from_str(exec_info).unwrap_or_default();
        let allows_stdin = self.exec.interactive_mode.as_deref() != Some("Never");
        exec_info["spec"]["interactive"] = allows_stdin.into();
        let stdout = self.run(&self.exec.args, Some(&exec_info.to_string()), mode)?;
        let output = PluginOutput::parse(&stdout).map_err(|error| self.explain(&error))?;
        let version = json!(output.api_version);
        if version != exec_info["apiVersion"] {
            let what = "another `apiVersion` than the entry's, which kubectl refuses";
            let error = self.explain(&RunError::InvalidOutput(what));
            return Err(error.hint(format!("set `apiVersion: {version}` under `exec`")));
        }
        Ok(output.credential)
    }

    /// Returns the stdout of a successful run.
    fn run(
        &self,
        arguments: &[String],
        exec_info: Option<&str>,
        mode: RunMode,
    ) -> Result<Zeroizing<Vec<u8>>> {
        let env = self.exec.env.iter().map(|(name, value)| (name.clone(), value.expose().into()));
        let mut env: Vec<_> = env.collect();
        if mode == RunMode::Unattended && runs_kubecred(self.exec) {
            env.push((variables::JSON_ERRORS.to_owned(), "1".into()));
        }
        let (mode, time_limit) = match mode {
            RunMode::Interactive => (Mode::Terminal, Duration::MAX),
            RunMode::Unattended => (Mode::CaptureErrors, UNATTENDED_TIMEOUT),
        };
        let program = self.path.clone();
        let plugin = Plugin { program, arguments, env, exec_info, mode, time_limit };
        block_on(async { plugin.run().await.map_err(|error| self.explain(&error)) })
    }

    fn explain(&self, cause: &RunError) -> Error {
        let error = cause.to_error(&self.exec.command.display().to_string());
        // Nothing retries the run, so every failure is final.
        let error = Error { kind: ErrorKind::Permanent, ..error };
        match cause {
            // kubecred printed its own error as JSON.
            RunError::Failed { last_line: Some(line), .. } if runs_kubecred(self.exec) => {
                serde_json::from_str(line).unwrap_or(error)
            }
            // The plugin has already said why on stderr, or has nothing to say.
            RunError::Failed { last_line: None, .. } => Error { hint: None, ..error },
            RunError::InvalidOutput(_) if PluginKind::of(self.exec) == PluginKind::Kubecred => {
                error.hint("remove `-o token` from the exec entry")
            }
            _ => error,
        }
    }
}
