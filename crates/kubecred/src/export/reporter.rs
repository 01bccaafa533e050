//! Reporting each problem of a running export once, and reporting when the problem is over.

use std::io::{self, IsTerminal, Write};

use kubecred_protocol::{Error, ErrorKind, ExportedLease, Timestamp, printable};

use super::contexts::Export;
use super::credential::known_expiry;
use crate::output;

pub struct Reporter {
    contexts: Vec<ContextReport>,
    has_reported_short_life: bool,
}

struct ContextReport {
    name: String,
    origin: String,
    expires_at: Option<Timestamp>,
    failure: Option<Failure>,
}

/// Failures of one kind are reported once, even if their messages differ.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Failure {
    LoginNeeded,
    Permanent,
    Other,
}

impl Reporter {
    pub fn new(export: &Export) -> Self {
        let contexts = export.contexts.iter().map(|context| {
            let (name, origin) = (context.name.clone(), context.origin());
            ContextReport { name, origin, expires_at: None, failure: None }
        });
        Self { contexts: contexts.collect(), has_reported_short_life: false }
    }

    pub fn report_lease(&mut self, index: usize, exported: &ExportedLease) {
        let (context, lease) = (&mut self.contexts[index], &exported.lease);
        context.expires_at = known_expiry(lease);
        if context.expires_at.is_some() && exported.is_too_short && !self.has_reported_short_life {
            self.has_reported_short_life = true;
            let life = output::duration(lease.expires_at.since(lease.issued_at));
            let (interval, ttl) = if lease.credential.client_certificate_data.is_some() {
                ("five minutes", "have the plugin issue certificates for 6m or more")
            } else {
                ("a minute", "use a --ttl of 2m or more")
            };
            let message = format!(
                "the credential for {} lasts only {life}, so it cannot be replaced {interval} before \
                 it expires; a running client takes that long to read it again, and may fail",
                context.name
            );
            warn(&Error::permanent(message).hint(format!(
                "{ttl}; if the server's limit is lower, ask for it to be raised; if your login is \
                 ending, log in again"
            )));
        }
        if let Some(error) = &exported.failure {
            return self.report_failure(index, error);
        }
        if self.contexts[index].failure.take().is_some()
            && self.failures_of_origin(index).count() == 0
        {
            print_line(&format!(
                "kubecred: the export of {} works again",
                self.contexts[index].origin
            ));
        }
    }

    pub fn report_failure(&mut self, index: usize, error: &Error) {
        let failure = match error.kind {
            ErrorKind::LoginNeeded | ErrorKind::LoginEnded => Failure::LoginNeeded,
            ErrorKind::Permanent => Failure::Permanent,
            _ => Failure::Other,
        };
        if !self.failures_of_origin(index).any(|reported| reported == failure) {
            let ContextReport { name, expires_at, .. } = &self.contexts[index];
            let expiry = expires_at.map(|at| {
                let verb = if Timestamp::now() < at { "expires" } else { "expired" };
                format!(", whose credential {verb} {}", output::relative(at))
            });
            let attempt = format!("cannot refresh {name}{}", expiry.unwrap_or_default());
            let hint = error.hint.as_ref().map(|hint| format!("{hint}; ")).unwrap_or_default();
            warn(&error.clone().context(attempt).hint(format!("{hint}the export keeps trying")));
        }
        self.contexts[index].failure = Some(failure);
    }

    /// The current failures of all contexts with the same origin as this one.
    fn failures_of_origin(&self, index: usize) -> impl Iterator<Item = Failure> {
        let origin = &self.contexts[index].origin;
        self.contexts.iter().filter(move |it| it.origin == *origin).filter_map(|it| it.failure)
    }
}

/// Prints a problem that does not end the export.
pub fn warn(error: &Error) {
    error.report().lines().for_each(print_line);
}

/// The command may have put the terminal in raw mode, where a line needs a carriage return.
fn print_line(text: &str) {
    let end = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
    let _ = io::stderr().write_all((printable(text) + end).as_bytes());
}
