//! Prints each figure beside its target, and counts the targets that are missed.

use anyhow::{Result, ensure};

use super::compared::Compared;
use super::timing::{Series, median};

/// The most that a warm call may take, as a multiple of the baseline's. Thousands of paired rounds
/// leave little noise, but two daemons of the same build still differ by up to about 3.5%.
pub const WARM_TOLERANCE: f64 = 1.05;
/// The same limit for noisier figures: times that include disk writes or run beside renewals, and
/// memory, which is one sample that depends on how renewals and saves overlapped.
pub const NOISY_TOLERANCE: f64 = 1.1;

#[derive(Default)]
pub struct Report {
    missed: usize,
}

impl Report {
    pub fn figure(&mut self, what: &str, value: f64, limit: f64, unit: &str, detail: &str) {
        let is_met = value <= limit;
        self.missed += usize::from(!is_met);
        let verdict = if is_met { "met" } else { "MISSED" };
        let digits = match value {
            0.0 | 100.0.. => 0,
            ..2.0 => 3,
            _ => 1,
        };
        let (value, limit) = (format!("{value:.digits$}{unit}"), format!("{limit}{unit}"));
        println!("{what:<58} {value:>9}  at most {limit:<7} {verdict:<6}  {detail}");
    }

    /// Judges the current build's value, and prints any baseline's beside it.
    pub fn beside_baseline(&mut self, what: &str, values: Compared<f64>, limit: f64, unit: &str) {
        self.figure(what, values.current, limit, unit, &describe_baseline(values, unit));
    }

    /// Prints each build's value of a figure that has no target.
    pub fn note_beside_baseline(what: &str, values: Compared<f64>, unit: &str) {
        let current = format!("{:.1}{unit}", values.current);
        println!("{what:<58} {current:>9}  {:<23}  {}", "", describe_baseline(values, unit));
    }

    /// Judges the paired ratio of the current build's series to the baseline's, if there is one.
    pub fn ratio_to_baseline(&mut self, what: &str, series: Compared<&Series>, limit: f64) {
        if let Some(baseline) = series.baseline {
            self.paired_ratio(&format!("{what} / baseline"), series.current, baseline, limit);
        }
    }

    /// Judges the ratio of two series' medians.
    pub fn ratio(&mut self, what: &str, measured: &Series, reference: &Series, limit: f64) {
        let ratio = median(&measured.seconds) / median(&reference.seconds);
        self.figure(what, ratio, limit, "x", &medians(measured, reference));
    }

    /// Judges the median of each round's ratio, which cancels the machine's drift between rounds.
    pub fn paired_ratio(&mut self, what: &str, measured: &Series, reference: &Series, limit: f64) {
        let ratio = median_of_ratios(measured, reference);
        self.figure(what, ratio, limit, "x", &medians(measured, reference));
    }

    /// Prints a paired ratio that has no target.
    pub fn note(what: &str, measured: &Series, reference: &Series) {
        let ratio = median_of_ratios(measured, reference);
        println!("{what:<58} {ratio:>8.3}x  {:<22}  {}", "", medians(measured, reference));
    }

    /// Judges the current build's megabytes against `limit`, and against any baseline's.
    pub fn memory(&mut self, what: &str, megabytes: Compared<f64>, limit: f64) {
        let Compared { current, baseline } = megabytes;
        self.figure(what, current, limit, " MB", "");
        if let Some(baseline) = baseline {
            let detail = format!("{current:.1} MB / {baseline:.1} MB");
            self.figure("  the same / baseline", current / baseline, NOISY_TOLERANCE, "x", &detail);
        }
    }

    /// Adds the count of a section that ran on another thread.
    pub fn add(&mut self, other: &Self) {
        self.missed += other.missed;
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.missed == 0, "targets missed: {}", self.missed);
        Ok(())
    }
}

fn describe_baseline(values: Compared<f64>, unit: &str) -> String {
    values.baseline.map(|value| format!("baseline {value:.1}{unit}")).unwrap_or_default()
}

fn median_of_ratios(measured: &Series, reference: &Series) -> f64 {
    let rounds = measured.seconds.iter().zip(&reference.seconds);
    median(&rounds.map(|(measured, reference)| measured / reference).collect::<Vec<_>>())
}

fn medians(measured: &Series, reference: &Series) -> String {
    let [measured, reference] = [measured, reference].map(|it| median(&it.seconds) * 1e3);
    format!("{measured:.3} ms / {reference:.3} ms")
}

/// A count as a figure.
pub fn count(number: usize) -> f64 {
    u32::try_from(number).map_or(f64::INFINITY, f64::from)
}
