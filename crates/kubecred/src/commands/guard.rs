//! `approve`, `lock` and `unlock`: a person's consent to the use of their logins.

use std::path::PathBuf;

use kubecred_protocol::requests::{Approve, Lock, Unlock};
use kubecred_protocol::{Error, Result};
use kubecred_sources::kube_context::Authentication;

use crate::client::{self, DaemonClient};
use crate::output;
use crate::selected_context::{ContextFlags, SelectedContext};
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred approve
  kubecred approve prod-eu && k9s --context prod-eu")]
pub struct ApproveArguments {
    /// The kubeconfig context [default: the current one]
    context: Option<String>,
    /// The same as CONTEXT
    #[arg(long = "context", value_name = "NAME", conflicts_with = "context")]
    context_flag: Option<String>,
    /// The kubeconfig file [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub fn approve(arguments: ApproveArguments) -> Result<()> {
    let ApproveArguments { context, context_flag, kubeconfig } = arguments;
    let flags = ContextFlags { context: context.or(context_flag), kubeconfig };
    // An unset variable in a script must not select the current context.
    if flags.context.as_deref() == Some("") {
        return Err(Error::permanent("CONTEXT is empty").hint("name a kubeconfig context"));
    }
    let config = flags.load_kubeconfig()?;
    let context = SelectedContext::new(&config, flags.context.as_deref())?.context;
    let is_guarded = match context.authentication {
        Authentication::Exec(invocation) => {
            DaemonClient::new().send_asking(Approve { invocation }, &Terminal::open()?)?
        }
        Authentication::Static(_) => false,
    };
    let name = context.name;
    output::message(&if is_guarded {
        format!("Approved {name} in this terminal, until it is unused for 15 minutes.")
    } else {
        format!("Context {name} is not guarded, so it needs no approval.")
    });
    Ok(())
}

pub fn lock() -> Result<()> {
    client::send(Lock)?;
    output::message("Locked. Each use of your logins needs approval, until `kubecred unlock`.");
    Ok(())
}

pub fn unlock() -> Result<()> {
    let was_locked = DaemonClient::new().send_asking(Unlock, &Terminal::open()?)?;
    output::message(if was_locked { "Unlocked." } else { "kubecred is not locked." });
    Ok(())
}
