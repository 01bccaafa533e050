//! Measures how the time to read `config.toml` grows from 2,500 servers to 25,000.

use anyhow::Result;
use kubecred_testbed::Person;

use crate::bench::installation::Builds;
use crate::bench::report::Report;
use crate::bench::timing::{Series, command};

const SIZES: [usize; 2] = [25_000, 2500];
const ROUNDS: usize = 15;
/// Linear growth is 10 and quadratic growth 100.
const MAX_GROWTH: f64 = 12.0;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let binaries = &builds.current.binaries;
    let people = SIZES.map(|size| {
        let mut person = Person::new(binaries);
        let table = |n| format!("[servers.'r{n}.test']\nalias='a{n}'\n");
        let path = person.write("config.toml", (0..size).map(table).collect::<String>());
        person.set_env("KUBECRED_SYSTEM_CONFIG", path);
        person.kubecred(&["daemon", "start"]).success();
        person
    });
    // This command looks up an alias and does little else. It fails if the file is not valid.
    let arguments = ["token", "--server=a1", "delete", "all"];
    let [mut large, mut small] = people.each_ref().map(|person| {
        let mut command = command(person, &binaries.join("kubecred"), &arguments);
        command.stderr(std::process::Stdio::null());
        Series::new(command)
    });
    for _ in 0..ROUNDS {
        large.run_once()?;
        small.run_once()?;
    }
    report.ratio("reading config.toml, 25,000 servers / 2,500", &large, &small, MAX_GROWTH);
    Ok(())
}
