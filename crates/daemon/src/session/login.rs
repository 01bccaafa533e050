//! The requests of a person's login, which runs in the caller's process.

use kubecred_protocol::requests::{BeginLogin, SubmitLogin};
use kubecred_protocol::{Component, Error, LoginDefaults, Result, StoreKind, printable};
use kubecred_sources::{CallerSettings, network_config};

use super::lock::{HeldLock, Session};
use crate::agent::Mode;

impl Session {
    pub(super) fn begin_login(&mut self, message: BeginLogin) -> Result<LoginDefaults> {
        let BeginLogin { key, label, required_store } = message;
        self.check_store(required_store)?;
        let (is_locked, defaults) = self.agent.update(|state, _| {
            (state.lifecycle.try_lock_login(key, &label), state.lifecycle.login_defaults(&key))
        });
        // An explicit `kubecred login` proceeds without the lock: its holder may be an abandoned
        // prompt.
        self.lock = is_locked.then_some(HeldLock::Login { key, label, parent_pid: None });
        Ok(defaults)
    }

    /// The login is accepted without the lock too, because the daemon that granted the lock may
    /// have been replaced while the person typed.
    pub(super) async fn submit_login(
        &mut self,
        SubmitLogin { key, label, result, invocation, command }: SubmitLogin,
    ) -> Result<()> {
        match result {
            Ok(mut login) => {
                tracing::info!("{label}: logged in with {}", printable(&login.id));
                // `log_in` below releases only the lock of `key`.
                if !matches!(self.lock, Some(HeldLock::Login { key: held, .. }) if held == key) {
                    self.release_lock(None);
                }
                let network = network_config(&invocation);
                self.agent.update(|state, now| {
                    state
                        .caller_settings
                        .insert(key, CallerSettings { network, ..CallerSettings::default() });
                    state.login_commands.extend(command.map(|command| (key, command)));
                    state.failures.forget_account(&label);
                    if let Some(source) = self.agent.sources.named(&label.source)
                        && let Some(previous) = state.lifecycle.previous_login(&key)
                    {
                        source.inherit_tokens(&mut login, previous);
                    }
                    state.lifecycle.log_in(now, key, &label, login);
                });
                self.unlock_and_save().await;
            }
            Err(error) => self.release_lock(Some(error)),
        }
        Ok(())
    }

    /// Refuses to take a secret from a caller who asked for another kind of store than this one.
    pub(super) fn check_store(&self, required: Option<StoreKind>) -> Result<()> {
        let Some(required) = required else { return Ok(()) };
        if self.agent.mode != Mode::User || self.agent.store.satisfies(required) {
            return Ok(());
        }
        let (required, actual) = (required.name(), self.agent.store.kind().name());
        let message =
            format!("KUBECRED_STORE is {required}, but the running daemon's store is {actual}");
        Err(Error::permanent(message)
            .hint("run `kubecred daemon stop` first")
            .component(Component::Store))
    }
}
