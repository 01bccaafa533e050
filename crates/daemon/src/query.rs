//! Running a source's query, such as a list of clusters, with a login that stays in the daemon.

use std::sync::Arc;

use kubecred_lifecycle::{Caller, LoginUnavailable};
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
                Err(LoginUnavailable::Wait(deadline)) => return Attempt::Wait(deadline),
                Err(LoginUnavailable::Needed(ended)) => Err(state.login_needed(&request, ended)),
                Err(LoginUnavailable::Failed(error)) => Err(error),
            })
        });
        let (login, chain_id) = login.await?.unzip();
        let context = TaskContext {
            caller: Some(request.caller.clone()),
            login: login.clone(),
            chain_id: chain_id.unwrap_or_default(),
            ..self.empty_context()
        };
        let result = self.background.spawn(async move { query.run(&context).await }).await;
        match (result.map_err(|error| Error::permanent(error.to_string()))?, key.zip(login)) {
            (Err(Error { kind: ErrorKind::LoginEnded, message, .. }), Some((key, login))) => {
                Err(self.update(|state, now| {
                    state.lifecycle.end_refused_login(now, key, &login, message.clone());
                    state.login_needed(&request, Some(message))
                }))
            }
            (result, _) => result,
        }
    }
}
