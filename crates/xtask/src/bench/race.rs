//! Timing commands against each other. Drift between series is larger than what is measured, so
//! the commands take turns, in a new order each round.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kubecred_testbed::Person;

const WARM_UP: usize = 20;

/// A command that starts by `posix_spawn`, as copying this process would dwarf what is timed.
pub fn entrant(person: &Person, program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(person.environment());
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}

pub fn time(command: &mut Command) -> Result<Duration> {
    let began = Instant::now();
    let status = command.status()?;
    let taken = began.elapsed();
    ensure!(status.success(), "{} failed", command.get_program().display());
    Ok(taken)
}

/// Each command's times in seconds, by round.
pub fn race<const N: usize>(rounds: usize, mut commands: [Command; N]) -> Result<[Vec<f64>; N]> {
    let mut times = [const { Vec::new() }; N];
    let (mut order, mut random): ([usize; N], _) =
        (std::array::from_fn(|it| it), fastrand::Rng::with_seed(1));
    for round in 0..WARM_UP + rounds {
        random.shuffle(&mut order);
        for index in order {
            let taken = time(&mut commands[index])?;
            times[index].extend((round >= WARM_UP).then_some(taken.as_secs_f64()));
        }
    }
    Ok(times)
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
