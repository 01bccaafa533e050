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
        let digits = match value {
            0.0 | 100.0.. => 0,
            ..2.0 => 3,
            _ => 1,
        };
        let (value, limit) = (format!("{value:.digits$}{unit}"), format!("{limit}{unit}"));
        println!("{what:<54} {value:>9}  at most {limit:<7} {verdict:<6}  {detail}");
    }

    /// The ratio of two series' medians.
    pub fn ratio(&mut self, what: &str, ours: &[f64], baseline: &[f64], limit: f64) {
        let (ours, baseline) = (median(ours), median(baseline));
        let detail = format!("{:.3} ms / {:.3} ms", ours * 1e3, baseline * 1e3);
        self.figure(what, ours / baseline, limit, "x", &detail);
    }

    /// The median of each round's ratio. A figure with no limit is there for comparison.
    pub fn pairs(&mut self, what: &str, ours: &[f64], baseline: &[f64], limit: Option<f64>) {
        let ratios: Vec<_> = ours.iter().zip(baseline).map(|(ours, base)| ours / base).collect();
        let (ratio, ours, baseline) = (median(&ratios), median(ours), median(baseline));
        let detail = format!("{:.1} ms / {:.1} ms", ours * 1e3, baseline * 1e3);
        match limit {
            Some(limit) => self.figure(what, ratio, limit, "x", &detail),
            None => println!("{what:<54} {ratio:>8.3}x  {:<22}  {detail}", ""),
        }
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.missed == 0, "{} targets were missed", self.missed);
        Ok(())
    }
}
