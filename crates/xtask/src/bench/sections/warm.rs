//! Times a call for a token that the running daemon holds, and checks the plugin's size.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::compile::{RUST, STATIC_C, compile};
use crate::bench::installation::Builds;
use crate::bench::report::{Report, WARM_TOLERANCE};
use crate::bench::timing::{Series, WARM_ROUNDS, command, interleave};

const CREDENTIAL: &str = r#"{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"t"}}"#;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    let Builds { current, baseline, static_plugin } = builds;
    let person = current.logged_in();
    if let Some(baseline) = baseline {
        // This comparison has its own rounds. A daemon that is called more often than the other
        // would answer faster, from the processor's caches.
        let baseline_person = baseline.logged_in();
        let mut warm = Series::new(current.token_call(&person, &[]));
        let mut baseline_warm = Series::new(baseline.token_call(&baseline_person, &[]));
        interleave(WARM_ROUNDS, [&mut warm, &mut baseline_warm])?;
        report.paired_ratio("warm call / baseline", &warm, &baseline_warm, WARM_TOLERANCE);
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
        report.ratio("warm call, static plugin / empty static C program", packaged, &c, 1.3);
    }
    report.ratio("warm wrapped plugin / warm Rancher lease", &wrapped, &warm, 1.1);
    report_size(&current.plugin, report)
}

fn report_size(plugin: &Path, report: &mut Report) -> Result<()> {
    let bytes = fs::read(plugin)?;
    ensure!(bytes.windows(9).any(|it| it == b"libc.so.6"), "the plugin is not dynamically linked");
    let kilobytes = f64::from(u32::try_from(bytes.len())?) / 1e3;
    report.figure("plugin's size", kilobytes, 600.0, " KB", "stripped, dynamically linked");
    Ok(())
}
