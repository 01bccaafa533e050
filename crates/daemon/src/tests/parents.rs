//! Tasks that wait for a parent credential from their own server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use clap::{Arg, ArgMatches};
use kubecred_os::Peer;
use kubecred_protocol::requests::CredentialResponse;
use kubecred_protocol::{Capabilities, Issued, Key, Result};
use kubecred_sources::{
    CommonFlags, CredentialRequest, IssueLease, IssueMethod, ParseContext, Source, Sources,
    TaskContext,
};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::fake_source::{label, lease};
use super::harness::{get, invocation, send};
use crate::agent::Agent;
use crate::mode::Mode;
use crate::session::Session;
use crate::store::Store;
use crate::task_runner::run_tasks;

/// `fake a/b/c` has the parent `fake a/b`, whose parent is `fake a`.
struct NestedSource;

impl Source for NestedSource {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        command.arg(Arg::new("path").required(true))
    }

    fn parse(
        &self,
        arguments: &ArgMatches,
        _: &CommonFlags,
        _: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let path: &String = arguments.get_one("path").unwrap();
        let method = IssueMethod::InDaemon(Arc::new(NestedIssuer(path.clone())));
        Ok(CredentialRequest::new(Key::builder("nested").part(path).finish(), label(path), method))
    }
}

struct NestedIssuer(String);

#[async_trait]
impl IssueLease for NestedIssuer {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if let Some((parent, _)) = self.0.rsplit_once('/') {
            context.parents.credential(&invocation(&format!("fake {parent}"))).await?;
        }
        Ok(lease(&self.0, Duration::from_hours(1)).into())
    }
}

#[tokio::test]
async fn more_tasks_than_permits_all_get_their_parents() {
    let sources = Sources::from_list(vec![Box::new(NestedSource)]);
    let (agent, tasks) = Agent::new(
        sources,
        Store::in_memory(None),
        Vec::new(),
        Arc::default(),
        Mode::User,
        Handle::current(),
    );
    tokio::spawn(run_tasks(agent.clone(), tasks));
    let call = |index| {
        let mut session = Session::new(agent.clone(), Peer::current());
        let request = get(&format!("fake root/{index}/leaf"), Capabilities::EXEC);
        async move { send(&mut session, request).await }
    };
    let calls: JoinSet<_> = (0..40).map(call).collect();
    let responses = tokio::time::timeout(Duration::from_secs(30), calls.join_all()).await.unwrap();
    assert!(responses.iter().all(|it| matches!(it, Ok(CredentialResponse::Ready { .. }))));
}
