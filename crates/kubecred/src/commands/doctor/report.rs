//! The steps' results, printed as they come so that a slow step can be seen.

use std::process::ExitCode;

use kubecred_protocol::Problem;
use serde::Serialize;
use serde_json::json;

use crate::output::{self, Format};

/// In the order in which they are taken.
#[derive(Clone, Copy, Debug)]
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
    Access,
}

pub struct Broken(pub Step, pub Problem);

pub trait OrBroken<T> {
    fn or_broken(self, step: Step) -> Result<T, Broken>;
}

impl<T> OrBroken<T> for Result<T, Problem> {
    fn or_broken(self, step: Step) -> Result<T, Broken> {
        self.map_err(|problem| Broken(step, problem))
    }
}

impl Step {
    pub fn broken(self, cause: impl Into<String>, fix: impl Into<String>) -> Broken {
        Broken(self, Problem::lasting(cause).hint(fix))
    }
}

pub struct Report {
    format: Format,
    pub context: Option<String>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    step: String,
    result: &'static str,
    detail: String,
    fix: Option<String>,
}

const BROKEN: &str = "broken";

impl Report {
    pub fn new(format: Format) -> Self {
        Self { format, context: None, findings: Vec::new() }
    }

    pub fn pass(&mut self, step: Step, detail: impl Into<String>) {
        self.add(step, "ok", detail.into(), None);
    }

    pub fn warn(&mut self, step: Step, problem: Problem) {
        self.add(step, "warning", problem.message, problem.hint);
    }

    pub fn fail(&mut self, Broken(step, problem): Broken) {
        // A kubeconfig's errors have the next step after their last semicolon.
        let (detail, fix) = match (problem.hint, problem.message.rsplit_once("; ")) {
            (None, Some((cause, fix))) => (cause.to_owned(), Some(fix.to_owned())),
            (hint, _) => (problem.message, hint),
        };
        self.add(step, BROKEN, detail, fix);
    }

    pub fn finish(self) -> Result<ExitCode, Problem> {
        let broken = self.findings.iter().find(|it| it.result == BROKEN).map(|it| &it.step);
        if self.format.is_json() {
            output::json(&json!({
                "context": self.context,
                "ok": broken.is_none(),
                "first_broken": broken,
                "steps": self.findings,
            }))?;
        } else {
            output::line("")?;
            output::line(&match broken {
                Some(step) => format!("The first broken step is: {step}."),
                None => format!("Context {} works.", self.context.as_deref().unwrap_or_default()),
            })?;
        }
        Ok(if broken.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn add(&mut self, step: Step, result: &'static str, detail: String, fix: Option<String>) {
        let step = format!("{step:?}").to_lowercase();
        if !self.format.is_json() {
            // An output that cannot be written fails `finish` too.
            let _ = output::line(&format!("{result:9}{step:16}{detail}"));
            if let Some(fix) = &fix {
                let _ = output::line(&format!("{:25}fix: {fix}", ""));
            }
        }
        self.findings.push(Finding { step, result, detail, fix });
    }
}
