//! Caches and renews another exec plugin. The plugin runs in the caller, never in the daemon.

mod flags;
mod plugin;

use std::sync::Arc;

use async_trait::async_trait;
use clap::Args;
use kubecred_protocol::{
    ExecInfo, Invocation, Key, Label, Lease, Result, Secret, Validity, variables,
};

use crate::kube_context::{CallerCluster, check_with_cluster};
use crate::{
    CheckLease, CommonFlags, CredentialRequest, IssueMethod, ParseContext, Source, TaskContext,
    parse_flags, to_json,
};
use flags::WrapFlags;
pub use plugin::{ASSUMED_EXPIRY_DETAIL, PRINTS_V1_DETAIL, WrappedPlugin};

pub struct Wrap;

impl Source for Wrap {
    fn name(&self) -> &'static str {
        "wrap"
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        WrapFlags::augment_args(command.next_display_order(0))
            .about("Cache and renew the credential of another exec plugin")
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
        let flags = parse_flags::<WrapFlags>(arguments)?;
        let invocation = context.invocation;
        let exec_info = ExecInfo::parse(invocation.variable(variables::EXEC_INFO))?;
        let cluster = exec_info.cluster();
        let plugin = WrappedPlugin {
            wrap_arguments: invocation.arguments.clone(),
            command: flags.command,
            exec_env: invocation.exec_env.clone(),
            exec_info: invocation.variable(variables::EXEC_INFO).map(Secret::from),
            key_files: flags.key_file.iter().map(|path| invocation.path(path)).collect(),
            ttl: common.ttl,
            timeout: flags.timeout,
            install_hint: flags.install_hint,
        };
        let key = lease_key(&plugin, &exec_info, invocation.plugin_key);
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
        let Some(cluster) = cluster else {
            // A script that calls twice has not got a 401. Only a client sets the variable.
            request.spec.repeat_means_refused = invocation.variable(variables::EXEC_INFO).is_some();
            return Ok(request);
        };
        Ok(request.with_checker(Arc::new(WrapChecker(CallerCluster::new(cluster, invocation)))))
    }

    fn parse_reads_files(&self, _: &clap::ArgMatches, _: &Invocation) -> bool {
        false
    }
}

/// The daemon serves no lease whose `plugin_key` is `None`: it asks the caller for the key.
fn lease_key(plugin: &WrappedPlugin, exec_info: &ExecInfo, plugin_key: Option<Key>) -> Key {
    let mut key = Key::builder("wrapped plugin")
        .optional_part(plugin_key.map(|key| key.0))
        .optional_part(plugin.ttl.map(|ttl| ttl.as_secs().to_le_bytes()))
        .optional_part(exec_info.cluster().map(to_json).as_ref().map(Secret::expose))
        // A client that names no version gets the plugin's own, which only such a run shows.
        .part([u8::from(plugin.exec_info.is_some())]);
    for (name, value) in &plugin.exec_env {
        key = key.part("variable").part(name).part(value.expose());
    }
    for word in &plugin.command {
        key = key.part("word").part(word);
    }
    key.finish()
}

/// Asks the caller's cluster about a lease.
struct WrapChecker(CallerCluster);

#[async_trait]
impl CheckLease for WrapChecker {
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        check_with_cluster(&context.http, &self.0.endpoint()?, &lease.credential).await
    }
}
