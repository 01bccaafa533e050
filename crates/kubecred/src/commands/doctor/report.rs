//! The results of `doctor`'s steps. Each is printed at once, so that a slow step can be seen.

use kubecred_protocol::{Error, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::output;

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
    /// This and the next are steps of the machine, not of a context.
    Policy,
    #[serde(rename = "static-token")]
    Token,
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
    prints_steps: bool,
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Ok,
    Warning,
    Broken,
}

impl Report {
    pub fn new(prints_steps: bool) -> Self {
        Self { prints_steps, context: None, findings: Vec::new() }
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

    /// Records the error of `result`, if any, as a broken step.
    pub fn ok_or_fail<T>(&mut self, result: StepResult<T>) -> Option<T> {
        result.map_err(|error| self.fail(error)).ok()
    }

    pub fn warning_count(&self) -> usize {
        self.problems().filter(|it| it.result == Severity::Warning).count()
    }

    pub fn has_problems(&self) -> bool {
        self.problems().next().is_some()
    }

    pub fn is_ok(&self) -> bool {
        self.first_broken().is_none()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "context": self.context,
            "ok": self.is_ok(),
            "first_broken": self.first_broken(),
            "steps": self.findings,
        })
    }

    pub fn print_conclusion(&self) -> Result<()> {
        output::line("")?;
        output::line(&match self.first_broken() {
            Some(step) => format!("The first broken step is: {}.", serialized_name(step)),
            None => format!("Context {} works.", self.context.as_deref().unwrap_or_default()),
        })
    }

    /// One line for the context, and then the steps that did not pass.
    pub fn print_summary(&self) {
        let worst = self.problems().map(|it| it.result).max().unwrap_or(Severity::Ok);
        let name = self.context.as_deref().unwrap_or_default();
        let _ = output::line(&format!("{:9}{name}", serialized_name(worst)));
        self.problems().for_each(|it| it.print(""));
    }

    /// The steps that did not pass. A warning about the store is left out: every context would
    /// repeat it, and the policy decides whether an unsealed store is a fault.
    fn problems(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|it| {
            !matches!((it.step, it.result), (_, Severity::Ok) | (Step::Store, Severity::Warning))
        })
    }

    fn first_broken(&self) -> Option<Step> {
        self.findings.iter().find(|it| it.result == Severity::Broken).map(|it| it.step)
    }

    fn add(&mut self, step: Step, result: Severity, detail: String, fix: Option<String>) {
        let finding = Finding { step, result, detail, fix };
        if self.prints_steps {
            finding.print(&serialized_name(result));
        }
        self.findings.push(finding);
    }
}

impl Finding {
    /// If stdout cannot be written, the command's last line reports that.
    fn print(&self, first_column: &str) {
        let _ = output::line(&format!(
            "{first_column:9}{:16}{}",
            serialized_name(self.step),
            self.detail
        ));
        if let Some(fix) = &self.fix {
            let _ = output::line(&format!("{:25}fix: {fix}", ""));
        }
    }
}

fn serialized_name(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}
