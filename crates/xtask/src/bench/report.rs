//! Figures beside their targets.

use anyhow::{Result, ensure};

use super::race::median;

#[derive(Default)]
pub struct Report {
    missed: usize,
}

impl Report {
    pub fn figure(&mut self, what: &str, value: f64, limit: f64, unit: &str, detail: &str) {
        let verdict = if value <= limit { "met" } else { "MISSED" };
        self.missed += usize::from(value > limit);
        let digits = if value < 100.0 && value > 0.0 { 2 } else { 0 };
        let (value, limit) = (format!("{value:.digits$}{unit}"), format!("{limit}{unit}"));
        println!("{what:<54} {value:>9}  at most {limit:<7} {verdict:<6}  {detail}");
    }

    /// The ratio of two series' medians.
    pub fn ratio(&mut self, what: &str, ours: &[f64], baseline: &[f64], limit: f64) {
        let (ours, baseline) = (median(ours), median(baseline));
        let detail = format!("{:.3} ms / {:.3} ms", ours * 1e3, baseline * 1e3);
        self.figure(what, ours / baseline, limit, "x", &detail);
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.missed == 0, "{} targets were missed", self.missed);
        Ok(())
    }
}
