//! Runs the lifecycle's jobs at their sources.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::{Job, Outcome, Task, Unsaved};
use kubecred_protocol::{Kind, Moment, Problem, Retirement, Verdict, printable};
use kubecred_sources::{Issued, Work, source_named};
use tokio::sync::Semaphore;

use crate::Mode;
use crate::agent::{Agent, State};
use crate::credential::AgentBroker;

/// Keeps thousands of leases from opening thousands of connections.
const JOBS_PER_SERVER: usize = 32;
/// A backstop. Each request has its own, much shorter, limit.
const JOB_TIMEOUT: Duration = Duration::from_mins(3);

impl Agent {
    pub fn start(self: &Arc<Self>, state: &mut State, job: Job) {
        let work = Work {
            order: state.orders.get(&job.key).map(|placed| placed.order.clone()),
            login: job.login.clone(),
            chain: job.chain.clone(),
            not_after: job.not_after,
            predecessor_until: if let Task::Issue(until) = job.task { until } else { None },
            ..self.blank_work()
        };
        let lane = state.lanes.entry((job.label.source.clone(), job.label.server.clone()));
        let lane = lane.or_insert_with(|| Arc::new(Semaphore::new(JOBS_PER_SERVER))).clone();
        let agent = self.clone();
        self.background.spawn(async move {
            let _turn = lane.acquire().await;
            let result = tokio::time::timeout(JOB_TIMEOUT, agent.perform(&job, &work)).await;
            let timed_out =
                || Problem::passing(format!("{} did not finish in time", job.label.server));
            let result = result.unwrap_or_else(|_| Err(timed_out()));
            agent.with(|state, now| state.land(now, &job, result));
            agent.progress.notify_waiters();
        });
    }

    pub fn blank_work(self: &Arc<Self>) -> Work {
        Work {
            order: None,
            login: None,
            chain: String::new(),
            not_after: None,
            predecessor_until: None,
            brief: self.mode == Mode::Job,
            broker: Arc::new(AgentBroker(self.clone())),
        }
    }

    async fn perform(self: &Arc<Self>, job: &Job, work: &Work) -> Result<Outcome, Problem> {
        let source = source_named(&job.label.source)
            .ok_or_else(|| Problem::lasting("this version of kubecred has no such source"))?;
        // A new login is saved before it is used. If it cannot be, work goes on, except that the
        // token which the store still has must not be given up.
        let saved = self.save(Unsaved::Logins).await;
        match &job.task {
            Task::Establish => source.establish(work).await.map(Outcome::Login),
            Task::Roll => {
                either_way(self.mode, work, |work| async move { source.roll(&work).await })
                    .await
                    .map(Outcome::Login)
            }
            Task::Issue(_) => {
                let Issued { lease, login } = source.issue(work).await?;
                match (lease, login.map(Box::new)) {
                    (Err(problem), Some(login)) => Ok(Outcome::Spent(problem, login)),
                    (lease, login) => Ok(Outcome::Lease(lease?, login)),
                }
            }
            Task::Check(lease) => source.check(work, lease).await.map(Outcome::Verdict),
            Task::Retire(Retirement::Rolled) if self.store.is_copy() => Ok(Outcome::Retired(0)),
            Task::Retire(why) => {
                if !matches!(why, Retirement::LoggedOut(_)) {
                    saved?;
                }
                either_way(self.mode, work, |work| async move { source.retire(&work, why).await })
                    .await
                    .map(Outcome::Retired)
            }
        }
    }
}

/// Tries the latest caller's way to the network, then the login's own: one call from a shell with
/// the wrong proxy must not cost a login its renewal or its revocation.
async fn either_way<T, F>(
    mode: Mode,
    work: &Work,
    attempt: impl Fn(Work) -> F,
) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    match attempt(work.clone()).await {
        Err(problem)
            if problem.kind == Kind::Passing && work.order.is_some() && mode == Mode::Daemon =>
        {
            attempt(Work { order: None, ..work.clone() }).await.or(Err(problem))
        }
        result => result,
    }
}

impl State {
    pub fn land(&mut self, now: Moment, job: &Job, result: Result<Outcome, Problem>) {
        let label = &job.label;
        let life = |end: Option<Moment>| {
            end.map_or("ever".into(), |it| format!("{}s", it.since(now).as_secs()))
        };
        match &result {
            Ok(Outcome::Login(login)) => {
                tracing::info!(
                    "{label}: holding login {} for {}",
                    printable(&login.id),
                    life(login.expires_at)
                );
            }
            Ok(Outcome::Lease(lease, _)) => {
                tracing::info!(
                    "{label}: new lease {} for {}",
                    printable(&lease.id),
                    life(Some(lease.expires_at))
                );
            }
            Ok(Outcome::Verdict(Verdict::Good)) => tracing::debug!("{label}: the lease is good"),
            Ok(Outcome::Verdict(verdict)) => tracing::info!("{label}: the lease is {verdict:?}"),
            Ok(Outcome::Retired(count)) => tracing::info!("{label}: revoked {count} tokens"),
            Err(problem) | Ok(Outcome::Spent(problem, _)) => {
                self.failures.record(now, label, problem);
            }
        }
        if !matches!(result, Err(_) | Ok(Outcome::Spent(..))) {
            self.failures.recover(label);
        }
        if let Some(awaited) = self.revocations.get_mut(&job.id) {
            *awaited = Some(match &result {
                Ok(Outcome::Retired(count)) => Ok(*count),
                other => other.as_ref().map(|_| 0).map_err(Clone::clone),
            });
        }
        self.lifecycle.land(now, job.id, result);
    }
}
