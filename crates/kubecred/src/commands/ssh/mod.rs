//! `ssh`: an export whose folder is on another host.
//!
//! One OpenSSH connection carries two sessions. The first runs `remote.sh`, and gets the files on
//! its stdin. The second runs `session.sh`, which starts the user's shell or command. Nothing is
//! forwarded, and this side acts on nothing that the host sends, so the host cannot ask for a
//! credential.

mod client;
mod remote_folder;

use std::process::ExitCode;
use std::sync::Arc;

use kubecred_protocol::{Error, Result};
use kubecred_sources::{Feature, Policy};

use crate::export::leases::first_leases;
use crate::export::{Cleanup, ContextSelector, Leftover, Refresher, require_store};
use crate::supervisor::{Exit, Supervisor};
use client::{SshClient, SshFlags};
use remote_folder::RemoteFolder;

/// What `ssh` exits with when it cannot connect.
const CONNECTION_FAILED: u8 = 255;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred ssh jump.example.com
  kubecred ssh --context prod -p 2222 ann@jump.example.com kubectl get pods")]
pub struct Arguments {
    #[command(flatten)]
    selector: ContextSelector,
    #[command(flatten)]
    ssh: SshFlags,
    /// The command line for the remote shell, as for ssh [default: a login shell]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub fn run(Arguments { selector, ssh, command }: &Arguments) -> Result<ExitCode> {
    if cfg!(windows) {
        return Err(Error::permanent(
            "`kubecred ssh` needs connection sharing, which OpenSSH for Windows lacks",
        )
        .hint("run it under WSL"));
    }
    Policy::load()?.check(Feature::Export, "exporting credentials")?;
    let export = Arc::new(selector.select()?);
    require_store()?;
    Supervisor::run(|supervisor| {
        let client = SshClient::new(ssh)?;
        let leftover = Leftover::Folder(client.socket_folder().to_owned());
        let mut cleanup = Cleanup::start(&export.id, Some(leftover))?;
        let leases = first_leases(&export, supervisor)?;
        let folder = match RemoteFolder::create(client.master(), &ssh.destination, supervisor) {
            Ok(folder) => folder,
            Err(error) => {
                error.print();
                return Ok(Exit::Code(CONNECTION_FAILED.into()));
            }
        };
        let command_line = folder.prepare_session(&command.join(" "));
        cleanup.mark_exported();
        let _refresher = Refresher::start(&export, leases, Box::new(folder), supervisor)?;
        supervisor.run_command(&mut client.session(&command_line, command.is_empty()))
    })
}
