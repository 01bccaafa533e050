//! Compares the double with exchanges that were recorded from Rancher 2.12 or 2.15.
//!
//! A recording shows no set-up, so the state that an exchange needs is inferred from its title and
//! from the tokens that the recording describes.

mod compare;
mod examples;
mod recorded_tokens;
mod recording;
mod script;

use std::fmt;
use std::path::Path;

use anyhow::Context;

use examples::Examples;
use script::Script;

/// What [`replay`] compares, for the reader of a report.
pub const METHOD: &str = "\
Compared: the status, the content type, and every key and value of the body.
Compared by type only: times, ids that the server makes up, keys, and values that the recording
hides. An expiry is compared as its distance from the creation time.
Not compared: other headers; sort, filters and managedFields where the double has none; the Go
dump in one error message; and the fields of a cluster that kubecred does not read.";

#[derive(Default)]
pub struct Report {
    pub compared: usize,
    /// The title of each exchange that differs, with its differences.
    pub disagreements: Vec<(String, Vec<String>)>,
    /// The title of each exchange that was not compared, with the reason.
    pub left_out: Vec<(String, &'static str)>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.compared + self.left_out.len();
        let agreeing = self.compared - self.disagreements.len();
        writeln!(f, "{} of {total} exchanges compared, {agreeing} agree", self.compared)?;
        for (case, reason) in &self.left_out {
            writeln!(f, "left out: {case}: {reason}")?;
        }
        for (case, differences) in &self.disagreements {
            for difference in differences {
                writeln!(f, "differs: {case}: {difference}")?;
            }
        }
        Ok(())
    }
}

/// A recording whose `/rancherversion` exchange says 2.15 is a set of separate examples. Any other
/// is one script, run against 2.12.
pub fn replay(file: &Path) -> anyhow::Result<Report> {
    let exchanges = recording::read(file)?;
    let is_2_15 = exchanges.iter().any(|exchange| {
        exchange.response["body"]["Version"].as_str().is_some_and(|it| it.starts_with("v2.15."))
    });
    let examples = Examples::new(&exchanges);
    let mut script = Script::new();
    let mut report = Report::default();
    for exchange in &exchanges {
        if let Some(reason) = examples::reason_to_leave_out(exchange) {
            report.left_out.push((exchange.case.clone(), reason));
            continue;
        }
        let response = if is_2_15 { examples.run(exchange) } else { script.run(exchange) };
        let response = response.with_context(|| exchange.case.clone())?;
        let differences = compare::differences(&exchange.response, &response);
        report.compared += 1;
        if !differences.is_empty() {
            report.disagreements.push((exchange.case.clone(), differences));
        }
    }
    Ok(report)
}
