//! What every system tells about a process.

/// Identifies a process until the machine restarts, even if its pid is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProcessId {
    pub pid: u32,
    /// In the system's own unit.
    pub started_at: u64,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub id: ProcessId,
    pub name: String,
    pub parent_pid: u32,
    /// The pid of the session's leader, or on Windows of the console's host.
    pub session_leader: Option<u32>,
    pub has_terminal: bool,
}
