//! The list of sources, and parsing an invocation for the source that it names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use clap::{Args, FromArgMatches};
use kubecred_api::http::HttpPool;
use kubecred_protocol::requests::{Message, Request};
use kubecred_protocol::{
    Error, ExecInfo, Exported, Invocation, Key, KeyBuilder, Line, Result, Secret, variables,
};
use serde::{Deserialize, Serialize};

use crate::{
    CommonFlags, ContextId, CredentialRequest, ParseContext, ParseRequest, Policy, Source,
    TaskContext, oidc, rancher, service_account, wrap,
};

/// A parsed command line takes several kilobytes.
const MAX_CACHED_COMMAND_LINES: usize = 64;

type CommandLine = Arc<(clap::ArgMatches, CommonFlags)>;

/// Every source, and the state that they share. Clones share it too.
#[derive(Clone)]
pub struct Sources {
    list: Arc<[Box<dyn Source>]>,
    pub http: HttpPool,
    /// Shares its caches with the one in `list`, so that a query does not read the kubeconfig again.
    rancher: rancher::Rancher,
    /// Clients repeat the same few command lines, and parsing one is much of a warm call's work.
    command_lines: Arc<Mutex<HashMap<Key, CommandLine>>>,
}

impl Sources {
    /// kubecred's own sources, in the order of `kubecred --help`.
    pub fn new() -> Self {
        let rancher = rancher::Rancher::default();
        let sources = Self::from_list(vec![
            Box::new(rancher.clone()),
            Box::new(service_account::ServiceAccount::default()),
            Box::new(oidc::Oidc::default()),
            Box::new(wrap::Wrap),
        ]);
        Self { rancher, ..sources }
    }

    pub fn from_list(list: Vec<Box<dyn Source>>) -> Self {
        Self {
            list: list.into(),
            http: HttpPool::default(),
            rancher: rancher::Rancher::default(),
            command_lines: Arc::default(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Source> {
        self.list.iter().map(Box::as_ref)
    }

    /// The source that a label names.
    pub fn named(&self, name: &str) -> Option<&dyn Source> {
        self.iter().find(|source| source.name() == name)
    }

    /// A source's subcommand, with its own flags and the common ones.
    pub fn command(source: &dyn Source) -> clap::Command {
        source.define_command(CommonFlags::augment_args(clap::Command::new(source.command_name())))
    }

    /// Like [`ParseRequest::try_parse`], but an invalid command line is an error.
    pub fn parse(&self, invocation: &Invocation) -> Result<CredentialRequest> {
        self.try_parse(invocation, &[]).unwrap_or_else(|| Err(ParseContext::invalid_arguments()))
    }

    /// Like [`ParseRequest::try_parse`], for a request that will be answered. It asks for no longer
    /// a token than the policy allows. The lifetime is in the lease's key, so a lower limit gets a
    /// new lease.
    pub fn try_parse_under(
        &self,
        policy: &Policy,
        invocation: &Invocation,
    ) -> Result<Option<CredentialRequest>> {
        let max_ttl = policy.max_token_ttl().map(|(max, _)| max);
        let parsed = self.try_parse_with_limit(invocation, &[], max_ttl).transpose()?;
        let Some(request) = parsed else { return Ok(None) };
        policy.check_request(&request)?;
        Ok(Some(request))
    }

    fn try_parse_with_limit(
        &self,
        invocation: &Invocation,
        visited: &[ContextId],
        max_ttl: Option<Duration>,
    ) -> Option<Result<CredentialRequest>> {
        let source = self.source_for(invocation)?;
        let (matches, flags) = &*self.parse_command_line(source, invocation)?;
        let context = ParseContext { invocation, visited, parser: self };
        Some(build_request(source, matches, &CommonFlags { max_ttl, ..*flags }, &context))
    }

    /// Whether parsing this invocation may read a file.
    pub fn parse_reads_files(&self, invocation: &Invocation) -> bool {
        let Some(source) = self.source_for(invocation) else { return false };
        let command_line = self.parse_command_line(source, invocation);
        command_line.is_some_and(|parsed| source.parse_reads_files(&parsed.0, invocation))
    }

    /// Why a source's command line is invalid. A value may be a secret, so only a flag is named.
    pub fn usage_error(&self, invocation: &Invocation) -> Option<Error> {
        let command = Self::command(self.source_for(invocation)?);
        let error = command.try_get_matches_from(arguments(invocation)).err()?;
        let flag = error.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string);
        let flag = flag.as_deref().and_then(|text| text.split([' ', '=']).next());
        let flag = flag.filter(|text| text.starts_with("--")).map(|flag| format!(" ({flag})"));
        let cause = format!("{}{}", error.kind().as_str()?, flag.unwrap_or_default());
        let error = Error::permanent(format!("its arguments are wrong: {cause}"));
        Some(error.hint("run the exec entry's command by hand to see more"))
    }

    /// A request for the login that a CI job's variables supply, if they supply one.
    pub fn job_request(&self, invocation: &Invocation) -> Result<Option<CredentialRequest>> {
        self.iter().find_map(|source| source.job_request(invocation).transpose()).transpose()
    }

    /// Empties every cache that could hold a secret.
    pub fn clear_caches(&self) {
        self.command_lines.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.http.clear();
        self.iter().for_each(Source::clear_caches);
    }

    fn source_for(&self, invocation: &Invocation) -> Option<&dyn Source> {
        self.iter().find(|source| arguments(invocation).next() == Some(source.command_name()))
    }

    fn parse_command_line(
        &self,
        source: &dyn Source,
        invocation: &Invocation,
    ) -> Option<CommandLine> {
        let key =
            arguments(invocation).fold(Key::builder("command line"), KeyBuilder::part).finish();
        let mut cache = self.command_lines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(parsed) = cache.get(&key) {
            return Some(parsed.clone());
        }
        let matches = Self::command(source).try_get_matches_from(arguments(invocation)).ok()?;
        let flags = CommonFlags::from_arg_matches(&matches).ok()?;
        if cache.len() >= MAX_CACHED_COMMAND_LINES {
            cache.clear();
        }
        Some(cache.entry(key).or_insert(Arc::new((matches, flags))).clone())
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self::new()
    }
}

impl ParseRequest for Sources {
    fn try_parse(
        &self,
        invocation: &Invocation,
        visited: &[ContextId],
    ) -> Option<Result<CredentialRequest>> {
        self.try_parse_with_limit(invocation, visited, None)
    }
}

/// Has a source parse its arguments, and adds what is the same for every source.
fn build_request(
    source: &dyn Source,
    matches: &clap::ArgMatches,
    flags: &CommonFlags,
    context: &ParseContext<'_>,
) -> Result<CredentialRequest> {
    // Invalid lifetimes are refused even if the source asks for none.
    flags.requested_ttl()?;
    let exec_info = ExecInfo::parse(context.invocation.variable(variables::EXEC_INFO))?;
    let mut request = source.parse(matches, flags, context)?;
    request.spec.min_ttl = flags.min_ttl.unwrap_or_default();
    request.has_unverified_cluster |=
        exec_info.cluster().is_some_and(|cluster| cluster.insecure_skip_tls_verify == Some(true));
    if context.invocation.export_id.is_some() {
        request.spec.exported.get_or_insert(Exported::Shared);
    }
    Ok(CredentialRequest { output: flags.output, api_version: exec_info.api_version, ..request })
}

/// A question that a command asks a server through the daemon, so that the login's secret stays
/// in the daemon. Each source that has queries has a variant.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceQuery {
    Rancher(rancher::Query<rancher::AnyOperation>),
}

impl SourceQuery {
    /// A request that names the login to use. No lease is issued for it.
    pub fn login_request(&self, sources: &Sources) -> Result<CredentialRequest> {
        match self {
            Self::Rancher(query) => query.login_request(&sources.rancher.caches),
        }
    }

    /// What the query does, such as `delete tokens`, if a guarded login must have that approved.
    pub fn guarded_action(&self) -> Option<&'static str> {
        match self {
            Self::Rancher(query) => query.guarded_action(),
        }
    }

    /// Returns the encoded response, whose type depends on the query.
    pub async fn run(&self, context: &TaskContext) -> Result<Line> {
        match self {
            Self::Rancher(query) => query.run(context).await,
        }
    }
}

impl<O: rancher::Operation> Request for rancher::Query<O> {
    type Response = O::Response;

    fn into_message(self) -> Message<impl Serialize> {
        Message::Query(Box::new(SourceQuery::Rancher(self.into_any())))
    }
}

fn arguments(invocation: &Invocation) -> impl Iterator<Item = &str> {
    invocation.arguments.iter().map(Secret::expose)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OIDC: &str = "oidc --oidc-issuer-url=https://id.test --oidc-client-id=kube";

    fn reads_files(command_line: &str, variable: &str) -> bool {
        Sources::new().parse_reads_files(&Invocation {
            arguments: command_line.split(' ').map(Secret::from).collect(),
            variables: [(variable.to_owned(), "value".into())].into(),
            ..Invocation::default()
        })
    }

    #[test]
    fn a_call_that_names_no_file_is_parsed_on_the_answering_thread() {
        for command_line in
            ["token --server=r.test --cluster=local", OIDC, "oidc --ci", "wrap --key-file=f -- aws"]
        {
            assert!(!reads_files(command_line, "HOME"), "{command_line}");
        }
    }

    #[test]
    fn a_call_that_may_read_a_file_is_not() {
        for (command_line, variable) in [
            ("token --server=r.test --cacert=ca.pem", "HOME"),
            ("token --server=r.test", "KUBECRED_RANCHER_CACERTS"),
            ("token --server=r.test", "KUBECRED_RANCHER_PASSWORD_FILE"),
            (&format!("{OIDC} --certificate-authority=ca.pem"), "HOME"),
            (OIDC, "KUBECRED_OIDC_CLIENT_SECRET_FILE"),
            ("oidc --ci --id-token-file=token", "HOME"),
            ("service-account ci/deployer", "HOME"),
        ] {
            assert!(reads_files(command_line, variable), "{command_line} with {variable}");
        }
    }
}
