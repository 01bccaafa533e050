//! Running a source's query, such as a list of clusters, with a login that stays in the daemon.

use std::sync::Arc;

use kubecred_lifecycle::{Caller, Decision};
use kubecred_protocol::{Error, ErrorKind, Line, Login, Result, Timestamp};
use kubecred_sources::{CredentialRequest, SourceQuery, TaskContext};

use crate::agent::Agent;
use crate::login_messages::login_needed;
use crate::shared_state::Attempt;
use crate::task_runner::new_context;

/// Returns the query, and a request that names its login.
pub async fn parse_query(
    agent: &Agent,
    query: SourceQuery,
) -> Result<(SourceQuery, Arc<CredentialRequest>)> {
    let sources = agent.sources.clone();
    let parse = move || Ok((query.login_request(&sources)?, query));
    let (request, query) = agent.parser.file_reader.run(None, parse).await?;
    Ok((query, agent.parser.derive_stored_keys(request).await))
}

/// Returns the encoded response.
pub async fn run_query(
    agent: &Arc<Agent>,
    query: Arc<SourceQuery>,
    request: Arc<CredentialRequest>,
) -> Result<Line> {
    let caller = Caller::daemon(Timestamp::now());
    let policy = agent.policy().await?;
    policy.check_trust(request.spec.required_trust.as_deref())?;
    let key = request.spec.login_key();
    let login = agent.state.wait_for(|state, now| {
        state.requests.remember_login(&request);
        Attempt::Done(match state.lifecycle.use_login(now, &request.spec, &caller) {
            Ok(()) => Ok(key.and_then(|key| state.lifecycle.view().login(&key))),
            Err(Decision::Wait(deadline)) => return Attempt::Wait(deadline),
            Err(Decision::Fail(error)) => Err(error),
            Err(Decision::LoginNeeded(ended)) => Err(login_needed(state, &request, ended)),
            Err(Decision::HandOver | Decision::RunPlugin(_) | Decision::Serve { .. }) => {
                Err(login_needed(state, &request, None))
            }
        })
    });
    let (login, chain_id) = login.await?.unzip();
    policy.check_trust(login.as_ref().map(|login| login.trust.as_str()))?;
    let context = TaskContext {
        caller: Some(request.caller.clone()),
        login: login.clone(),
        chain_id: chain_id.unwrap_or_default(),
        ..new_context(agent, key.unwrap_or(request.spec.key), &request.spec.label)
    };
    let running = query.clone();
    let result = agent.background.spawn(async move { running.run(&context).await }).await;
    match (result.map_err(|error| Error::permanent(error.to_string()))?, key.zip(login)) {
        (Err(error), Some((key, login))) if error.kind == ErrorKind::LoginEnded => {
            // A renewal may have deleted the token while the query used it.
            let current = agent.state.update(|state, _| state.lifecycle.view().login(&key));
            if current.is_some_and(|(current, _)| is_successor(&current, &login)) {
                return Box::pin(run_query(agent, query, request)).await;
            }
            let reason = error.message.clone();
            Err(agent.state.update(|state, now| {
                state.lifecycle.record_refusal(now, key, &login, error);
                login_needed(state, &request, Some(reason))
            }))
        }
        (result, _) => result,
    }
}

fn is_successor(current: &Login, old: &Login) -> bool {
    current.id != old.id && current.identity == old.identity
}
