//! Catching Ctrl-C and other termination signals, so that they cannot leave a Secret empty.

use std::io;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::Signal;
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

#[cfg(unix)]
use crate::signals::SignalListener;

pub struct Interruption {
    #[cfg(unix)]
    signals: SignalListener,
    #[cfg(windows)]
    signals: (CtrlC, CtrlBreak, CtrlClose),
    has_occurred: bool,
}

impl Interruption {
    /// From here on, these signals no longer end the process.
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let signals = SignalListener::new(&[Signal::INT, Signal::TERM, Signal::HUP])?;
        #[cfg(windows)]
        let signals = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
        Ok(Self { signals, has_occurred: false })
    }

    pub async fn wait(&mut self) {
        if !self.has_occurred {
            #[cfg(unix)]
            std::future::poll_fn(|context| self.signals.poll(context)).await;
            #[cfg(windows)]
            tokio::select! {
                _ = self.signals.0.recv() => {}
                _ = self.signals.1.recv() => {}
                _ = self.signals.2.recv() => {}
            }
            self.has_occurred = true;
        }
    }

    /// This waits briefly, because the runtime notices a signal only while it is idle.
    pub async fn has_occurred(&mut self) -> bool {
        tokio::time::timeout(Duration::from_millis(5), self.wait()).await.is_ok()
    }
}
