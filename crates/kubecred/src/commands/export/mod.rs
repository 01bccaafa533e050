//! `export`: short-lived credentials in files or variables, for whatever cannot run a plugin.

mod rancher_tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use kubecred_plugin::current_invocation;
use kubecred_protocol::{Result, variables};
use kubecred_sources::{Feature, Policy, parse_account};

pub use crate::export::clean_up_when_abandoned;
use crate::export::cleanup::{Cleanup, Leftover};
use crate::export::contexts::{ContextSelector, Export};
use crate::export::credential::known_expiry;
use crate::export::files::{self, KUBECONFIG_FILE};
use crate::export::folder::Folder;
use crate::export::leases::{first_leases, one_time_leases};
use crate::export::refresher::{Refresher, require_store};
use crate::output;
use crate::supervisor::{Exit, Supervisor, command_from, set_kubeconfig};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred export --context prod --dir ~/.kube/exported
  kubecred export --context 'prod-*' -- ./deploy.sh
  kubecred export --once --ttl 8h > prod.kubeconfig
  kubecred export --rancher rancher.example.com -- terraform apply")]
pub struct Arguments {
    #[command(flatten)]
    selector: ContextSelector,
    /// The folder to write to [default with a command: a temporary one]
    #[arg(long, value_name = "DIR", required_unless_present_any = ["once", "command", "rancher"])]
    dir: Option<PathBuf>,
    /// Print a kubeconfig that holds the tokens, which are then neither replaced nor revoked
    #[arg(long, conflicts_with_all = ["dir", "command"])]
    once: bool,
    /// Instead of contexts, give the command a token for this Rancher server's API; it lasts 4h or --ttl
    #[arg(long, value_name = "HOST", requires = "command", conflicts_with_all = ["contexts", "kubeconfig", "dir", "once"])]
    rancher: Option<String>,
    /// With --rancher, which of your logins to that server [default: default]
    #[arg(long, value_name = "NAME", requires = "rancher", value_parser = parse_account)]
    account: Option<String>,
    /// The command to run; the export ends with it
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { selector, dir, once, rancher, account, command } = arguments;
    Policy::load()?.check(Feature::Export, "exporting credentials")?;
    if let Some(host) = rancher {
        return rancher_tools::run(host, account.as_deref(), selector.ttl, command);
    }
    let export = Arc::new(selector.select()?);
    if *once {
        return Supervisor::run(|supervisor| print_once(supervisor, &export));
    }
    require_store()?;
    Supervisor::run(|supervisor| {
        let dir = dir.as_ref().map(|dir| current_invocation(&[]).path(dir));
        let folder = dir.as_deref().map_or_else(Folder::temporary, Folder::claim)?;
        let (path, kubeconfig) = (folder.path().to_owned(), folder.path().join(KUBECONFIG_FILE));
        let leftover = if dir.is_some() { Leftover::FilesIn } else { Leftover::Folder };
        let mut cleanup = Cleanup::start(&export.id, Some(leftover(path.clone())))?;
        let leases = first_leases(&export, supervisor)?;
        cleanup.mark_exported();
        let _refresher = Refresher::start(&export, leases, Box::new(folder), supervisor)?;
        if command.is_empty() {
            let (names, file) = (export.names(), kubeconfig.display());
            output::message(&format!(
                "Exported {names} to {file}. Press Ctrl-C to end the export."
            ));
            supervisor.wait_for_signal();
            return Ok(Exit::Code(ExitCode::SUCCESS));
        }
        let mut command = command_from(command);
        set_kubeconfig(&mut command, &kubeconfig);
        supervisor.run_command(command.env(variables::EXPORT_DIR, path))
    })
}

fn print_once(supervisor: &mut Supervisor, export: &Arc<Export>) -> Result<Exit> {
    let cleanup = Cleanup::start(&export.id, None)?;
    let leases = one_time_leases(export, supervisor)?;
    let credentials: Vec<_> = leases.iter().map(|it| it.current.lease.credential.clone()).collect();
    output::bytes(files::self_contained_kubeconfig(export, &credentials).expose().as_bytes())?;
    cleanup.keep_tokens()?;
    for lease in &leases {
        let name = &lease.context().name;
        let Some(expiry) = known_expiry(&lease.current.lease) else {
            output::message(&format!("The credential for {name} has no stated expiry."));
            continue;
        };
        let (date, relative) = (output::date(expiry), output::relative(expiry));
        output::message(&format!("The credential for {name} expires on {date} ({relative})."));
    }
    Ok(Exit::Code(ExitCode::SUCCESS))
}
