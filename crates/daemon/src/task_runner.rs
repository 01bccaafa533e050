//! Runs the lifecycle's tasks, each by calling the matching operation of its source.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use kubecred_lifecycle::{SaveUrgency, Task, TaskKind, TaskOutput};
use kubecred_protocol::history::PARENT_TOKEN_DETAIL;
use kubecred_protocol::{
    Credential, Error, ErrorKind, Invocation, Key, Label, Replacement, Result, Revocation,
    RevocationAttempt, RevocationReason, Validity,
};
use kubecred_sources::{CallerSettings, LoginMethod, ParentCredentials, Source, TaskContext};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};

use crate::agent::Agent;
use crate::mode::Mode;
use crate::parent_credentials::parent_lease;
use crate::revocations::TaskRevocations;
use crate::shared_state::QueuedTask;

/// Keeps thousands of leases from opening thousands of connections.
const MAX_TASKS_PER_SERVER: usize = 32;
/// A last resort: each HTTP request has its own, much shorter, timeout.
const TASK_TIMEOUT: Duration = Duration::from_mins(3);

/// One of a server's [`MAX_TASKS_PER_SERVER`] permits. A task releases its permit while it waits
/// for a parent credential, whose own task may need a permit for the same server.
struct TaskPermit {
    agent: Arc<Agent>,
    limit: Arc<Semaphore>,
    held: Mutex<Option<OwnedSemaphorePermit>>,
    /// The id of the parent credential that the task has used.
    parent_token: OnceLock<String>,
}

impl TaskPermit {
    async fn acquire(agent: Arc<Agent>, limit: Arc<Semaphore>) -> Self {
        let held = Mutex::new(limit.clone().acquire_owned().await.ok());
        Self { agent, limit, held, parent_token: OnceLock::new() }
    }
}

#[async_trait]
impl ParentCredentials for TaskPermit {
    async fn credential(&self, parent: &Invocation) -> Result<Credential> {
        let mut held = self.held.lock().await;
        *held = None;
        let lease = parent_lease(&self.agent, parent).await;
        *held = self.limit.clone().acquire_owned().await.ok();
        let lease = lease?;
        self.parent_token.get_or_init(|| lease.id.clone());
        Ok(lease.credential.clone())
    }
}

/// Starts every task that is queued, and gives its result to the lifecycle.
pub async fn run_tasks(agent: Arc<Agent>, mut queue: mpsc::UnboundedReceiver<QueuedTask>) {
    let mut limits = HashMap::<_, Arc<Semaphore>>::new();
    while let Some(queued) = queue.recv().await {
        limits.retain(|_, limit| Arc::strong_count(limit) > 1);
        let label = &queued.task.label;
        let limit = limits.entry((label.source.clone(), label.server.clone()));
        let limit = limit.or_insert_with(|| Arc::new(Semaphore::new(MAX_TASKS_PER_SERVER)));
        let agent = agent.clone();
        let limit = limit.clone();
        tokio::spawn(async move {
            let permit = Arc::new(TaskPermit::acquire(agent.clone(), limit).await);
            // Boxed, so that each of thousands of tasks that wait for a permit stays small.
            let run = Box::pin(run_task(&agent, &queued, permit.clone()));
            let result = tokio::time::timeout(TASK_TIMEOUT, run).await;
            let server = &queued.task.label.server;
            let timed_out = |_| Error::transient(format!("{server} did not finish in time"));
            let result = result.map_err(timed_out).flatten();
            agent.state.update(|state, now| state.complete(now, &queued.task, result));
            agent.state.progress.notify_waiters();
        });
    }
}

/// A context with no login and no caller. What its source discards is queued under `login_key`.
pub fn new_context(agent: &Arc<Agent>, login_key: Key, label: &Label) -> TaskContext {
    let revocations =
        TaskRevocations { state: agent.state.clone(), login_key, label: label.clone() };
    TaskContext {
        http: agent.sources.http.clone(),
        caller: None,
        login: None,
        chain_id: String::new(),
        login_ends_at: None,
        old_lease_until: None,
        is_job_daemon: agent.mode == Mode::Run,
        parents: agent.clone(),
        revocations: Arc::new(revocations),
    }
}

async fn run_task(
    agent: &Arc<Agent>,
    queued: &QueuedTask,
    permit: Arc<TaskPermit>,
) -> Result<TaskOutput> {
    let task = &queued.task;
    let request = queued.lease_request.as_deref();
    let source = agent.sources.named(&task.label.source);
    let source =
        source.ok_or_else(|| Error::permanent("this version of kubecred has no such source"))?;
    check_policy(agent, task).await?;
    let mut context = TaskContext {
        caller: queued.caller.clone(),
        login: task.login.clone(),
        chain_id: task.chain_id.clone(),
        login_ends_at: task.login_ends_at,
        parents: permit.clone(),
        ..new_context(agent, task.login_key.unwrap_or(task.key), &task.label)
    };
    if matches!(task.kind, TaskKind::RenewLogin | TaskKind::VerifyLogin | TaskKind::Revoke(_)) {
        context.caller = context.caller.as_ref().map(CallerSettings::with_stored_routes);
    }
    // A task starts only after an attempt to save a new login. If that fails, the task still runs,
    // unless it would revoke a login that has been replaced.
    let saved = agent.saver.save(SaveUrgency::Now).await;
    let no_request = || Error::permanent("no call has asked for this token yet");
    match &task.kind {
        TaskKind::LogIn => {
            match &queued.login_request.as_ref().ok_or_else(no_request)?.login_method {
                Some(LoginMethod::Unattended(method)) => {
                    Ok(TaskOutput::Login(Box::new(method.log_in(&context).await?)))
                }
                _ => Err(no_request()),
            }
        }
        TaskKind::Issue { old_lease_until } => {
            let issuer =
                request.and_then(|request| request.issuer.as_ref()).ok_or_else(no_request)?;
            if issuer.consumes_login_token() {
                check_may_consume_login_token(agent, task).await?;
            }
            context.old_lease_until = *old_lease_until;
            let mut result = issuer.issue(&context).await?;
            if let (Ok(lease), Some(parent)) = (&mut result.lease, permit.parent_token.get()) {
                lease.details.insert(PARENT_TOKEN_DETAIL.into(), parent.clone());
            }
            Ok(TaskOutput::Issued(Box::new(result)))
        }
        TaskKind::Check(lease) => match &request.ok_or_else(no_request)?.checker {
            Some(checker) => checker.check(&context, lease).await.map(TaskOutput::Checked),
            None => Ok(TaskOutput::Checked(Validity::Valid)),
        },
        TaskKind::CheckBatch(leases) => {
            let checker = request
                .and_then(|request| request.batch_checker.as_ref())
                .ok_or_else(no_request)?;
            let leases: Vec<_> = leases.iter().map(|(_, lease)| lease.clone()).collect();
            checker.check_batch(&context, &leases).await.map(TaskOutput::CheckedBatch)
        }
        TaskKind::RenewLogin => {
            // A command that cannot save its login revokes the first token, and knows no other.
            if agent.mode == Mode::InProcess
                && context.login()?.replacement == Some(Replacement::Preferred)
            {
                saved?;
            }
            let renewer = source.login_renewer();
            let renewer =
                renewer.ok_or_else(|| Error::permanent("this login cannot be renewed"))?;
            Ok(TaskOutput::Login(Box::new(renewer.renew(&context).await?)))
        }
        TaskKind::VerifyLogin => verify_login(source, &context).await,
        TaskKind::Revoke(attempt) => revoke(agent, source, task, context, attempt, saved).await,
    }
}

/// Fails if the policy forbids the store or the task's login. A revocation is always allowed. The
/// error is transient, so that the login is kept and renewed again once the policy allows that.
async fn check_policy(agent: &Agent, task: &Task) -> Result<()> {
    if matches!(task.kind, TaskKind::Revoke(_)) {
        return Ok(());
    }
    let trust = task.login.as_ref().map(|login| login.trust.as_str());
    let allowed = agent.policy().await.and_then(|policy| policy.check_trust(trust));
    allowed.map_err(|error| Error { kind: ErrorKind::Transient, ..error })
}

/// Fails if a task must not consume its login's refresh token: the replacement could not be saved,
/// or a read-only store still needs the old token.
async fn check_may_consume_login_token(agent: &Agent, task: &Task) -> Result<()> {
    if read_only_store_needs_login(agent, task) {
        // A transient error leaves the current lease in use until it expires.
        let has_lease = matches!(task.kind, TaskKind::Issue { old_lease_until: Some(_) });
        let kind = if has_lease { ErrorKind::Transient } else { ErrorKind::LoginEnded };
        let message =
            "it was copied from a read-only folder, and renewing it would end the original";
        return Err(Error::new(kind, message));
    }
    // A daemon can hold the next token in memory until a save succeeds. A command cannot.
    if agent.mode == Mode::InProcess { agent.saver.check_writable().await } else { Ok(()) }
}

fn read_only_store_needs_login(agent: &Agent, task: &Task) -> bool {
    task.login.as_ref().is_some_and(|login| agent.store.shared_logins.contains(&login.id))
}

/// `saved` is the result of saving the login that replaces the one to be revoked.
async fn revoke(
    agent: &Agent,
    source: &dyn Source,
    task: &Task,
    context: TaskContext,
    attempt: &RevocationAttempt,
    saved: Result<()>,
) -> Result<TaskOutput> {
    let has_successor = match &attempt.reason {
        RevocationReason::LoggedOut => {
            agent.state.update(|state, _| state.lifecycle.view().login(&task.key).is_some())
        }
        reason => reason.ends_login(),
    };
    // A first token whose replacement is required is never served, so a restart does not need it.
    if has_successor && context.login()?.required_expiry().is_none() {
        if read_only_store_needs_login(agent, task) {
            return Ok(TaskOutput::Revoked(Revocation::Revoked(0)));
        }
        // Until its replacement is on disk, the old token is all that a restart would have.
        saved?;
    }
    let Some(revoker) = source.login_revoker() else {
        return Ok(TaskOutput::Revoked(Revocation::Unsupported));
    };
    let mut attempt = attempt.clone();
    Ok(match revoker.revoke(&context, &mut attempt).await {
        Ok(revocation) => TaskOutput::Revoked(revocation),
        Err(error) => TaskOutput::NotRevoked(attempt.tokens, error),
    })
}

/// Asks the server whether it accepts the login's token, and when that was issued. If the source
/// cannot ask, a login that renews without limit is renewed instead, which shows as much.
async fn verify_login(source: &dyn Source, context: &TaskContext) -> Result<TaskOutput> {
    let is_unlimited = context.login()?.renewal.is_some_and(|limits| !limits.has_limit());
    Ok(match (source.login_verifier(), source.login_renewer()) {
        (Some(verifier), _) => TaskOutput::Verified(verifier.verify(context).await?),
        (None, Some(renewer)) if is_unlimited => {
            TaskOutput::Login(Box::new(renewer.renew(context).await?))
        }
        (None, _) => TaskOutput::CannotVerify,
    })
}
