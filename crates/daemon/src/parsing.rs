//! Parsing a caller's request without making other callers wait for its files.
//!
//! A file may be large, or on a network mount that hangs. So whatever reads one runs on a thread of
//! its own.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kubecred_protocol::{Error, Invocation, Result};
use kubecred_sources::{CredentialRequest, ParseContext, ParseRequest};

use crate::agent::Agent;

const FILE_TIMEOUT: Duration = Duration::from_mins(1);

impl Agent {
    /// `None` if the arguments are not a valid command line of any source.
    pub async fn try_parse(&self, invocation: &Invocation) -> Result<Option<CredentialRequest>> {
        if let Ok(parsed) = self.sources.try_parse_without_files(invocation) {
            return parsed.transpose();
        }
        let (sources, owned) = (self.sources.clone(), invocation.clone());
        let parse = move || sources.try_parse(&owned, &[]).transpose();
        Box::pin(read_files(Some(invocation), parse)).await
    }

    pub async fn parse(&self, invocation: &Invocation) -> Result<CredentialRequest> {
        self.try_parse(invocation).await?.ok_or_else(ParseContext::invalid_arguments)
    }
}

/// Runs `work` on another thread. A thread that waits for a file cannot be cancelled, so equal
/// invocations take turns: a client that keeps retrying occupies one thread, not one for each try.
pub async fn read_files<T: Send + 'static>(
    invocation: Option<&Invocation>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turns = invocation.map(turns_of).unwrap_or_default();
    let run = async {
        let turn = turns.lock_owned().await;
        let finished = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        finished.await.map_err(|error| Error::permanent(error.to_string()))?
    };
    tokio::time::timeout(FILE_TIMEOUT, run).await.map_err(|_| {
        Error::transient("a file that this call needs could not be read within a minute")
            .hint("check whether a network mount hangs, such as the one with your kubeconfig")
    })?
}

/// The lock that all invocations share which name the same files.
fn turns_of(invocation: &Invocation) -> Arc<tokio::sync::Mutex<()>> {
    static IN_USE: Mutex<BTreeMap<u64, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let mut hasher = DefaultHasher::new();
    for text in invocation.arguments.iter().chain(invocation.variables.values()) {
        text.expose().hash(&mut hasher);
    }
    (&invocation.directory, invocation.environment_digest).hash(&mut hasher);
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    in_use.retain(|_, turns| Arc::strong_count(turns) > 1);
    in_use.entry(hasher.finish()).or_default().clone()
}
