//! Running an exec entry's command, as kubectl does.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use kubecred_kubeconfig::Exec;
use kubecred_protocol::{Call, Credential, ExecCredential, Problem, printable, sys, variables};
use kubecred_sources::Plugin;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::block_on;
use crate::commands::shim::{is_ours, plugin_path};

const MOVE_OVER: &str = "run `kubecred kubeconfig convert`, or `kubecred shim install`";
/// Longer than `wrap` waits, so that its more exact message comes first.
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(90);
/// A child of the plugin may keep stderr open.
const LAST_WORDS: Duration = Duration::from_millis(200);
const OUTPUT_LIMIT: u64 = 1 << 20;
const QUOTE_LIMIT: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompts {
    /// The program has the terminal, and shows its own messages.
    Allowed,
    /// What the program says goes into the problem.
    Forbidden,
}

pub struct Program<'a> {
    exec: &'a Exec,
    pub path: PathBuf,
}

impl<'a> Program<'a> {
    /// Searches this process's `PATH`: kubectl does not search the entry's.
    pub fn find(exec: &'a Exec) -> Result<Self, Problem> {
        if let Ok(path) = which::which(&exec.command) {
            return Ok(Self { exec, path });
        }
        let is_bare = exec.command.components().count() <= 1;
        let cause = if is_bare { "is not on PATH" } else { "is not a program that can be run" };
        let fix = match (Plugin::of(exec), plugin_path()) {
            (Plugin::Rancher, _) => MOVE_OVER.to_owned(),
            (Plugin::Kubecred, Ok(path)) => {
                format!("set `command: {}`, or put its folder on PATH", path.display())
            }
            _ => "install it, or give its full path in `command`".to_owned(),
        };
        Err(Problem::lasting(format!("`{}` {cause}", name(exec))).hint(fix))
    }

    /// Whether kubecred can do all that the entry expects of it.
    pub fn check_installation(&self) -> Result<(), Problem> {
        match Plugin::of(self.exec) {
            Plugin::Other => Ok(()),
            Plugin::Rancher if !is_ours(&self.path) => Err(Problem::lasting(format!(
                "{} is not kubecred's shim, so kubecred's login is not used",
                self.path.display()
            ))
            .hint(MOVE_OVER)),
            // A running daemon hides a missing `kubecred`, but only `kubecred` can print help.
            Plugin::Kubecred | Plugin::Rancher => {
                let command = self.command(&["token".into(), "--help".into()]);
                self.run(command, Prompts::Forbidden).map(drop)
            }
        }
    }

    /// `call` is the entry as a call to kubecred, which has the request that kubectl would pass.
    pub fn credential(&self, call: &Call, prompts: Prompts) -> Result<Credential, Problem> {
        let takes_input = prompts == Prompts::Allowed
            && self.exec.interactive_mode.as_deref() != Some("Never")
            && io::stdin().is_terminal();
        let request = call.variable(variables::EXEC_INFO).unwrap_or_default();
        let mut request: Value = serde_json::from_str(request).unwrap_or_default();
        request["spec"]["interactive"] = takes_input.into();
        let mut command = self.command(&self.exec.args);
        command.env(variables::EXEC_INFO, request.to_string());
        if takes_input {
            command.stdin(Stdio::inherit());
        }
        let printed = self.run(command, prompts)?;
        // Errors never quote the output, which may hold a token.
        let wrong = |what: &str, fix: &str| {
            Problem::lasting(format!("`{}` prints {what}", name(self.exec))).hint(fix)
        };
        let fix = match Plugin::of(self.exec) {
            Plugin::Kubecred => "remove `-o token` from the exec entry",
            _ => "check the exec entry's `args`",
        };
        let printed: ExecCredential =
            serde_json::from_slice(&printed).map_err(|_| wrong("no ExecCredential", fix))?;
        let version = serde_json::to_value(&printed).unwrap_or_default()["apiVersion"].take();
        if version != request["apiVersion"] {
            let fix = format!("set `apiVersion: {version}` under `exec`");
            return Err(wrong(
                "another `apiVersion` than the entry's, which kubectl refuses",
                &fix,
            ));
        }
        let mut credential = printed.credential().clone();
        credential.token.take_if(|token| token.expose().is_empty());
        credential.client_certificate_data.take_if(|pem| pem.is_empty());
        if credential.token.is_none() && credential.client_certificate_data.is_none() {
            return Err(wrong("neither a token nor a certificate", fix));
        }
        Ok(credential)
    }

    fn command(&self, arguments: &[String]) -> std::process::Command {
        let mut command = std::process::Command::new(&self.path);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
        command.envs(self.exec.env.iter().map(|(name, value)| (name, value.expose())));
        command
    }

    fn run(
        &self,
        mut command: std::process::Command,
        prompts: Prompts,
    ) -> Result<Zeroizing<Vec<u8>>, Problem> {
        let (name, mut limit) = (name(self.exec), Duration::MAX);
        if prompts == Prompts::Forbidden {
            command.env(variables::PROMPT, "off").stderr(Stdio::piped());
            sys::lead_group(&mut command);
            limit = UNATTENDED_TIMEOUT;
        }
        let failed = |error: io::Error| {
            Problem::lasting(format!("cannot run `{name}`: {error}")).hint("install it again")
        };
        block_on(async {
            let mut child = Command::from(command).kill_on_drop(true).spawn().map_err(failed)?;
            let (mut printed, mut said) = (Zeroizing::new(Vec::new()), Vec::new());
            let Ok(status) = timeout(limit, collect(&mut child, &mut printed, &mut said)).await
            else {
                if let Some(process) = child.id() {
                    sys::end_group(process);
                }
                let cause = format!("`{name}` was stopped after {}s", limit.as_secs());
                return Err(
                    Problem::lasting(cause).hint("run it by itself to see what it waits for")
                );
            };
            match status.map_err(failed)? {
                status if status.success() => Ok(printed),
                status => Err(self.failure(status, &String::from_utf8_lossy(&said), prompts)),
            }
        })
    }

    /// kubecred's own report is read back; of another program, the last line is quoted.
    fn failure(&self, status: ExitStatus, said: &str, prompts: Prompts) -> Problem {
        let lines = || said.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let after = |label| lines().find_map(|line| line.strip_prefix(label));
        if let Some(cause) = after("kubecred: ") {
            return Problem { hint: after("hint: ").map(Into::into), ..Problem::lasting(cause) };
        }
        let quote = lines().next().map(|line| line.chars().take(QUOTE_LIMIT).collect::<String>());
        let quote = quote.map(|line| format!(": {}", printable(&line))).unwrap_or_default();
        let problem = Problem::lasting(format!("`{}` failed ({status}){quote}", name(self.exec)));
        match prompts {
            Prompts::Allowed => problem,
            Prompts::Forbidden => problem.hint("run the entry's command by itself to see more"),
        }
    }
}

fn name(exec: &Exec) -> String {
    exec.command.display().to_string()
}

async fn collect(
    child: &mut Child,
    printed: &mut Vec<u8>,
    said: &mut Vec<u8>,
) -> io::Result<ExitStatus> {
    let (stdout, stderr) = (child.stdout.take().expect("it is piped"), child.stderr.take());
    let mut listening = std::pin::pin!(async {
        let Some(mut stderr) = stderr.map(|it| it.take(OUTPUT_LIMIT)) else { return };
        while stderr.read_buf(said).await.is_ok_and(|count| count > 0) {}
    });
    let mut running = std::pin::pin!(async {
        stdout.take(OUTPUT_LIMIT).read_to_end(printed).await?;
        child.wait().await
    });
    tokio::select! {
        () = &mut listening => running.await,
        status = &mut running => {
            let _ = timeout(LAST_WORDS, listening).await;
            status
        }
    }
}
