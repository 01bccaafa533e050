//! What a signal asks of the daemon.

pub enum SignalEvent {
    Terminate,
    /// `SIGCONT`, from a client that could not reach the daemon.
    #[cfg_attr(windows, expect(dead_code, reason = "a pipe cannot be deleted"))]
    Resume,
}
