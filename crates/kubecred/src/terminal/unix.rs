//! Reading a line from the Unix terminal, with a timeout and optionally without echo.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{ptr, thread};

use kubecred_protocol::Secret;
use rustix::event::{FdSetElement, Timespec, fd_set_insert, fd_set_num_elements, select};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;
use rustix::termios::{self, LocalModes, OptionalActions, Termios};
use zeroize::Zeroizing;

const FATAL_SIGNALS: [libc::c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

/// The terminal and its modes from before the first hidden prompt, for the signal handlers.
/// These are statics because a signal handler can reach nothing else.
static ORIGINAL: OnceLock<(OwnedFd, Termios)> = OnceLock::new();
static IS_ECHO_OFF: AtomicBool = AtomicBool::new(false);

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
#[expect(unsafe_code, reason = "std cannot block a signal")]
fn terminal_allows_reading() -> bool {
    let try_reading = || {
        let mut signals = MaybeUninit::uninit();
        // SAFETY: the first call initialises the set. The mask ends with this thread.
        unsafe {
            libc::sigemptyset(signals.as_mut_ptr());
            libc::sigaddset(signals.as_mut_ptr(), libc::SIGTTIN);
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
        }
        // Not blocking, since another caller may be in the middle of a prompt.
        let terminal = open("/dev/tty", OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::read(terminal, &mut [0; 0])
    };
    matches!(thread::spawn(try_reading).join(), Ok(Ok(_) | Err(Errno::AGAIN)))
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
struct EchoGuard;

impl EchoGuard {
    #[expect(unsafe_code, reason = "the handler must run while this thread is blocked")]
    fn disable_echo(terminal: &File) -> io::Result<Self> {
        let modes = termios::tcgetattr(terminal)?;
        if ORIGINAL.set((terminal.as_fd().try_clone_to_owned()?, modes)).is_ok() {
            for signal in FATAL_SIGNALS {
                // SAFETY: the handler makes only async-signal-safe calls.
                unsafe { libc::signal(signal, restore_and_die as *const () as libc::sighandler_t) };
            }
            // SAFETY: as above.
            unsafe {
                libc::signal(libc::SIGCONT, turn_echo_off_again as *const () as libc::sighandler_t)
            };
        }
        IS_ECHO_OFF.store(true, Ordering::SeqCst);
        turn_echo_off()?;
        Ok(Self)
    }
}

impl Drop for EchoGuard {
    fn drop(&mut self) {
        IS_ECHO_OFF.store(false, Ordering::SeqCst);
        restore();
    }
}

fn turn_echo_off() -> rustix::io::Result<()> {
    let Some((terminal, modes)) = ORIGINAL.get() else { return Ok(()) };
    let mut modes = modes.clone();
    modes.local_modes.remove(LocalModes::ECHO);
    termios::tcsetattr(terminal, OptionalActions::Now, &modes)
}

/// After Ctrl-Z and `fg`, the shell has turned echo back on.
extern "C" fn turn_echo_off_again(_: libc::c_int) {
    if IS_ECHO_OFF.load(Ordering::SeqCst) {
        let _ = turn_echo_off();
    }
}

fn restore() {
    if let Some((terminal, modes)) = ORIGINAL.get() {
        let _ = termios::tcsetattr(terminal, OptionalActions::Now, modes);
    }
}

#[expect(unsafe_code, reason = "dying of the signal tells the shell what happened")]
extern "C" fn restore_and_die(signal: libc::c_int) {
    // SAFETY: these calls are async-signal-safe. Ignoring SIGTTOU lets the terminal be restored
    // after the shell has already taken it back.
    unsafe {
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        restore_if_in_line_mode();
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// If the terminal has left line mode, the shell has taken it back, and its modes must stay.
fn restore_if_in_line_mode() {
    let modes = ORIGINAL.get().and_then(|(terminal, _)| termios::tcgetattr(terminal).ok());
    if modes.is_some_and(|modes| modes.local_modes.contains(LocalModes::ICANON)) {
        restore();
    }
}
