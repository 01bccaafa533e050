//! Running a wrapped plugin, and reading what it prints.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use kubecred_kubeconfig::decode_plugin_output;
use kubecred_protocol::{
    Details, Error, ExecCredential, Invocation, Lease, Result, Secret, Timestamp, sys, variables,
};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use zeroize::Zeroizing;

use super::flags::WrapFlags;
use super::key::KeyInputs;
use super::snapshot::Snapshot;
use crate::input::MAX_FILE_SIZE;
use crate::{IssueMethod, NoPrompter, Prompter, RunPlugin, token_id};

const UNATTENDED_TIMEOUT: Duration = Duration::from_mins(1);
/// A caller who already has a credential waits for the second run, so its limit is short.
const SECOND_RUN_TIMEOUT: Duration = Duration::from_secs(15);
/// How long to cache a credential that states no expiry, unless `--ttl` says otherwise.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);
/// How long to keep reading after the plugin exits, since a child of it may keep stdout open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
/// Set for a wrapped plugin: the number of wrapped plugins that it runs inside, itself included.
const DEPTH_VARIABLE: &str = "KUBECRED_WRAP_DEPTH";
/// A wrapped plugin may call kubecred again. Nesting this deep is taken to be a cycle.
const MAX_DEPTH: u32 = 4;

impl IssueMethod {
    /// A `Details` key, set if the plugin changed its named files. The value is a prefix of the new
    /// lease key, under which the lease may be cached.
    pub const KEY_AFTER_RUN: &str = "key after run";
}

/// The detail of a lease whose plugin stated no expiry, so that `expires_at` only ends its caching.
pub const ASSUMED_EXPIRY_DETAIL: &str = "expiry";

pub struct WrappedPlugin {
    flags: WrapFlags,
    inputs: KeyInputs,
    default_lifetime: Duration,
    exec_env: Vec<(String, Secret)>,
    exec_info: Option<Secret>,
}

#[async_trait]
impl RunPlugin for WrappedPlugin {
    /// If a named file changes during the run, either the plugin wrote its cache or the user
    /// switched identity. A second run tells which: only the plugin repeats the change.
    async fn run(&self, prompter: &dyn Prompter) -> Result<Lease> {
        let default_limit =
            if prompter.can_prompt() { prompter.timeout() } else { UNATTENDED_TIMEOUT };
        let limit = self.flags.timeout.unwrap_or(default_limit);
        let first = self.run_once(prompter, limit).await?;
        let KeyInputs { paths, files: before, .. } = &self.inputs;
        if prompter.is_background() || before.is_incomplete {
            return Ok(first);
        }
        let between = Snapshot::take(paths);
        let changed = before.differences(&between);
        if changed.is_empty() || between.is_incomplete {
            return Ok(first);
        }
        let second = self.run_once(&NoPrompter, limit.min(SECOND_RUN_TIMEOUT)).await;
        let after = Snapshot::take(paths);
        let changed_overall = before.differences(&after);
        // A cache never returns to its old contents. A user who switches away and back does that.
        let is_own_cache = second.is_ok()
            && between.differences(&after).is_subset(&changed)
            && changed.is_subset(&changed_overall);
        let mut lease = second.unwrap_or(first);
        if is_own_cache {
            let key = self.inputs.key_with(&after);
            lease.details.insert(IssueMethod::KEY_AFTER_RUN.into(), key.prefix());
        } else if changed_overall.is_empty() {
            // The key does not show the switch, so the lease is made too short to be cached.
            lease.expires_at = lease.expires_at.min(Timestamp::now() + Duration::from_secs(2));
        }
        Ok(lease)
    }
}

impl WrappedPlugin {
    async fn run_once(&self, prompter: &dyn Prompter, limit: Duration) -> Result<Lease> {
        let (name, issued_at) = (self.name(), Timestamp::now());
        // Without a terminal the plugin is in another process group, which a signal to the caller
        // misses. Listening starts first, so that an early signal does not leave the plugin running.
        let termination = if prompter.can_prompt() { None } else { listen_for_termination().ok() };
        let mut child = self.spawn(prompter)?;
        let mut output = Zeroizing::new(Vec::new());
        let finished = tokio::select! {
            finished = timeout(limit, read_until_exit(&mut child, &mut output)) => finished,
            Some(()) = async { termination?.await } => {
                Ok(Err(io::Error::other("the call was cancelled")))
            }
        };
        let error = match finished {
            Ok(Ok(status)) if status.success() => return self.parse_output(&output, issued_at),
            Ok(Ok(status)) => {
                let error = Error::transient(format!("`{name}` failed ({status})"));
                return Err(error.hint("run the wrapped command by itself to see why"));
            }
            Ok(Err(error)) => Error::permanent(format!("`{name}` was stopped: {error}")),
            Err(_) => {
                let seconds = limit.as_secs();
                Error::permanent(format!("`{name}` timed out after {seconds}s and was stopped"))
                    .hint("run it by itself to see what it waits for, or raise --timeout")
            }
        };
        if let Some(pid) = child.id() {
            sys::kill_process_group(pid);
        }
        let _ = child.kill().await;
        Err(error)
    }

    pub fn new(
        flags: WrapFlags,
        inputs: KeyInputs,
        ttl: Option<Duration>,
        invocation: &Invocation,
    ) -> Self {
        Self {
            flags,
            inputs,
            default_lifetime: ttl.unwrap_or(DEFAULT_LIFETIME),
            exec_env: invocation.exec_env.clone(),
            exec_info: invocation.variable(variables::EXEC_INFO).map(Secret::from),
        }
    }

    /// The program's file name. Its arguments are never shown, because they may hold secrets.
    pub fn name(&self) -> String {
        let program = Path::new(&self.flags.command[0]);
        program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn spawn(&self, prompter: &dyn Prompter) -> Result<Child> {
        let name = self.name();
        let depth: u32 =
            std::env::var(DEPTH_VARIABLE).ok().and_then(|it| it.parse().ok()).unwrap_or(0);
        if depth >= MAX_DEPTH {
            return Err(Error::permanent(format!(
                "`{name}` leads back to itself through kubecred"
            ))
            .hint("make the contexts that it uses authenticate some other way"));
        }
        self.command(prompter).env(DEPTH_VARIABLE, (depth + 1).to_string()).spawn().map_err(
            |error| {
                let is_missing = error.kind() == io::ErrorKind::NotFound;
                let hint = self.flags.install_hint.as_deref().filter(|_| is_missing);
                let hint = hint.unwrap_or("install it, or correct the command after `--`");
                Error::permanent(format!("cannot run `{name}`: {error}"))
                    .hint(hint.split_whitespace().collect::<Vec<_>>().join(" "))
            },
        )
    }

    fn command(&self, prompter: &dyn Prompter) -> Command {
        let (program, arguments) = self.flags.command.split_first().expect("clap requires one");
        let mut command = std::process::Command::new(crate::program(program.as_ref()));
        command
            .args(arguments)
            .envs(self.exec_env.iter().map(|(name, value)| (name, value.expose())));
        // Untyped JSON, so that fields which kubecred does not know still reach the plugin.
        let exec_info =
            self.exec_info.as_ref().and_then(|it| serde_json::from_str::<Value>(it.expose()).ok());
        let client_allows_stdin =
            exec_info.as_ref().is_none_or(|it| it["spec"]["interactive"] != false);
        let is_interactive =
            client_allows_stdin && prompter.can_prompt() && io::stdin().is_terminal();
        if let Some(mut exec_info) = exec_info {
            if let Some(interactive) = exec_info.pointer_mut("/spec/interactive") {
                *interactive = is_interactive.into();
            }
            command.env(variables::EXEC_INFO, exec_info.to_string());
        }
        // A background renewal must not open a browser.
        if prompter.is_background() {
            command.env("BROWSER", "false").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
            // An export retries in the background, and reports a failure only once.
            command.stderr(Stdio::null());
        }
        // A new process group can be killed as a whole, but it cannot read from the terminal.
        if !prompter.can_prompt() {
            sys::start_process_group(&mut command);
        }
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        command.stdout(Stdio::piped());
        command.into()
    }

    /// Errors never quote the output, which may hold a token.
    fn parse_output(&self, output: &[u8], issued_at: Timestamp) -> Result<Lease> {
        let invalid = |what: &str| {
            Error::permanent(format!("`{}` printed {what}", self.name()))
                .hint("wrap only a command that works as a kubeconfig's exec plugin")
        };
        let printed = decode_plugin_output(output).as_ref().and_then(ExecCredential::from_output);
        let printed = printed.ok_or_else(|| invalid("no v1 or v1beta1 ExecCredential"))?;
        let mut credential = printed.credential().clone();
        credential.token = credential.token.map(|it| it.expose().trim().into());
        credential.token.take_if(|token| token.expose().is_empty());
        let certificate = credential.client_certificate_data.as_deref();
        if certificate.is_some() != credential.client_key_data.is_some() {
            return Err(invalid("a certificate without its key, or a key without its certificate"));
        }
        let id = credential.token.as_ref().map(Secret::expose).or(certificate).map(token_id);
        let id = id.ok_or_else(|| invalid("neither a token nor a certificate"))?;
        let mut details = Details::new();
        let expires_at = match printed.expiration().map(str::parse::<jiff::Timestamp>) {
            Some(Ok(time)) => Timestamp(time.as_millisecond()),
            Some(Err(_)) => return Err(invalid("an expirationTimestamp that is not RFC 3339")),
            None => {
                details.insert(ASSUMED_EXPIRY_DETAIL.into(), "assumed".into());
                issued_at + self.default_lifetime
            }
        };
        Ok(Lease { credential, id, issued_at, expires_at, details, note: None })
    }
}

#[cfg(unix)]
fn listen_for_termination() -> io::Result<impl Future<Output = Option<()>>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminated = signal(SignalKind::terminate())?;
    let mut interrupted = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            received = terminated.recv() => received,
            received = interrupted.recv() => received,
        }
    })
}

#[cfg(windows)]
fn listen_for_termination() -> io::Result<impl Future<Output = Option<()>>> {
    let mut interrupted = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupted.recv().await })
}

async fn read_until_exit(child: &mut Child, output: &mut Vec<u8>) -> io::Result<ExitStatus> {
    let mut stdout = child.stdout.take().expect("it is piped").take(MAX_FILE_SIZE + 1);
    let mut reading = std::pin::pin!(async {
        while stdout.read_buf(output).await? > 0 {}
        if stdout.limit() == 0 {
            return Err(io::Error::other("it printed more than the limit of 1 MiB"));
        }
        Ok(())
    });
    tokio::select! {
        read = &mut reading => read?,
        _ = child.wait() => timeout(DRAIN_TIMEOUT, reading).await.unwrap_or(Ok(()))?,
    }
    child.wait().await
}
