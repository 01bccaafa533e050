//! The kinds of process that own the state.

/// The kind of process that an agent runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The user's daemon.
    User,
    /// The private daemon of `kubecred run`.
    Run,
    /// One command, with `KUBECRED_DAEMON=off`.
    InProcess,
}
