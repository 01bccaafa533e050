//! Running a source's query, such as a list of clusters, with a login that stays in the daemon.

use std::sync::Arc;

use kubecred_lifecycle::{Caller, Decision};
use kubecred_protocol::{Error, ErrorKind, Line, Result, Timestamp};
use kubecred_sources::{SourceQuery, TaskContext};

use crate::agent::{Agent, Attempt};

impl Agent {
    /// Returns the encoded response.
    pub async fn run_query(self: &Arc<Self>, query: SourceQuery) -> Result<Line> {
        let caller = Caller::daemon(Timestamp::now());
        let parse = move || Ok((query.login_request()?, query));
        let (request, query) = self.file_reader.run(None, parse).await?;
        let request = self.derive_stored_keys(request).await;
        let key = request.spec.login_key();
        let login = self.wait_for(|state, now| {
            state.remember_login(&request);
            Attempt::Done(match state.lifecycle.use_login(now, &request.spec, &caller) {
                Ok(()) => Ok(key.and_then(|key| state.lifecycle.login(&key))),
                Err(Decision::Wait(deadline)) => return Attempt::Wait(deadline),
                Err(Decision::Fail(error)) => Err(error),
                Err(Decision::LoginNeeded(ended)) => Err(state.login_needed(&request, ended)),
                Err(Decision::HandOver | Decision::RunPlugin(_) | Decision::Serve { .. }) => {
                    Err(state.login_needed(&request, None))
                }
            })
        });
        let (login, chain_id) = login.await?.unzip();
        let context = TaskContext {
            caller: Some(request.caller.clone()),
            login: login.clone(),
            chain_id: chain_id.unwrap_or_default(),
            ..self.new_context(key.unwrap_or(request.spec.key), &request.spec.label)
        };
        let result = self.background.spawn(async move { query.run(&context).await }).await;
        match (result.map_err(|error| Error::permanent(error.to_string()))?, key.zip(login)) {
            (Err(error), Some((key, login))) if error.kind == ErrorKind::LoginEnded => {
                let reason = error.message.clone();
                Err(self.update(|state, now| {
                    state.lifecycle.record_refusal(now, key, &login, error);
                    state.login_needed(&request, Some(reason))
                }))
            }
            (result, _) => result,
        }
    }
}
