use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::{Farewell, Unsaved};
use kubecred_protocol::{Asker, Call, LoggedOut, Problem, Selection};
use kubecred_sources::Placed;

use crate::agent::Agent;

/// After this the revocation goes on in the background, and the command says so.
const PATIENCE: Duration = Duration::from_mins(2);

impl Agent {
    /// Stops serving at once, then waits for the servers to revoke.
    pub async fn log_out(
        self: &Arc<Self>,
        selection: &Selection,
        force: bool,
        call: Option<&Call>,
    ) -> Vec<LoggedOut> {
        let wish = match call.and_then(|call| Some((Placed::read(call)?.ok()?, call))) {
            Some((placed, call)) => Some(self.wish(placed, call, Asker::Unattended).await),
            None if call.is_some() => return Vec::new(),
            None => None,
        };
        let only = wish.as_ref().and_then(|wish| wish.want.basis.key());
        let (farewells, deadline) = self.with(|state, now| {
            if let Some(wish) = &wish {
                state.keep_order(wish);
            }
            let farewells = state.lifecycle.log_out(now, selection, only);
            state.revocations.extend(farewells.iter().filter_map(|it| Some((it.job?, None))));
            (farewells, now + PATIENCE)
        });
        self.progress.notify_waiters();
        self.until(|state, now| {
            let is_awaited = |id| {
                state.lifecycle.is_revoking(id) && matches!(state.revocations.get(&id), Some(None))
            };
            let is_busy = farewells.iter().filter_map(|farewell| farewell.job).any(is_awaited)
                || state
                    .lifecycle
                    .jobs_under_way()
                    .any(|job| selection.matches(&job.label) && !job.is_callers);
            if is_busy && now < deadline { Err(Some(deadline)) } else { Ok(()) }
        })
        .await;
        let reports = self.with(|state, _| {
            let report = |Farewell { label, job }| {
                let unfinished = job.is_some_and(|id| state.lifecycle.is_revoking(id));
                let revoked = match job.and_then(|id| state.revocations.remove(&id)?) {
                    None if unfinished => {
                        Err(Problem::passing("the server has not finished revoking"))
                    }
                    result => result.unwrap_or(Ok(0)),
                };
                LoggedOut { label, revoked, pending: unfinished && !force }
            };
            let reports = farewells.into_iter().map(report).collect();
            if force {
                state.lifecycle.forget_revocations(selection);
            }
            state.failures.forget(selection);
            state.forget_orders();
            reports
        });
        let _ = self.save(Unsaved::Times).await;
        reports
    }
}
