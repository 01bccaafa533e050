//! Reading a line from the Unix terminal, with a timeout and optionally without echo.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use kubecred_os::signals::{Handler, Propagation, Signal, before_termination};
use kubecred_protocol::Secret;
use rustix::event::{FdSetElement, Timespec, fd_set_insert, fd_set_num_elements, select};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;
use rustix::termios::{self, LocalModes, OptionalActions, Termios};
use zeroize::Zeroizing;

pub struct Console(File);

impl Console {
    /// `None` if a prompt would not be seen or could not be answered: with no terminal, in a
    /// background job, or while a full-screen program such as k9s has the terminal in raw mode.
    pub fn open() -> Option<Self> {
        let file = File::options().read(true).write(true).open("/dev/tty").ok()?;
        let is_line_mode = termios::tcgetattr(&file).ok()?.local_modes.contains(LocalModes::ICANON);
        (is_in_foreground(&file) && is_line_mode).then_some(Self(file))
    }

    pub fn write(&self, text: &str) {
        let _ = (&self.0).write_all(text.as_bytes());
    }

    /// `None` at end of input. The terminal stays in line mode, so that other callers on it can
    /// still prompt, and therefore wait for this login instead of failing.
    pub fn read_line(
        &self,
        prompt: &str,
        echo: bool,
        timeout: Duration,
    ) -> io::Result<Option<Secret>> {
        let _guard = (!echo).then(|| EchoGuard::disable_echo(&self.0)).transpose()?;
        self.write(prompt);
        let timeout = timeout.try_into().map_err(io::Error::other)?;
        let wait = || wait_for_input(&self.0, &timeout);
        // One read gives one line, and leaves what was typed ahead for the next prompt.
        let mut line = Zeroizing::new(vec![0; 8192]);
        let length = match rustix::io::retry_on_intr(wait)? {
            0 => Err(io::Error::from(io::ErrorKind::TimedOut)),
            _ => (&self.0).read(&mut line),
        };
        if !echo || !matches!(length, Ok(1..)) {
            self.write("\n");
        }
        let text = str::from_utf8(&line[..length?]).map_err(io::Error::other)?;
        Ok((!text.is_empty()).then(|| text.trim_end_matches(['\r', '\n']).into()))
    }
}

#[expect(unsafe_code, reason = "rustix cannot name a group outside this PID namespace")]
fn is_in_foreground(terminal: &File) -> bool {
    // SAFETY: neither call takes a pointer.
    let (foreground, ours) = unsafe { (libc::tcgetpgrp(terminal.as_raw_fd()), libc::getpgrp()) };
    // All groups outside the namespace read as 0, so only the terminal can tell them apart.
    foreground == ours && (ours != 0 || terminal_allows_reading())
}

/// Tests for the foreground by reading zero bytes, which consumes no input. With SIGTTIN blocked,
/// a read from the background fails instead of suspending the process.
fn terminal_allows_reading() -> bool {
    let read = with_signal_blocked(libc::SIGTTIN, || {
        // Not blocking, since another caller may be in the middle of a prompt.
        let terminal = open("/dev/tty", OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::read(terminal, &mut [0; 0])
    });
    matches!(read, Ok(_) | Err(Errno::AGAIN))
}

#[expect(unsafe_code, reason = "std cannot block a signal")]
fn with_signal_blocked<T>(signal: libc::c_int, action: impl FnOnce() -> T) -> T {
    let mut blocked = MaybeUninit::uninit();
    let mut old_mask = MaybeUninit::uninit();
    // SAFETY: the first call initialises `blocked`, and the last one `old_mask`.
    unsafe {
        libc::sigemptyset(blocked.as_mut_ptr());
        libc::sigaddset(blocked.as_mut_ptr(), signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), old_mask.as_mut_ptr());
    }
    let result = action();
    // SAFETY: `old_mask` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, old_mask.as_ptr(), ptr::null_mut()) };
    result
}

#[expect(unsafe_code, reason = "macOS cannot poll a terminal")]
fn wait_for_input(terminal: &File, timeout: &Timespec) -> rustix::io::Result<i32> {
    let bound = terminal.as_raw_fd() + 1;
    let mut set = vec![FdSetElement::default(); fd_set_num_elements(1, bound)];
    fd_set_insert(&mut set, terminal.as_raw_fd());
    // SAFETY: the set's one descriptor is open.
    unsafe { select(bound, Some(&mut set), None, None, Some(timeout)) }
}

/// Echo is off while this lives, and comes back even if a signal ends the process.
struct EchoGuard {
    modes: Arc<SavedModes>,
    handlers: Vec<Handler>,
}

impl EchoGuard {
    fn disable_echo(terminal: &File) -> io::Result<Self> {
        let original = termios::tcgetattr(terminal)?;
        let modes = Arc::new(SavedModes { terminal: terminal.try_clone()?, original });
        let shared = modes.clone();
        let on_termination = before_termination(move || shared.restore_if_in_line_mode())?;
        let shared = modes.clone();
        // After Ctrl-Z and `fg`, the shell has turned echo back on.
        let on_resume = Handler::new(&[Signal::Continue], move |_| {
            let _ = shared.turn_echo_off();
            Propagation::PassOn
        })?;
        modes.turn_echo_off()?;
        Ok(Self { modes, handlers: vec![on_termination, on_resume] })
    }
}

impl Drop for EchoGuard {
    fn drop(&mut self) {
        // The handler that turns echo off goes first, and the one that restores echo goes last.
        self.handlers.pop();
        self.modes.restore();
    }
}

/// A terminal, and its modes from before a hidden prompt.
struct SavedModes {
    terminal: File,
    original: Termios,
}

impl SavedModes {
    fn turn_echo_off(&self) -> rustix::io::Result<()> {
        let mut modes = self.original.clone();
        modes.local_modes.remove(LocalModes::ECHO);
        termios::tcsetattr(&self.terminal, OptionalActions::Now, &modes)
    }

    /// Blocking SIGTTOU lets this work after the shell has already taken the terminal back.
    fn restore(&self) {
        let _ = with_signal_blocked(libc::SIGTTOU, || {
            termios::tcsetattr(&self.terminal, OptionalActions::Now, &self.original)
        });
    }

    /// If the terminal has left line mode, the shell has taken it back, and its modes must stay.
    fn restore_if_in_line_mode(&self) {
        let modes = termios::tcgetattr(&self.terminal);
        if modes.is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON)) {
            self.restore();
        }
    }
}
