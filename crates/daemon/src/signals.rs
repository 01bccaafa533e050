//! The signals that the daemon catches.

use std::io;
use std::sync::Arc;

use kubecred_os::signals::{Receiver, Signal};
use tokio::sync::Notify;

use crate::mode::Mode;

pub struct Signals {
    receiver: Option<Receiver>,
    pub arrived: Arc<Notify>,
}

impl Signals {
    /// A client that cannot reach the daemon sends `SIGCONT`. Under `kubecred run`, termination
    /// signals are left to that command, which forwards them to the job. Windows has no others.
    pub fn catch(mode: Mode) -> io::Result<Self> {
        let arrived = Arc::new(Notify::new());
        if cfg!(windows) && mode != Mode::User {
            return Ok(Self { receiver: None, arrived });
        }
        let notify = arrived.clone();
        let mut receiver = Receiver::start(move || notify.notify_one())?;
        receiver.add(Signal::Continue)?;
        if mode == Mode::User {
            Signal::TERMINATION.into_iter().try_for_each(|signal| receiver.add(signal))?;
        }
        // A signal may have arrived before `add` had arranged to wake the receiver's thread.
        arrived.notify_one();
        Ok(Self { receiver: Some(receiver), arrived })
    }

    /// Whether a signal other than `SIGCONT` has arrived since the last call.
    pub fn take_termination(&self) -> bool {
        let mut signals = self.receiver.iter().flat_map(Receiver::take_arrived);
        signals.any(|signal| signal != Signal::Continue)
    }
}
