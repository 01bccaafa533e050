//! Shifts the wall clock of chosen processes with libfaketime, and leaves their monotonic clock.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{PATIENCE, Person, Running, tools, wait_until};

/// Only a program that asks the C library for the time sees the shift, so kubectl does not.
pub struct WallClock {
    library: PathBuf,
    folder: TempDir,
}

impl WallClock {
    /// At first it shows the real time. `None`, announced as a skip, without Debian's libfaketime.
    pub fn new() -> Option<Self> {
        let architecture = std::env::consts::ARCH;
        let library =
            PathBuf::from(format!("/usr/lib/{architecture}-linux-gnu/faketime/libfaketimeMT.so.1"));
        if !library.exists() {
            tools::skip("libfaketime");
            return None;
        }
        let clock = Self { library, folder: TempDir::new().expect("create the clock's folder") };
        clock.set_offset(0);
        Some(clock)
    }

    /// Runs this many seconds ahead of the real clock, or behind if negative. Running processes
    /// see the step at once.
    pub fn set_offset(&self, seconds: i64) {
        // A process reads the file for every reading of the clock, so it must never be half written.
        let draft = self.folder.path().join("draft");
        fs::write(&draft, format!("{seconds:+}\n")).expect("write the offset");
        fs::rename(draft, self.offset_file()).expect("replace the offset");
    }

    /// The variables that put a process on this clock.
    pub fn environment(&self) -> [(&'static str, OsString); 5] {
        [
            ("LD_PRELOAD", self.library.clone().into()),
            ("FAKETIME_TIMESTAMP_FILE", self.offset_file().into()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ]
    }

    /// Puts the person's later commands on this clock. A daemon that one of them starts drops the
    /// variables, so use [`start_daemon`](Self::start_daemon) too.
    pub fn apply_to(&self, person: &mut Person) {
        for (name, value) in self.environment() {
            person.set_env(name, value);
        }
    }

    /// Runs the person's daemon on this clock, and returns once it answers.
    pub fn start_daemon(&self, person: &Person) -> Running {
        let mut command = person.command("kubecred");
        let mut daemon = Running::start(command.args(["daemon", "run"]).envs(self.environment()));
        wait_until("the daemon to answer", PATIENCE, || {
            assert!(daemon.is_running(), "the daemon ended: {}", daemon.stderr_so_far());
            person.daemon_pid() == Some(daemon.pid())
        });
        daemon
    }

    fn offset_file(&self) -> PathBuf {
        self.folder.path().join("offset")
    }
}
