//! Timing calls in a terminal session that a person has approved.
//!
//! The benchmark's own session has no terminal to answer on. So a second `xtask` runs in a new
//! session, once the question there has been answered, and prints the times.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use kubecred_testbed::{Person, Terminal};

use super::timing::{Series, WARM_ROUNDS, interleave, silent_command};

/// A command's program and arguments, and its variables.
type Call = (Vec<String>, BTreeMap<String, String>);

/// Approves the first call, which must ask, and then times both.
pub fn time_after_approval(person: &Person, commands: [Command; 2]) -> Result<[Series; 2]> {
    let calls = commands.each_ref().map(describe);
    person.write("calls.json", serde_json::to_vec(&calls)?);
    let xtask = env::current_exe()?;
    let script = r#""$@" > /dev/null && "$0" time-calls calls.json > seconds.json"#;
    let mut arguments = vec!["-c", script, xtask.to_str().context("xtask's path is not UTF-8")?];
    arguments.extend(calls[0].0.iter().map(String::as_str));
    let mut terminal = Terminal::start(person.on_terminal("sh", &arguments));
    terminal.expect("[y/N]");
    terminal.send_line("y");
    terminal.wait_success();

    let seconds: [Vec<f64>; 2] =
        serde_json::from_slice(&fs::read(person.home().join("seconds.json"))?)?;
    let mut all = commands.map(Series::new);
    for (series, seconds) in all.iter_mut().zip(seconds) {
        series.seconds = seconds;
    }
    Ok(all)
}

/// `xtask time-calls`.
pub fn time_calls(file: &Path) -> Result<()> {
    let calls: [Call; 2] = serde_json::from_slice(&fs::read(file)?)?;
    let mut all = calls.map(|(words, variables)| {
        let mut command = silent_command(Path::new(&words[0]));
        command.args(&words[1..]).envs(variables);
        Series::new(command)
    });
    interleave(WARM_ROUNDS, &mut all)?;
    println!("{}", serde_json::to_string(&all.map(|series| series.seconds))?);
    Ok(())
}

fn describe(command: &Command) -> Call {
    let text = |text: &OsStr| text.to_string_lossy().into_owned();
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(text);
    let variables = command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?))));
    (words.collect(), variables.collect())
}
