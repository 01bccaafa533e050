//! An agent with the fake source, and typed requests to it.

use std::sync::Arc;

use kubecred_os::Peer;
use kubecred_protocol::requests::{
    CredentialResponse, GetCredential, Logout, LogoutResult, Request, SubmitLogin,
};
use kubecred_protocol::{
    Capabilities, Invocation, RequestEnvelope, ResponseEnvelope, Result, Secret, Selection,
};
use kubecred_sources::Sources;
use tokio::runtime::Handle;

use super::fake_source::{FakeSource, label, login, login_key};
use crate::agent::Agent;
use crate::mode::Mode;
use crate::session::{Session, handle};
use crate::store::Store;
use crate::task_runner::run_tasks;

pub struct Harness {
    pub agent: Arc<Agent>,
    pub source: FakeSource,
}

pub fn invocation(command_line: &str) -> Invocation {
    Invocation {
        arguments: command_line.split(' ').map(Secret::from).collect(),
        ..Invocation::default()
    }
}

pub fn with_proxy(command_line: &str, proxy: &str) -> Invocation {
    let variables = [("HTTPS_PROXY".to_owned(), proxy.into())].into();
    Invocation { variables, ..invocation(command_line) }
}

pub fn submit_login(account: &str, id: &str) -> SubmitLogin {
    SubmitLogin {
        key: login_key(account),
        label: label(account),
        result: Ok(login(id)),
        invocation: Invocation::default(),
        command: Some("kubecred login fake".into()),
        confirm: None,
    }
}

pub fn get(command_line: &str, capabilities: Capabilities) -> GetCredential {
    GetCredential { invocation: invocation(command_line), capabilities }
}

pub async fn send<R: Request>(session: &mut Session, request: R) -> Result<R::Response> {
    let request: RequestEnvelope<_> =
        serde_json::from_slice(&RequestEnvelope::encode(request)?).unwrap();
    match ResponseEnvelope::decode(&handle(session, request.message).await) {
        Some(ResponseEnvelope::Ok(response)) => Ok(response),
        Some(ResponseEnvelope::Err(error)) => Err(error),
        _ => panic!("the response is not of the request's type"),
    }
}

impl Harness {
    pub fn new(mode: Mode) -> Self {
        let source = FakeSource::default();
        let sources = Sources::from_list(vec![Box::new(source.clone())]);
        let (agent, tasks) = Agent::new(
            sources,
            Store::in_memory(None),
            Vec::new(),
            Arc::default(),
            mode,
            Handle::current(),
        );
        tokio::spawn(run_tasks(agent.clone(), tasks));
        Self { agent, source }
    }

    pub fn session(&self) -> Session {
        Session::new(self.agent.clone(), Peer::current())
    }

    /// Sends one request on a new connection.
    pub async fn send<R: Request>(&self, request: R) -> Result<R::Response> {
        send(&mut self.session(), request).await
    }

    pub async fn log_in(&self, id: &str) {
        self.send(submit_login("ann", id)).await.unwrap();
    }

    /// The token that `kubecred-exec` would print.
    pub async fn token(&self, command_line: &str) -> Result<String> {
        match self.send(get(&format!("{command_line} -o token"), Capabilities::EXEC)).await? {
            CredentialResponse::Ready { output, .. } => Ok(output.expose().trim().to_owned()),
            _ => panic!("no token is ready"),
        }
    }

    pub async fn log_out(&self, invocation: Invocation) -> LogoutResult {
        let request = Logout {
            selection: Selection::default(),
            only_own_job: false,
            force: false,
            invocation,
            secrets: Vec::new(),
        };
        self.send(request).await.unwrap().remove(0)
    }
}
