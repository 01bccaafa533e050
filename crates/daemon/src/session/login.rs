//! The requests of a person's login, which runs in the caller's process.

use std::time::Duration;

use kubecred_protocol::requests::{BeginLogin, SubmitLogin};
use kubecred_protocol::{Component, Error, Key, LoginDefaults, Result, StoreKind, printable};
use kubecred_sources::CallerSettings;

use super::lock::{HeldLock, Session};
use crate::agent::Agent;
use crate::mode::Mode;
use crate::state::State;
use crate::store::Sealer;

/// How long `login` waits for a required replacement: longer than creating a token may take.
const REQUIRED_REPLACEMENT_TIMEOUT: Duration = Duration::from_mins(2);
/// How long it waits for any other step of a replacement, which then continues in the background.
const REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn begin_login(session: &mut Session, message: BeginLogin) -> Result<LoginDefaults> {
    let BeginLogin { key, label, required_store } = message;
    session.agent.policy().await?;
    // Without a daemon, a login that cannot be saved is refused before it makes a token.
    if session.agent.mode == Mode::InProcess {
        session.agent.saver.check_writable().await?;
    }
    check_store(session, required_store)?;
    let (is_locked, defaults) = session.agent.state.update(|state, _| {
        (state.lifecycle.try_lock_login(key, &label), state.lifecycle.view().login_defaults(&key))
    });
    // An explicit `kubecred login` proceeds without the lock: its holder may be an abandoned
    // prompt.
    session.lock = is_locked.then_some(HeldLock::Login { key, label, parent_pid: None });
    Ok(defaults)
}

/// The login is accepted without the lock too, because the daemon that granted the lock may
/// have been replaced while the person typed.
pub async fn submit_login(session: &mut Session, message: SubmitLogin) -> Result<()> {
    let SubmitLogin { key, label, result, invocation, command, confirm } = message;
    let Ok(mut login) = result else {
        session.release_lock(result.err());
        return Ok(());
    };
    tracing::info!("{label}: logged in with {}", printable(&login.id));
    // `log_in` below releases only the lock of `key`.
    if !matches!(session.lock, Some(HeldLock::Login { key: held, .. }) if held == key) {
        session.release_lock(None);
    }
    // A person who has just logged in is there to unlock the keyring.
    session.agent.store.sealer.iter().for_each(Sealer::allow_dialog);
    let settings = CallerSettings::of(&invocation);
    // A command that holds its login in memory revokes the first token when it exits.
    if session.agent.mode == Mode::InProcess && session.agent.store.kind() == StoreKind::Memory {
        login.replacement = None;
    }
    session.agent.state.update(|state, now| {
        state.requests.caller_settings.insert(key, settings);
        state.requests.desktop_variables.update(&invocation);
        state.requests.login_commands.extend(command.map(|command| (key, command)));
        state.failures.forget_account(&label);
        if let Some(source) = session.agent.sources.named(&label.source)
            && let Some(previous) = state.lifecycle.view().previous_login(&key)
        {
            source.inherit_tokens(&mut login, previous);
        }
        if let Some(patterns) = confirm {
            state.lifecycle.consent().set_guard(key, patterns);
        }
        state.lifecycle.log_in(now, key, &label, login);
    });
    session.unlock_after_success();
    wait_for_replacement(&session.agent, key).await;
    let saved = session.agent.saver.ensure_logins_saved().await;
    saved.map_err(|error| error.context("the login is not saved"))
}

/// Waits until the login's first token has been replaced and deleted, as the person may shut the
/// laptop next. A login that works without the replacement waits less long.
async fn wait_for_replacement(agent: &Agent, key: Key) {
    let is_unusable = |state: &State| {
        let login = state.lifecycle.view().login(&key);
        login.is_some_and(|(login, _)| login.required_expiry().is_some())
    };
    agent.state.wait_while(REQUIRED_REPLACEMENT_TIMEOUT, is_unusable).await;
    let is_busy = |state: &State| {
        let mut tasks = state.lifecycle.running_tasks();
        tasks.any(|task| task.login_key == Some(key) && task.uses_first_token())
    };
    agent.state.wait_while(REPLACEMENT_TIMEOUT, is_busy).await;
}

/// Refuses to take a secret from a caller who asked for another kind of store than this one.
pub fn check_store(session: &Session, required: Option<StoreKind>) -> Result<()> {
    let Some(required) = required else { return Ok(()) };
    if session.agent.mode != Mode::User || session.agent.store.satisfies(required) {
        return Ok(());
    }
    let required = required.name();
    let actual = session.agent.store.kind().name();
    let message =
        format!("KUBECRED_STORE is {required}, but the running daemon's store is {actual}");
    Err(Error::permanent(message)
        .hint("run `kubecred daemon stop` first")
        .component(Component::Store))
}
