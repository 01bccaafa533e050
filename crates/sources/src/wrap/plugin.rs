//! Running a wrapped plugin, and reading what it prints.

use std::io::{self, IsTerminal};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use kubecred_protocol::{Details, ExecCredential, Lease, Moment, Problem, sys, variables};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use zeroize::Zeroizing;

use super::Wrapped;
use crate::input::FILE_LIMIT;
use crate::{Person, token_id};

const UNATTENDED_TIMEOUT: Duration = Duration::from_mins(1);
/// A credential that states no expiry could end at any time.
const UNSTATED_LIFE: Duration = Duration::from_mins(5);
/// A child of the plugin may keep its output open, so the plugin's exit ends the reading.
const LAST_OUTPUT: Duration = Duration::from_millis(100);
/// A plugin may call kubecred in turn, but this many of them make a cycle.
const DEEPEST: u32 = 4;

pub async fn run(wrapped: &Wrapped, person: &dyn Person) -> Result<Lease, Problem> {
    let (name, issued_at) = (wrapped.name(), Moment::now());
    let depth: u32 =
        std::env::var(variables::WRAP_DEPTH).ok().and_then(|it| it.parse().ok()).unwrap_or(0);
    if depth >= DEEPEST {
        return Err(Problem::lasting(format!("`{name}` leads back to itself through kubecred"))
            .hint("make the contexts that it uses authenticate some other way"));
    }
    let mut command = command(wrapped, person);
    let mut child =
        command.env(variables::WRAP_DEPTH, (depth + 1).to_string()).spawn().map_err(|error| {
            Problem::lasting(format!("cannot run `{name}`: {error}"))
                .hint("install it, or correct the command after `--`")
        })?;
    let usual = if person.is_present() { person.patience() } else { UNATTENDED_TIMEOUT };
    let limit = wrapped.arguments.timeout.unwrap_or(usual);
    let mut output = Zeroizing::new(Vec::new());
    let finished = tokio::select! {
        finished = timeout(limit, collect(&mut child, &mut output)) => finished,
        // In a group of its own, the plugin would not hear of it.
        Ok(()) = cancelled(), if !person.is_present() => Ok(Err(io::Error::other("the call was cancelled"))),
    };
    let problem = match finished {
        Ok(Ok(status)) if status.success() => return read(wrapped, &output, issued_at),
        Ok(Ok(status)) => {
            let problem = Problem::passing(format!("`{name}` failed ({status})"));
            return Err(problem.hint("run the wrapped command by itself to see why"));
        }
        Ok(Err(error)) => Problem::lasting(format!("`{name}` was stopped: {error}")),
        Err(_) => Problem::lasting(format!(
            "`{name}` timed out after {}s and was stopped",
            limit.as_secs()
        ))
        .hint("run it by itself to see what it waits for, or raise --timeout"),
    };
    if let Some(process) = child.id() {
        sys::end_group(process);
    }
    let _ = child.kill().await;
    Err(problem)
}

fn command(wrapped: &Wrapped, person: &dyn Person) -> Command {
    let (program, arguments) = wrapped.arguments.command.split_first().expect("clap requires one");
    let mut command = std::process::Command::new(crate::program(program.as_ref()));
    command
        .args(arguments)
        .envs(wrapped.call.additions.iter().map(|(name, value)| (name, value.expose())));
    let mut request = wrapped
        .call
        .variable(variables::EXEC_INFO)
        .and_then(|it| serde_json::from_str::<Value>(it).ok());
    let allows_input = request.as_ref().is_none_or(|it| it["spec"]["interactive"] != false);
    let takes_input = allows_input && person.is_present() && io::stdin().is_terminal();
    if let Some(request) = &mut request {
        if let Some(interactive) = request.pointer_mut("/spec/interactive") {
            *interactive = takes_input.into();
        }
        command.env(variables::EXEC_INFO, request.to_string());
    }
    if person.is_background() {
        command.env("BROWSER", "false").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    }
    // Only the terminal's own process group may read from it.
    if !person.is_present() {
        sys::lead_group(&mut command);
    }
    command
        .stdin(if takes_input { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped());
    command.into()
}

#[cfg(unix)]
async fn cancelled() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminated = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = terminated.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => interrupted,
    }
}

#[cfg(windows)]
use tokio::signal::ctrl_c as cancelled;

async fn collect(child: &mut Child, output: &mut Vec<u8>) -> io::Result<ExitStatus> {
    let mut stdout = child.stdout.take().expect("it is piped").take(FILE_LIMIT + 1);
    let mut reading = std::pin::pin!(async {
        while stdout.read_buf(output).await? > 0 {}
        if stdout.limit() == 0 {
            Err(io::Error::other("it printed more than the limit of 1 MiB"))
        } else {
            Ok(())
        }
    });
    tokio::select! {
        read = &mut reading => read?,
        _ = child.wait() => timeout(LAST_OUTPUT, reading).await.unwrap_or(Ok(()))?,
    }
    child.wait().await
}

/// Errors never quote the output, which may hold a token.
fn read(wrapped: &Wrapped, output: &[u8], issued_at: Moment) -> Result<Lease, Problem> {
    let wrong = |what: &str| {
        Problem::lasting(format!("`{}` printed {what}", wrapped.name()))
            .hint("wrap only a command that works as a kubeconfig's exec plugin")
    };
    let printed: ExecCredential =
        serde_json::from_slice(output).map_err(|_| wrong("no v1 or v1beta1 ExecCredential"))?;
    let mut credential = printed.credential().clone();
    credential.token = credential.token.map(|it| it.expose().trim().into());
    credential.token.take_if(|token| token.expose().is_empty());
    credential.client_certificate_data.take_if(|pem| pem.is_empty());
    credential.client_key_data.take_if(|pem| pem.expose().is_empty());
    let id =
        match (&credential.token, &credential.client_certificate_data, &credential.client_key_data)
        {
            (_, Some(_), None) | (_, None, Some(_)) => {
                return Err(wrong("a certificate without its key, or a key alone"));
            }
            (Some(token), ..) => token_id(token.expose()),
            (None, Some(certificate), _) => token_id(certificate),
            (None, None, _) => return Err(wrong("neither a token nor a certificate")),
        };
    let stated = printed.expiration().map(str::parse::<Timestamp>).transpose();
    let expires_at =
        match stated.map_err(|_| wrong("an expirationTimestamp that is not RFC 3339"))? {
            Some(time) => Moment(time.as_millisecond()),
            None => issued_at + wrapped.ttl.unwrap_or(UNSTATED_LIFE),
        };
    Ok(Lease { credential, id, issued_at, expires_at, details: Details::new(), note: None })
}
