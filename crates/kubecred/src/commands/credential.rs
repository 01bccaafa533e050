//! The commands that print a credential: `token`, `service-account`, `oidc` and `wrap`.

use std::io::{self, IsTerminal};

use kubecred_console::held_stderr;
use kubecred_login::NoPrompter;
use kubecred_plugin::{current_invocation, print_credential, renewal};
use kubecred_protocol::requests::{BeginRenewal, GetCredential, RenewalResponse, SubmitLease};
use kubecred_protocol::{Capabilities, Connection, Error, Result, variables};
use kubecred_sources::Sources;

use crate::client::wrapped_plugin::PluginRun;
use crate::client::{self, DaemonClient};
use crate::config::{Alias, resolve_server};
use crate::exec_args::{flag, set_flag};
use crate::terminal::Terminal;

pub fn print(arguments: &[String]) -> Result<()> {
    held_stderr::hold_during(|| get_and_print(arguments))
}

fn get_and_print(arguments: &[String]) -> Result<()> {
    let arguments = &expand_alias(arguments)?;
    let (mut client, invocation) = (DaemonClient::new(), current_invocation(arguments));
    let output = client::get_credential(&mut client, &invocation, &Terminal::open()?)?;
    print_credential(&output.text, output.start_renewal, arguments)
}

/// Replaces an alias in `token --server`, unless an exec entry may have made the call. A Kubernetes
/// client reads JSON from a pipe, and a script that it runs inherits `KUBERNETES_EXEC_INFO`.
fn expand_alias(arguments: &[String]) -> Result<Vec<String>> {
    let mut expanded = arguments.to_vec();
    let is_bare = flag(arguments, "output") == Some("token")
        || arguments.windows(2).any(|pair| pair == ["-o", "token"]);
    if arguments.first().is_some_and(|command| command == "token")
        && std::env::var_os(variables::EXEC_INFO).is_none()
        && (is_bare || io::stdout().is_terminal())
        && let Some(typed) = flag(arguments, "server").filter(|it| it.parse::<Alias>().is_ok())
    {
        set_flag(&mut expanded, "server", resolve_server(typed)?.as_str());
    }
    Ok(expanded)
}

/// Waits until the daemon says that a wrapped plugin's lease is due, then runs the plugin. This
/// never starts a daemon, and reports its result only to the daemon.
pub fn renew() -> Result<()> {
    let failed = |error| Error::permanent(format!("cannot start the renewal: {error}"));
    let invocation = current_invocation(&renewal::read_arguments().map_err(failed)?);
    let Ok(mut connection) = Connection::open(&client::existing_paths()) else { return Ok(()) };
    let response = connection.send(BeginRenewal { invocation: invocation.clone() });
    if let Ok(Ok(RenewalResponse::RunPlugin)) = response {
        let request = Sources::new().parse(&invocation)?;
        let Some(plugin) = request.wrapped_plugin() else { return Ok(()) };
        let run = PluginRun::new(plugin, invocation.plugin_key, None, &NoPrompter);
        let _ = connection.send(SubmitLease(run.result()));
    }
    Ok(())
}

/// Sends an exec entry's invalid arguments to the daemon, which records them for `status` and the
/// log. Some Kubernetes clients hide what a plugin writes to stderr.
pub fn record_usage_error(arguments: &[String], sources: &Sources) {
    let invocation = current_invocation(arguments);
    let is_exec_entry = invocation.variable(variables::EXEC_INFO).is_some();
    if is_exec_entry && sources.usage_error(&invocation).is_some() {
        let _ = client::send(GetCredential { invocation, capabilities: Capabilities::EXEC });
    }
}
