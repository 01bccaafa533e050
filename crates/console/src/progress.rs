//! How a command that changes many tokens shows its plan and its progress.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output;

/// A longer plan is cut short unless it is a dry run.
pub const MAX_PLAN_ROWS: usize = 30;
/// With no terminal, progress is a line for each hundredth of the work, but at most this often.
const MIN_STEP: u64 = 100;

/// Progress on stderr. The bar is cleared on drop.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(total: usize) -> Self {
        let style =
            ProgressStyle::with_template("{bar:40} {pos}/{len}").expect("the template is valid");
        Self(ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn advance(&self, count: usize) {
        let (before, total) = (self.0.position(), self.0.length().unwrap_or(0));
        self.0.inc(count as u64);
        let (done, step) = (self.0.position(), MIN_STEP.max(total / 100));
        if self.0.is_hidden() && total > MIN_STEP && (done / step > before / step || done == total)
        {
            output::message(&format!("{done}/{total}"));
        }
    }
}
