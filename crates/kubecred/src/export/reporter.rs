//! Reporting each problem of a running export once, and reporting when the problem is over.

use std::io::{self, IsTerminal, Write};
use std::mem;

use kubecred_protocol::{Error, ErrorKind, ExportedLease, Timestamp, printable};

use super::contexts::Export;
use super::credential::known_expiry;
use crate::exec_args::TokenEntry;
use crate::output;

pub struct Reporter {
    contexts: Vec<ContextReport>,
    has_reported_short_life: bool,
    has_reported_unknown_expiry: bool,
}

struct ContextReport {
    name: String,
    /// The Rancher server, or else the context's name. Contexts with one origin fail together.
    origin: String,
    expires_at: Option<Timestamp>,
    failure: Option<Failure>,
}

/// Failures of one kind are reported once, even if their messages differ.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Failure {
    LoginNeeded,
    Other,
}

impl Reporter {
    pub fn new(export: &Export) -> Self {
        let contexts = export.contexts.iter().map(|context| {
            let server =
                TokenEntry::parse(&context.source.arguments()).map(|it| it.server.to_string());
            let (name, origin) = (context.name.clone(), server.unwrap_or(context.name.clone()));
            ContextReport { name, origin, expires_at: None, failure: None }
        });
        Self {
            contexts: contexts.collect(),
            has_reported_short_life: false,
            has_reported_unknown_expiry: false,
        }
    }

    pub fn report_lease(&mut self, index: usize, exported: &ExportedLease) {
        let (context, lease) = (&mut self.contexts[index], &exported.lease);
        context.expires_at = known_expiry(lease);
        if context.expires_at.is_none() {
            if !mem::replace(&mut self.has_reported_unknown_expiry, true) {
                warn_of_unknown_expiry(&context.name);
            }
        } else if exported.is_too_short && !self.has_reported_short_life {
            self.has_reported_short_life = true;
            let life = output::duration(lease.expires_at.since(lease.issued_at));
            let message = format!(
                "the credential for {} lasts only {life}, so it cannot be replaced a minute before \
                 it expires; a running client reads its token file once a minute, and may fail",
                context.name
            );
            warn(&Error::permanent(message).hint(
                "use a --ttl of 2m or more; if the server's limit is lower, ask for it to be \
                 raised; if your login is ending, log in again",
            ));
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

/// A plugin may print a static secret, as one that reads a password manager does. Nothing in its
/// output tells that from a short-lived credential with no stated expiry, so it is not refused.
pub fn warn_of_unknown_expiry(context: &str) {
    let message =
        format!("the plugin of context {context} does not say when its credential expires");
    warn(&Error::permanent(message).hint(
        "if the plugin prints a long-lived secret, any copy of the export works until you revoke \
         that secret",
    ));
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
