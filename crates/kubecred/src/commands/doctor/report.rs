//! The results of `doctor`'s steps. Each is printed at once, so that a slow step can be seen.

use std::process::ExitCode;

use kubecred_protocol::{Error, Result};
use serde::Serialize;
use serde_json::json;

use crate::output::{self, Format};

/// The steps, in the order in which they run. Their serialised names are part of the JSON output.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Kubeconfig,
    Context,
    User,
    Exec,
    Command,
    Kuberc,
    Daemon,
    Store,
    Proxy,
    Connection,
    Certificate,
    Clock,
    Login,
    Credential,
    Authentication,
    #[serde(rename = "access")]
    Authorization,
}

/// An error, and the step under which it is reported.
pub struct StepError(pub Step, pub Error);

pub type StepResult<T = ()> = Result<T, StepError>;

impl Step {
    pub fn error(self, cause: impl Into<String>, hint: impl Into<String>) -> StepError {
        StepError(self, Error::permanent(cause).hint(hint))
    }

    /// Attributes the error of `result`, if any, to this step.
    pub fn check<T>(self, result: Result<T>) -> StepResult<T> {
        result.map_err(|error| StepError(self, error))
    }
}

pub struct Report {
    format: Format,
    pub context: Option<String>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    step: Step,
    result: Severity,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Ok,
    Warning,
    Broken,
}

impl Report {
    pub fn new(format: Format) -> Self {
        Self { format, context: None, findings: Vec::new() }
    }

    pub fn pass(&mut self, step: Step, detail: impl Into<String>) {
        self.add(step, Severity::Ok, detail.into(), None);
    }

    pub fn warn(&mut self, StepError(step, error): StepError) {
        self.add(step, Severity::Warning, error.message, error.hint);
    }

    pub fn fail(&mut self, StepError(step, error): StepError) {
        self.add(step, Severity::Broken, error.message, error.hint);
    }

    pub fn finish(self) -> Result<ExitCode> {
        let Self { format, context, findings } = self;
        let broken = findings.iter().find(|it| it.result == Severity::Broken).map(|it| it.step);
        let ok = broken.is_none();
        if format.is_json() {
            output::json(&json!({
                "context": context, "ok": ok, "first_broken": broken, "steps": findings,
            }))?;
        } else {
            output::line("")?;
            output::line(&match broken {
                Some(step) => format!("The first broken step is: {}.", serialized_name(step)),
                None => format!("Context {} works.", context.unwrap_or_default()),
            })?;
        }
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn add(&mut self, step: Step, result: Severity, detail: String, fix: Option<String>) {
        if !self.format.is_json() {
            let (result, step) = (serialized_name(result), serialized_name(step));
            // If stdout cannot be written, `finish` reports that.
            let _ = output::line(&format!("{result:9}{step:16}{detail}"));
            if let Some(fix) = &fix {
                let _ = output::line(&format!("{:25}fix: {fix}", ""));
            }
        }
        self.findings.push(Finding { step, result, detail, fix });
    }
}

fn serialized_name(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}
