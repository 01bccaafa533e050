//! What the commands that change many tokens share: the question before, and the progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kubecred_protocol::{Error, Result};
use kubecred_sources::Prompter;

use crate::output;
use crate::terminal::Terminal;

/// A longer plan is cut short unless it is a dry run.
pub const MAX_PLAN_ROWS: usize = 30;
/// With no terminal, progress is a line for each hundredth of the work, but at most this often.
const MIN_STEP: u64 = 100;

/// Asks on the terminal, and fails if there is none. `participle` is such as `deleted`.
pub fn confirm(question: &str, participle: &str) -> Result<bool> {
    let terminal = Terminal::open()?;
    if !terminal.can_prompt() {
        let message = format!("nothing was {participle}, as there is no terminal to ask on");
        return Err(Error::permanent(message).hint("add --yes"));
    }
    terminal.confirm(question, false)
}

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
