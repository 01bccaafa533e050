//! What the agent does unasked: keep time, save, and wind down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kubecred_lifecycle::{Job, Task, Unsaved};
use kubecred_protocol::{Moment, Problem, StoreKind};
use kubecred_sources::{Source, source_named};

use crate::Mode;
use crate::agent::{Agent, State};
use crate::store::Contents;

/// A daemon with nothing to keep alive exits after this long without a request.
const IDLE_EXIT: Duration = Duration::from_mins(30);
/// Sleeps may not count a suspend, so a rolling login's deadline is looked at this often.
const SUSPEND_WATCH: Duration = Duration::from_secs(30);
const FORGET_EVERY: Duration = Duration::from_mins(1);
const SAVE_PAUSE: Duration = Duration::from_millis(250);
const SAVE_RETRY: Duration = Duration::from_secs(5);
/// How long a process that is ending waits for work that it can do without.
const CHECK_PATIENCE: Duration = Duration::from_secs(1);
const RENEWAL_PATIENCE: Duration = Duration::from_secs(3);

impl Agent {
    /// Returns when the daemon has been at rest for long enough to exit.
    pub async fn keep_time(self: Arc<Self>) {
        let mut forgotten_at = Moment::now();
        loop {
            let sleep = self.with(|state, now| {
                state.lifecycle.advance(now);
                if now > forgotten_at + FORGET_EVERY {
                    state.forget_orders();
                    forgotten_at = now;
                }
                state.alarm = state.lifecycle.next_deadline();
                match state.alarm.map(|alarm| alarm.since(now)) {
                    Some(wait) if state.lifecycle.has_rolling_login() => {
                        Some(wait.min(SUSPEND_WATCH))
                    }
                    Some(wait) => Some(wait),
                    None if self.must_stay(state) => Some(IDLE_EXIT),
                    None => {
                        Some((state.last_request + IDLE_EXIT).since(now)).filter(|it| !it.is_zero())
                    }
                }
            });
            let Some(sleep) = sleep else { return };
            let _ = tokio::time::timeout(sleep, self.earlier_deadline.notified()).await;
        }
    }

    fn must_stay(&self, state: &State) -> bool {
        let would_lose = self.store.kind() == StoreKind::Memory || state.save_failure.is_some();
        self.mode == Mode::Job
            || would_lose && state.lifecycle.holds_anything()
            || state.lifecycle.jobs_under_way().next().is_some()
    }

    /// Saves changes as they come, leaving most of the time to other work.
    pub async fn keep_saving(self: Arc<Self>) {
        loop {
            self.needs_saving.notified().await;
            let began = Instant::now();
            let pause = match self.save(Unsaved::Leases).await {
                Ok(()) => SAVE_PAUSE.max(began.elapsed() * 20),
                Err(_) => SAVE_RETRY,
            };
            let urgent = self.until(|state, _| {
                let is_urgent =
                    state.lifecycle.unsaved() == Unsaved::Logins && state.save_failure.is_none();
                is_urgent.then_some(()).ok_or(None)
            });
            let _ = tokio::time::timeout(pause, urgent).await;
        }
    }

    /// Returns once no change of this importance is unsaved.
    pub async fn save(self: &Arc<Self>, importance: Unsaved) -> Result<(), Problem> {
        // A task of its own, so that a caller hanging up cannot leave a save half done.
        let agent = self.clone();
        let saved = self.background.spawn(async move { agent.save_now(importance).await });
        saved.await.map_err(|error| Problem::passing(error.to_string()))?
    }

    async fn save_now(self: Arc<Self>, importance: Unsaved) -> Result<(), Problem> {
        let _one_at_a_time = self.saving.lock().await;
        let taken = self.with(|state, now| {
            let unsaved = Some(state.lifecycle.unsaved()).filter(|it| *it >= importance)?;
            let (lifecycle, failures) = (state.lifecycle.snapshot(now), state.failures.recent(now));
            Some((unsaved, Contents { salt: self.stretcher.salt, lifecycle, failures }))
        });
        let Some((unsaved, contents)) = taken else { return Ok(()) };
        let agent = self.clone();
        let written = tokio::task::spawn_blocking(move || agent.store.save(&contents)).await;
        let result = written.map_err(|error| Problem::passing(error.to_string())).flatten();
        self.with(|state, _| {
            if let Err(problem) = &result {
                state.lifecycle.keep_unsaved(unsaved);
                if state.save_failure.is_none() {
                    tracing::error!("{problem}");
                }
            }
            state.save_failure = result.clone().err();
        });
        if self.store.is_lost() {
            tracing::warn!("the store's folder was removed, so this daemon stops");
            self.stop_asked.notify_one();
        }
        result
    }

    /// Lets the work that makes or deletes tokens finish, then saves.
    pub async fn wind_down(self: &Arc<Self>, patience: Duration) {
        let began = Moment::now();
        let wait = |job: &Job| match job.task {
            Task::Check(_) => CHECK_PATIENCE,
            // The caller has a valid lease, and is kept waiting until this process ends.
            Task::Issue(Some(_))
                if source_named(&job.label.source).is_some_and(Source::can_abandon_issue) =>
            {
                RENEWAL_PATIENCE
            }
            _ => patience,
        };
        self.until(|state, now| {
            let ours: Vec<_> =
                state.lifecycle.jobs_under_way().filter(|it| !it.is_callers).cloned().collect();
            if let Some(deadline) =
                ours.iter().map(|job| began + wait(job)).max().filter(|it| now < *it)
            {
                return Err(Some(deadline));
            }
            state.closing = true;
            // The next process then backs off instead of waiting all over again.
            for job in ours.iter().filter(|job| matches!(job.task, Task::Issue(Some(_)))) {
                state.land(now, job, Err(Problem::passing("the renewal took too long")));
            }
            Ok(())
        })
        .await;
        let _ = self.save(Unsaved::Times).await;
    }
}
