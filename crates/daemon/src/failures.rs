//! Each credential's last failure. Terraform hides a plugin's stderr, so this is where to look.

use std::collections::BTreeMap;
use std::time::Duration;

use kubecred_protocol::{FailureStatus, Kind, Label, Moment, Problem, Selection};

const KEPT: usize = 200;
const KEPT_FOR: Duration = Duration::from_hours(24);
/// k9s and Lens call in a loop, which must not push everything else out of the log.
const LOG_AGAIN: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Failures {
    last: BTreeMap<Label, (FailureStatus, Moment)>,
}

impl Failures {
    pub fn record(&mut self, now: Moment, label: &Label, problem: &Problem) {
        let repeated = self.last.get(label).filter(|(last, logged_at)| {
            last.problem == *problem && !last.recovered && now < *logged_at + LOG_AGAIN
        });
        let logged_at = repeated.map_or(now, |(_, logged_at)| *logged_at);
        if repeated.is_none() {
            let hint = problem.hint.as_deref().map(kubecred_protocol::printable);
            tracing::warn!(
                "{label}: {problem}{}",
                hint.map(|it| format!("; {it}")).unwrap_or_default()
            );
        }
        let failure = FailureStatus {
            label: label.clone(),
            at: now,
            problem: problem.clone(),
            recovered: false,
        };
        self.last.insert(label.clone(), (failure, logged_at));
        if self.last.len() > KEPT {
            let oldest =
                self.last.values().min_by_key(|(it, _)| it.at).map(|(it, _)| it.label.clone());
            oldest.and_then(|label| self.last.remove(&label));
        }
    }

    pub fn recover(&mut self, label: &Label) {
        if let Some((failure, _)) = self.last.get_mut(label) {
            // Jobs share a label, and one job's password does not mend another's.
            failure.recovered = failure.problem.kind != Kind::PasswordRejected;
        }
    }

    /// A new login mends whatever stood in the way of its leases.
    pub fn recover_account(&mut self, login: &Label) {
        for (failure, _) in self.last.values_mut() {
            failure.recovered |=
                Label { scope: login.scope.clone(), ..failure.label.clone() } == *login;
        }
    }

    pub fn forget(&mut self, selection: &Selection) {
        self.last.retain(|label, _| !selection.matches(label));
    }

    pub fn recent(&self, now: Moment) -> Vec<FailureStatus> {
        let all = self.last.values().map(|(failure, _)| failure);
        all.filter(|failure| now < failure.at + KEPT_FOR).cloned().collect()
    }
}

impl From<Vec<FailureStatus>> for Failures {
    fn from(stored: Vec<FailureStatus>) -> Self {
        Self {
            last: stored.into_iter().map(|it| (it.label.clone(), (it.clone(), it.at))).collect(),
        }
    }
}
