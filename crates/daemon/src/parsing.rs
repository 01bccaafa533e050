//! Parsing a caller's request without making other callers wait for its files.
//!
//! A file may be large, or on a network mount that hangs. So code that reads a file runs on a
//! thread of its own.

use kubecred_protocol::{Invocation, Result};
use kubecred_sources::{CredentialRequest, ParseContext, ParseRequest};

use crate::agent::Agent;

impl Agent {
    /// `None` if the arguments are not a valid command line of any source.
    pub async fn try_parse(&self, invocation: &Invocation) -> Result<Option<CredentialRequest>> {
        if !self.sources.parse_reads_files(invocation) {
            return self.sources.try_parse(invocation, &[]).transpose();
        }
        let (sources, owned) = (self.sources.clone(), invocation.clone());
        let parse = move || sources.try_parse(&owned, &[]).transpose();
        Box::pin(self.file_reader.run(Some(invocation), parse)).await
    }

    pub async fn parse(&self, invocation: &Invocation) -> Result<CredentialRequest> {
        self.try_parse(invocation).await?.ok_or_else(ParseContext::invalid_arguments)
    }
}
