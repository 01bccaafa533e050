//! Caches and renews any other exec plugin. The plugin runs in the caller, never in the daemon.

mod flags;
mod key;
mod named_paths;
mod plugin;
mod snapshot;

use std::sync::Arc;

use async_trait::async_trait;
use clap::Args;
use kubecred_protocol::{ExecInfo, Label, Lease, Result, Validity, variables};

use crate::kube_context::{CallerCluster, check_with_cluster};
use crate::{
    CheckLease, CommonFlags, CredentialRequest, IssueMethod, ParseContext, Source, TaskContext,
    parse_flags,
};
use flags::WrapFlags;
pub use plugin::ASSUMED_EXPIRY_DETAIL;
use plugin::WrappedPlugin;

pub struct Wrap;

impl Source for Wrap {
    fn name(&self) -> &'static str {
        "wrap"
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        WrapFlags::augment_args(command.next_display_order(0))
            .about("Cache and renew the credential of any other exec plugin")
            .after_help("Example:\n  kubecred wrap -- aws eks get-token --cluster-name prod")
            .mut_arg("ttl", |ttl| {
                ttl.help("How long to keep a credential that states no expiry [default: 5m]")
            })
    }

    fn parse(
        &self,
        arguments: &clap::ArgMatches,
        common: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let (flags, invocation) = (parse_flags::<WrapFlags>(arguments)?, context.invocation);
        let exec_info = ExecInfo::parse(invocation.variable(variables::EXEC_INFO))?;
        let cluster = exec_info.cluster();
        let inputs = key::key_inputs(&flags, common.ttl, cluster, invocation)?;
        let key = inputs.key_with(&inputs.files);
        let plugin = WrappedPlugin::new(flags, inputs, common.ttl, invocation);
        // A server's URL may have a password before an `@`.
        let server = cluster.and_then(|cluster| cluster.server.rsplit('@').next());
        let label = Label {
            source: self.name().into(),
            server: server.map_or_else(|| plugin.name(), str::to_owned),
            account: plugin.name(),
            scope: String::new(),
        };
        let mut request =
            CredentialRequest::new(key, label, IssueMethod::InCaller(Arc::new(plugin)));
        // The plugin's variables and arguments may hold passwords.
        request.key_derived_from_password = true;
        let Some(cluster) = cluster else { return Ok(request) };
        Ok(request.with_checker(Arc::new(WrapChecker(CallerCluster::new(cluster, invocation)))))
    }
}

/// Asks the caller's cluster about a lease.
struct WrapChecker(CallerCluster);

#[async_trait]
impl CheckLease for WrapChecker {
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        check_with_cluster(&context.http, &self.0.endpoint()?, &lease.credential).await
    }
}
