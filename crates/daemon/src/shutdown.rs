//! Finishing the running tasks before the process exits.

use std::time::Duration;

use kubecred_lifecycle::{SaveUrgency, Task, TaskKind};
use kubecred_protocol::{Component, Error, Result, RevocationReason, Timestamp};

use crate::agent::Agent;
use crate::shared_state::Attempt;
use crate::state::State;

/// The timeouts of tasks that can be interrupted without losing anything. They are short, because
/// without a daemon kubectl waits until the process has exited.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a request to stop waits for a login's renewal that might not be saved.
const UNSAVED_RENEWAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Fails if stopping now would lose a login, or undo a logout.
pub async fn check_can_stop(agent: &Agent) -> Result<()> {
    if agent.store.is_lock_deleted() {
        return Ok(());
    }
    if agent.saver.check_writable().await.is_err() {
        let is_busy =
            |state: &State| state.lifecycle.running_tasks().any(|task| task.login.is_some());
        agent.state.wait_while(UNSAVED_RENEWAL_TIMEOUT, is_busy).await;
    }
    agent.saver.save(SaveUrgency::Now).await.map_err(|error| {
        let hint = format!(
            "fix that and try again; to lose the change instead, end process {}",
            std::process::id()
        );
        let refusal =
            "the daemon was not stopped, as a change to your logins is only in its memory";
        error.context(refusal).hint(hint).component(Component::Store)
    })
}

/// Waits up to `timeout` for the tasks that create or revoke tokens, then saves.
pub async fn shut_down(agent: &Agent, timeout: Duration) {
    let started = Timestamp::now();
    let finished = agent.state.wait_for(|state, now| {
        let running = state.lifecycle.running_tasks().filter(|task| !task.runs_in_caller);
        let running: Vec<_> = running.cloned().collect();
        let deadlines =
            running.iter().map(|task| started + interrupt_after(state, task).unwrap_or(timeout));
        if let Some(deadline) = deadlines.max().filter(|deadline| now < *deadline) {
            return Attempt::Wait(Some(deadline));
        }
        state.is_shutting_down = true;
        // A recorded failure makes the next process back off, and not wait for the same server.
        for task in &running {
            if !is_lease_renewal(task) && !verifies_in_background(state, task) {
                continue;
            }
            let message = format!("{} took too long to answer", task.label.server);
            state.complete(now, task, Err(Error::transient(message)));
        }
        Attempt::Done(())
    });
    finished.await;
    // An unchanged store is not saved, so write `login-ends.json` here in case it is missing.
    if agent.saver.save(SaveUrgency::AtExit).await.is_ok() {
        agent.store.save_login_ends(&agent.login_ends());
    }
}

/// `None` if the task should be allowed to finish.
fn interrupt_after(state: &State, task: &Task) -> Option<Duration> {
    if matches!(task.kind, TaskKind::Check(_) | TaskKind::CheckBatch(_)) {
        return Some(CHECK_TIMEOUT);
    }
    if verifies_in_background(state, task) || revokes_unused_tokens(task) {
        return Some(RENEWAL_TIMEOUT);
    }
    let issuer = state.requests.of_lease(&task.key)?.issuer.as_ref()?;
    (is_lease_renewal(task) && issuer.is_safe_to_interrupt()).then_some(RENEWAL_TIMEOUT)
}

/// Whether the task replaces a lease that can still be served.
fn is_lease_renewal(task: &Task) -> bool {
    matches!(task.kind, TaskKind::Issue { old_lease_until: Some(_) })
}

/// Whether the task is a verification that no caller needs: the login has most likely ended, or it
/// works and only waits for its first token's replacement.
fn verifies_in_background(state: &State, task: &Task) -> bool {
    let active = state.lifecycle.view().login(&task.key);
    matches!(task.kind, TaskKind::VerifyLogin)
        && active.is_none_or(|(login, _)| login.replacement.is_some())
}

/// Whether the task revokes tokens that nobody was given. The next process continues that.
fn revokes_unused_tokens(task: &Task) -> bool {
    let TaskKind::Revoke(attempt) = &task.kind else { return false };
    match attempt.reason {
        RevocationReason::Discarded | RevocationReason::RepliesLost(_) => true,
        RevocationReason::Renewed => task.uses_first_token(),
        _ => false,
    }
}
