//! Ending an export.

use std::sync::Arc;

use kubecred_lifecycle::TaskKind;

use crate::agent::{Agent, Attempt};

impl Agent {
    /// Returns once no token is being made for the export, so that its caller can revoke them all.
    pub async fn end_export(self: &Arc<Self>, id: &str) {
        let keys = self.update(|state, _| state.lifecycle.end_export(id));
        self.progress.notify_waiters();
        self.wait_for(|state, _| {
            let is_issuing = state.lifecycle.running_tasks().any(|task| {
                matches!(task.kind, TaskKind::Issue { .. }) && keys.contains(&task.key)
            });
            if is_issuing {
                return Attempt::Wait(None);
            }
            state.forget_unused_requests();
            Attempt::Done(())
        })
        .await;
    }

    pub fn forget_job_logins(&self, token_ids: &[String]) {
        self.update(|state, now| {
            state.lifecycle.forget_unattended_logins(now, token_ids);
            state.forget_unused_requests();
        });
    }
}
