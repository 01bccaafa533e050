//! Reads a running daemon's memory use and context switches from `/proc`.

use std::fs;

use anyhow::{Context, Result};
use kubecred_testbed::Person;

pub struct Daemon(u32);

impl Daemon {
    pub fn of(person: &Person) -> Result<Self> {
        person.daemon_pid().map(Self).context("no daemon is running")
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
