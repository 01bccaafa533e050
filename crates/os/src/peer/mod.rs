//! Facts about the process at the other end of a socket. They come from the system, so a caller
//! cannot choose them by what it sends.
//!
//! A caller may exit as soon as it has its response, so ask a [`Peer`] before responding.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod process;
#[cfg(all(test, target_os = "linux"))]
mod tests;
#[cfg(windows)]
mod windows;

use std::hash::Hash;
use std::path::PathBuf;

#[cfg(target_os = "linux")]
use linux as sys;
#[cfg(target_os = "macos")]
use macos as sys;
use process::Process;
pub use process::ProcessId;
#[cfg(windows)]
use windows as sys;

/// Far more than a desktop, a terminal and a few scripts need.
const MAX_ANCESTORS: usize = 32;
/// These start a Linux desktop's programs without giving each a session. The names are cut as the
/// kernel cuts them. macOS needs none, because it hides launchd.
const DESKTOP_LAUNCHERS: [&str; 26] = [
    "systemd",
    "gnome-shell",
    "gnome-session-b",
    "gsd-media-keys",
    "gdm-x-session",
    "gdm-wayland-ses",
    "plasmashell",
    "krunner",
    "startplasma-x11",
    "startplasma-way",
    "xfce4-session",
    "xfce4-panel",
    "cinnamon-sessio",
    "cinnamon",
    "mate-session",
    "mate-panel",
    "lxqt-session",
    "lxqt-panel",
    "lxsession",
    "lxpanel",
    "budgie-panel",
    "cosmic-session",
    "cosmic-comp",
    "Hyprland",
    "openbox",
    "awesome",
];

/// A caller's process. The default is a process that the system does not show, such as one outside
/// this PID namespace: nothing is known about it.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    process: Option<Process>,
    parent: Option<Process>,
}

/// Identifies a terminal session until the machine restarts. It is that of a process, so a session
/// that reuses a process id has another `SessionId`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub ProcessId);

impl Peer {
    /// Reads the process and its parent, which is cheap enough for every call.
    pub fn of(pid: u32) -> Self {
        let process = sys::read(pid);
        Self { parent: process.as_ref().and_then(parent_of), process }
    }

    pub fn current() -> Self {
        Self::of(std::process::id())
    }

    pub fn pid(&self) -> Option<u32> {
        Some(self.process.as_ref()?.id.pid)
    }

    /// The peer's terminal session, or on Windows its console. This usually reads one process.
    ///
    /// A session is identified by its leader. If the leader has exited, is hidden or is part of the
    /// desktop, the peer's oldest ancestor in the session that is none of these stands for it.
    pub fn session(&self) -> Option<SessionId> {
        // A Windows program with no console gives each plugin that it starts a new console.
        let member = if cfg!(windows) { self.parent.as_ref() } else { None };
        let member = member.or(self.process.as_ref())?;
        let Some(leader_pid) = member.session_leader else { return Some(SessionId(member.id)) };
        let is_program = |process: &Process| !DESKTOP_LAUNCHERS.contains(&process.name.as_str());
        let known = self.process.iter().chain(&self.parent).find(|it| it.id.pid == leader_pid);
        let leader = known.cloned().or_else(|| sys::read(leader_pid)).filter(is_program);
        let leader = leader.or_else(|| {
            let in_session = |process: &Process| process.session_leader == Some(leader_pid);
            ancestry(member.clone()).take_while(in_session).take_while(is_program).last()
        });
        Some(SessionId(leader?.id))
    }

    /// Tells the terminal of the peer's parent from the other open terminals.
    pub fn terminal(&self) -> Option<u32> {
        self.parent.as_ref().filter(|parent| parent.has_terminal)?.session_leader
    }

    /// A value that is the same whenever one process starts one program in one folder, and that
    /// program calls. So it is the same for all calls of k9s, and for each kubectl of a script.
    pub fn client(&self) -> impl Hash {
        let name = self.process.as_ref().map(|process| &process.name);
        let parent = self.parent.as_ref().map(|parent| (&parent.name, parent.parent_pid));
        (name, parent, self.terminal(), self.folder())
    }

    /// The id and name of the peer, of its parent, and so on. This reads each of them. A process
    /// chooses its own name, which may hold any character.
    pub fn ancestry(&self) -> Vec<(u32, String)> {
        let parents = self.parent.clone().into_iter().flat_map(ancestry);
        let processes = self.process.clone().into_iter().chain(parents);
        processes.map(|process| (process.id.pid, sys::full_name(process))).collect()
    }

    /// The peer's working directory. A process that has turned off debugging hides it, and then
    /// this is its parent's.
    pub fn folder(&self) -> Option<PathBuf> {
        self.process.iter().chain(&self.parent).find_map(|process| sys::folder(process.id.pid))
    }
}

/// `process`, its parent, and so on.
fn ancestry(process: Process) -> impl Iterator<Item = Process> {
    std::iter::successors(Some(process), parent_of).take(MAX_ANCESTORS)
}

fn parent_of(child: &Process) -> Option<Process> {
    // A process that is younger than the child has only reused the parent's id.
    sys::read(child.parent_pid).filter(|parent| parent.id.started_at <= child.id.started_at)
}
