//! Reads a running daemon's CPU time, memory use and context switches.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kubecred_testbed::Person;

pub struct Daemon(u32);

impl Daemon {
    pub fn of(person: &Person) -> Result<Self> {
        person.daemon_pid().map(Self).context("no daemon is running")
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds_of(self.0)
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        megabytes(self.0, "VmRSS:")
    }

    /// The most that has been resident at once.
    pub fn peak_megabytes(&self) -> Result<f64> {
        peak_megabytes_of(self.0)
    }

    /// The context switches of all the daemon's threads. Each wake-up causes at least one.
    pub fn context_switches(&self) -> Result<f64> {
        let mut total = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0))? {
            let status = fs::read_to_string(thread?.path().join("status"))?;
            total += field(&status, "voluntary_ctxt_switches:")?
                + field(&status, "nonvoluntary_ctxt_switches:")?;
        }
        Ok(total)
    }
}

/// The CPU time of a process, with that of its threads that have ended. `/proc` has this only in
/// steps of 10 ms.
#[expect(unsafe_code, reason = "rustix cannot name another process's clock")]
pub fn cpu_seconds_of(process: u32) -> Result<f64> {
    // This is the id that `clock_getcpuclockid` returns on Linux.
    let clock = (!libc::clockid_t::try_from(process)? << 3) | 2;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    let status = unsafe { libc::clock_gettime(clock, &raw mut time) };
    ensure!(status == 0, "process {process} has ended");
    Ok(Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?).as_secs_f64())
}

/// [`Daemon::peak_megabytes`] for any running process.
pub fn peak_megabytes_of(process: u32) -> Result<f64> {
    megabytes(process, "VmHWM:")
}

fn megabytes(process: u32, name: &str) -> Result<f64> {
    Ok(field(&fs::read_to_string(format!("/proc/{process}/status"))?, name)? * 1024.0 / 1e6)
}

fn field(status: &str, name: &str) -> Result<f64> {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value.with_context(|| format!("no {name} in /proc"))?.parse()?)
}
