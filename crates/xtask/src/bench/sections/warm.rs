//! Times a call for a token that the running daemon holds, and checks the plugin's size.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::compile::{RUST, STATIC_C, compile};
use crate::bench::approved::time_after_approval;
use crate::bench::installation::{Builds, Installation};
use crate::bench::report::{Report, WARM_TOLERANCE};
use crate::bench::timing::{Series, WARM_ROUNDS, command, interleave};

const CREDENTIAL: &str = r#"{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"t"}}"#;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let Builds { current, baseline, static_plugin } = builds;
    let person = current.logged_in();
    if let Some(baseline) = baseline {
        compare_with_baseline(current, baseline, report)?;
    }

    let series = |program: &Path, arguments| Series::new(command(&person, program, arguments));
    person.write(".aws/config", "[default]\nregion = us-east-1\n");
    person.write(".aws/credentials", "[default]\naws_access_key_id = made-up\n");
    person.add_script("aws", &format!("sleep 0.8; echo '{CREDENTIAL}'"));
    let mut warm = Series::new(current.token_call(&person, &[]));
    let mut wrapped = series(
        &current.plugin,
        &["wrap", "--", "aws", "eks", "get-token", "--cluster-name", "prod"],
    );
    let mut rust = series(&compile(&person, "empty.rs", "fn main() {}", RUST)?, &[]);
    let mut c = series(&compile(&person, "empty.c", "int main(void) {}", STATIC_C)?, &[]);
    let mut packaged =
        static_plugin.as_ref().map(|it| Series::new(current.token_call_with(it, &person, &[])));
    let all = [&mut warm, &mut wrapped, &mut rust, &mut c].into_iter().chain(&mut packaged);
    interleave(WARM_ROUNDS, all)?;
    report.ratio("warm call / empty Rust program", &warm, &rust, 1.15);
    report.ratio("warm call / empty static C program", &warm, &c, 1.8);
    if let Some(packaged) = &packaged {
        // The aim was 1.3. docs/performance.md has the profile that rules it out.
        report.ratio("warm call, static plugin / empty static C program", packaged, &c, 1.55);
    }
    report.ratio("warm wrapped plugin / warm Rancher lease", &wrapped, &warm, 1.1);
    report_size(&current.plugin, report)
}

/// Each comparison has its own rounds and its own daemons. A daemon that is called more often than
/// the other would answer faster, from the processor's caches.
fn compare_with_baseline(
    current: &Installation,
    baseline: &Installation,
    report: &mut Report,
) -> Result<()> {
    let [person, baseline_person] = [current, baseline].map(Installation::logged_in);
    let mut warm = Series::new(current.token_call(&person, &[]));
    let mut reference = Series::new(baseline.token_call(&baseline_person, &[]));
    interleave(WARM_ROUNDS, [&mut warm, &mut reference])?;
    let history = person.kubecred(&["history", "-o", "json"]).success().json();
    ensure!(history.as_array().map(Vec::len) == Some(1), "the calls did not make one entry");
    report.paired_ratio(
        "a warm call with the record / baseline",
        &warm,
        &reference,
        WARM_TOLERANCE,
    );

    let [person, baseline_person] = [current, baseline].map(Installation::logged_in);
    person.try_login(&current.rancher, &current.user, &["--confirm"]).success();
    let calls = [current.token_call(&person, &[]), baseline.token_call(&baseline_person, &[])];
    let [guarded, reference] = time_after_approval(&person, calls)?;
    report.paired_ratio(
        "an approved guarded call / baseline",
        &guarded,
        &reference,
        WARM_TOLERANCE,
    );
    Ok(())
}

fn report_size(plugin: &Path, report: &mut Report) -> Result<()> {
    let bytes = fs::read(plugin)?;
    ensure!(bytes.windows(9).any(|it| it == b"libc.so.6"), "the plugin is not dynamically linked");
    let kilobytes = f64::from(u32::try_from(bytes.len())?) / 1e3;
    report.figure("plugin's size", kilobytes, 600.0, " KB", "stripped, dynamically linked");
    Ok(())
}
