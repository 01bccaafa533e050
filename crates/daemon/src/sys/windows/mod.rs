//! The daemon's named pipe, keyring, notifications and console events on Windows.

mod listener;
mod notification;

use std::io;
use std::sync::Arc;

pub use listener::{Listener, Stream};
pub use notification::notify;
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

use super::SignalEvent;

/// The user's Credential Manager.
pub fn keyring() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(windows_native_keyring_store::Store::new()?)
}

/// The Credential Manager has no lock, but some logon sessions cannot use it, which is an error.
pub fn is_keyring_locked() -> keyring_core::Result<bool> {
    match keyring()?.build("kubecred", "no-such-entry", None)?.get_password() {
        Ok(_) | Err(keyring_core::Error::NoEntry) => Ok(false),
        Err(error) => Err(error),
    }
}

pub struct Signals {
    terminations: Option<(CtrlC, CtrlBreak, CtrlClose)>,
}

impl Signals {
    /// Without `ends_on_signal`, console events are left to `kubecred run`.
    pub fn new(ends_on_signal: bool) -> io::Result<Self> {
        let listen = || io::Result::Ok((ctrl_c()?, ctrl_break()?, ctrl_close()?));
        Ok(Self { terminations: ends_on_signal.then(listen).transpose()? })
    }

    pub async fn next(&mut self) -> SignalEvent {
        let Some((interrupted, broken, closed)) = &mut self.terminations else {
            return std::future::pending().await;
        };
        tokio::select! {
            _ = interrupted.recv() => SignalEvent::Terminate,
            _ = broken.recv() => SignalEvent::Terminate,
            _ = closed.recv() => SignalEvent::Terminate,
        }
    }
}
