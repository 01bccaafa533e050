//! The signals that kubecred handles.

/// On Windows, Ctrl-C is `Interrupt`, Ctrl-Break is `Quit`, and a closed console is `Hangup`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Hangup,
    Interrupt,
    Quit,
    Terminate,
    Alarm,
    User1,
    User2,
    /// `SIGCONT`. Unlike the others, it does not end a process that has no handler for it.
    Continue,
}

impl Signal {
    /// The signals with which a person or a service manager ends a process.
    pub const TERMINATION: [Self; 4] = [Self::Hangup, Self::Interrupt, Self::Quit, Self::Terminate];

    #[cfg(unix)]
    pub fn number(self) -> i32 {
        match self {
            Self::Hangup => libc::SIGHUP,
            Self::Interrupt => libc::SIGINT,
            Self::Quit => libc::SIGQUIT,
            Self::Terminate => libc::SIGTERM,
            Self::Alarm => libc::SIGALRM,
            Self::User1 => libc::SIGUSR1,
            Self::User2 => libc::SIGUSR2,
            Self::Continue => libc::SIGCONT,
        }
    }
}
