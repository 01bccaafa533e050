//! Runs a command on a pseudo-terminal, and plays the person at the keyboard.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, Termios, Winsize};

use crate::{Outcome, PATIENCE, Running, holds_within};

/// Which standard streams are pipes instead of the terminal. `/dev/tty` is the terminal anyway.
#[derive(Clone, Copy, Default)]
pub struct Wiring<'a> {
    /// Standard input is a pipe that holds this text.
    pub stdin: Option<&'a str>,
    pub pipe_stdout: bool,
    pub pipe_stderr: bool,
    /// The terminal starts in raw mode, as under k9s.
    pub raw: bool,
}

/// A command that leads a new session and is the foreground of its controlling terminal.
/// Failures panic with the transcript.
pub struct Terminal {
    // The screen closes first: some systems hold an exiting process until its output is read.
    screen: Arc<Mutex<Screen>>,
    process: Running,
    device: File,
    /// How much of the transcript `expect` has consumed.
    seen: usize,
}

impl Terminal {
    /// Starts `command` with all three standard streams on the terminal.
    pub fn start(command: Command) -> Self {
        Self::start_with(command, Wiring::default())
    }

    pub fn start_with(mut command: Command, wiring: Wiring<'_>) -> Self {
        let (controller, device) = open_pty().expect("open a pseudo-terminal");
        if wiring.raw {
            make_raw(&device);
        }
        let duplicate = || device.try_clone().expect("duplicate the terminal");
        let stream = |piped| if piped { Stdio::piped() } else { duplicate().into() };
        command
            .stdin(stream(wiring.stdin.is_some()))
            .stdout(stream(wiring.pipe_stdout))
            .stderr(stream(wiring.pipe_stderr));
        in_new_session(&mut command, Some(duplicate()));
        let process = Running::spawn(&mut command, wiring.stdin.unwrap_or_default());

        // A command blocks once the terminal's buffer is full, so keep reading.
        let screen = Arc::new(Mutex::new(Screen { controller, shown: Vec::new() }));
        let watched = Arc::downgrade(&screen);
        thread::spawn(move || {
            while watched.upgrade().map(|screen| screen.lock().unwrap().refresh()).is_some() {
                thread::sleep(Duration::from_millis(10));
            }
        });
        Self { screen, process, device, seen: 0 }
    }

    /// Waits for `text` to appear after the previous match, and returns all up to its end.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        holds_within(PATIENCE, || {
            !self.process.is_running() || self.unseen_through(text).is_some()
        });
        let Some(found) = self.unseen_through(text) else {
            panic!(
                "{text:?} did not appear\n--- terminal\n{}\n--- stdout\n{}\n--- stderr\n{}",
                self.transcript(),
                self.process.stdout_so_far(),
                self.process.stderr_so_far(),
            );
        };
        self.seen += found.len();
        found
    }

    /// Types `keys` as they are.
    pub fn send(&self, keys: &str) {
        let written = self.screen.lock().unwrap().controller.write_all(keys.as_bytes());
        written.unwrap_or_else(|error| panic!("cannot type: {error}\n{}", self.transcript()));
    }

    /// Types `line` and presses Enter.
    pub fn send_line(&self, line: &str) {
        self.send(&format!("{line}\r"));
    }

    pub fn send_ctrl_c(&self) {
        self.send("\x03");
    }

    /// All that the terminal has shown, without carriage returns.
    pub fn transcript(&self) -> String {
        let mut screen = self.screen.lock().unwrap();
        screen.refresh();
        String::from_utf8_lossy(&screen.shown).replace('\r', "")
    }

    /// Waits for the command to end. The outcome's `stdout` and `stderr` hold what went to pipes;
    /// the rest is in the [`transcript`](Self::transcript).
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        match self.process.finish(PATIENCE) {
            Ok(outcome) => outcome,
            Err(problem) => panic!("{problem}\n--- terminal\n{}", self.transcript()),
        }
    }

    /// Waits for the command to end, and asserts that it succeeded.
    #[track_caller]
    pub fn wait_success(&mut self) -> Outcome {
        let outcome = self.wait();
        let transcript = self.transcript();
        assert!(outcome.code == 0, "expected success, got {outcome}\n--- terminal\n{transcript}");
        outcome
    }

    /// The command itself: its id, signals, and piped output so far.
    pub fn process(&mut self) -> &mut Running {
        &mut self.process
    }

    /// Also answers after the command has ended.
    pub fn echo_is_on(&self) -> bool {
        modes(&self.device).local_modes.contains(LocalModes::ECHO)
    }

    pub fn is_raw(&self) -> bool {
        !modes(&self.device).local_modes.contains(LocalModes::ICANON)
    }

    /// Puts the terminal in raw mode, as a full-screen program does.
    pub fn set_raw(&self) {
        make_raw(&self.device);
    }

    fn unseen_through(&self, text: &str) -> Option<String> {
        let transcript = self.transcript();
        let unseen = transcript.get(self.seen..)?;
        Some(unseen[..unseen.find(text)? + text.len()].to_owned())
    }
}

struct Screen {
    /// Never blocks.
    controller: File,
    shown: Vec<u8>,
}

impl Screen {
    fn refresh(&mut self) {
        // Ends with `WouldBlock`, and keeps what was read before.
        let _ = self.controller.read_to_end(&mut self.shown);
    }
}

/// Makes `command` lead a new session, whose controlling terminal is `terminal` or none.
#[expect(unsafe_code, reason = "std has no stable way to start a session")]
pub(crate) fn in_new_session(command: &mut Command, terminal: Option<File>) {
    let enter = move || {
        // It fails only in a leader, and a new child leads only what an earlier hook started.
        let _ = rustix::process::setsid();
        if let Some(terminal) = &terminal {
            rustix::process::ioctl_tiocsctty(terminal)?;
        }
        // A suite started in the background or under nohup inherits some of these as ignored.
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            // SAFETY: restoring a default disposition installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe system calls, and does not allocate.
    unsafe { command.pre_exec(enter) };
}

fn open_pty() -> io::Result<(File, File)> {
    let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&controller, FdFlags::CLOEXEC)?;
    pty::grantpt(&controller)?;
    pty::unlockpt(&controller)?;
    let name = pty::ptsname(&controller, Vec::new())?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = rustix::fs::open(name, flags, Mode::empty())?;
    rustix::io::ioctl_fionbio(&controller, true)?;
    termios::tcsetwinsize(
        &device,
        Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 },
    )?;
    Ok((controller.into(), device.into()))
}

fn modes(device: &File) -> Termios {
    termios::tcgetattr(device).expect("read the terminal's modes")
}

fn make_raw(device: &File) {
    let mut modes = modes(device);
    modes.make_raw();
    termios::tcsetattr(device, OptionalActions::Now, &modes).expect("set the terminal's modes");
}
