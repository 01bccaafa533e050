//! The last failure under each label, for `status`. Terraform hides a plugin's stderr, so this may
//! be the only place where a user can see it.

use std::collections::BTreeMap;
use std::time::Duration;

use kubecred_lifecycle::{Task, TaskKind, TaskOutput};
use kubecred_protocol::{Error, ErrorKind, FailureStatus, Label, Selection, Timestamp, printable};
use kubecred_sources::JOB_ACCOUNT;

const MAX_FAILURES: usize = 200;
const RETENTION: Duration = Duration::from_hours(24);
/// The same failure is logged at most this often. k9s and Lens call in a loop, which would push
/// everything else out of the log.
const REPEAT_LOG_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Failures {
    last: BTreeMap<Label, LastFailure>,
}

struct LastFailure {
    status: FailureStatus,
    logged_at: Timestamp,
}

impl Failures {
    pub fn record(&mut self, now: Timestamp, label: &Label, error: &Error) {
        let logged_at = match self.last.get(label) {
            Some(last) if last.status.error == *error && last.was_just_logged(now) => {
                last.logged_at
            }
            Some(_) | None => {
                let hint = error.hint.as_deref().map(|hint| format!("; {}", printable(hint)));
                tracing::warn!("{label}: {error}{}", hint.unwrap_or_default());
                now
            }
        };
        let status =
            FailureStatus { label: label.clone(), at: now, error: error.clone(), recovered: false };
        self.last.insert(label.clone(), LastFailure { status, logged_at });
        if self.last.len() > MAX_FAILURES
            && let Some(oldest) = self.last.values().min_by_key(|last| last.status.at)
        {
            self.last.remove(&oldest.status.label.clone());
        }
    }

    /// Forgets the failures that a task's success has made obsolete.
    pub fn forget_after_success(&mut self, task: &Task, output: &TaskOutput) {
        match output {
            // No request was sent, so the earlier failures still stand.
            TaskOutput::CannotVerify => return,
            // Discarding a token often follows the failure of a lease, which must stay.
            TaskOutput::Revoked(_) => return self.forget_label(&task.label),
            _ => {}
        }
        // Jobs share a label, so one job's success says nothing about another job's login.
        let is_one_login = task.login_key.is_some() && task.label.account != JOB_ACCOUNT;
        let is_check = matches!(
            task.kind,
            TaskKind::Check(_) | TaskKind::CheckBatch(_) | TaskKind::VerifyLogin
        );
        let login = task.label.without_scope();
        self.last.retain(|label, last| {
            let error = &last.status.error;
            // Checks run every few seconds, and show only that the server answers.
            let is_same_login = is_one_login && label.without_scope() == login;
            let is_obsolete =
                *label == task.label || is_same_login && (!is_check || error.is_transient());
            !is_obsolete || error.kind == ErrorKind::PasswordRejected
        });
    }

    /// Forgets the failures of all of an account's leases, after a new login.
    pub fn forget_account(&mut self, login: &Label) {
        self.last.retain(|label, _| label.without_scope() != login.without_scope());
    }

    pub fn forget_label(&mut self, label: &Label) {
        self.last.remove(label);
    }

    pub fn forget(&mut self, selection: &Selection) {
        self.last.retain(|label, _| !selection.matches(label));
    }

    pub fn recent(&self, now: Timestamp) -> Vec<FailureStatus> {
        let all = self.last.values().map(|last| &last.status);
        all.filter(|failure| now < failure.at + RETENTION).cloned().collect()
    }
}

impl LastFailure {
    fn was_just_logged(&self, now: Timestamp) -> bool {
        (self.logged_at..self.logged_at + REPEAT_LOG_INTERVAL).contains(&now)
    }
}

impl From<Vec<FailureStatus>> for Failures {
    fn from(stored: Vec<FailureStatus>) -> Self {
        let mut last = BTreeMap::new();
        for status in stored {
            last.insert(status.label.clone(), LastFailure { logged_at: status.at, status });
        }
        Self { last }
    }
}
