//! Times commands against each other. The machine's speed drifts by more than the differences
//! being measured, so the commands are interleaved, in a new order each round.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use kubecred_testbed::Person;

/// Enough rounds to compare calls that take about a millisecond.
pub const WARM_ROUNDS: usize = 3000;
const UNTIMED_ROUNDS: usize = 20;

/// A command, and how many seconds it took in each round.
pub struct Series {
    command: Command,
    pub seconds: Vec<f64>,
}

impl Series {
    pub fn new(command: Command) -> Self {
        Self { command, seconds: Vec::new() }
    }

    pub fn run_once(&mut self) -> Result<()> {
        self.seconds.push(time(&mut self.command)?);
        Ok(())
    }
}

/// Unlike [`Person::command`], this starts by `posix_spawn`: a fork would take longer than the call.
pub fn command(person: &Person, program: &Path, arguments: &[&str]) -> Command {
    let mut command = silent_command(program);
    command.args(arguments).envs(person.environment());
    command
}

/// A command with no variables, input or output.
pub fn silent_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// Runs `command` once, and returns the seconds that it took.
pub fn time(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let status = command.status()?;
    let elapsed = start.elapsed();
    ensure!(status.success(), "{} failed", command.get_program().display());
    Ok(elapsed.as_secs_f64())
}

pub fn interleave<'a>(rounds: usize, all: impl IntoIterator<Item = &'a mut Series>) -> Result<()> {
    let (mut all, mut random) = (Vec::from_iter(all), fastrand::Rng::with_seed(1));
    for round in 0..UNTIMED_ROUNDS + rounds {
        random.shuffle(&mut all);
        for series in &mut all {
            if round < UNTIMED_ROUNDS {
                time(&mut series.command)?;
            } else {
                series.run_once()?;
            }
        }
    }
    Ok(())
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
