mod listener;
mod notification;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use listener::{Listener, Stream};
pub use notification::notify;
use same_file::Handle;
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

use super::Event;

/// The user's Credential Manager.
pub fn keyring() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(windows_native_keyring_store::Store::new()?)
}

pub struct Signals {
    endings: Option<(CtrlC, CtrlBreak, CtrlClose)>,
}

impl Signals {
    /// A job's daemon leaves the ending signals to whoever runs the job.
    pub fn new(ends_on_signal: bool) -> io::Result<Self> {
        let listen = || io::Result::Ok((ctrl_c()?, ctrl_break()?, ctrl_close()?));
        Ok(Self { endings: ends_on_signal.then(listen).transpose()? })
    }

    pub async fn next(&mut self) -> Event {
        let Some((interrupted, broken, closed)) = &mut self.endings else {
            return std::future::pending().await;
        };
        tokio::select! {
            _ = interrupted.recv() => Event::Terminate,
            _ = broken.recv() => Event::Terminate,
            _ = closed.recv() => Event::Terminate,
        }
    }
}

/// A process may have millions of handles from the start.
pub fn allow_many_connections() {}

pub fn is_file_at(file: &File, path: &Path) -> bool {
    let open = file.try_clone().and_then(Handle::from_file);
    open.is_ok_and(|open| Handle::from_path(path).is_ok_and(|named| named == open))
}
