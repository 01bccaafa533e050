//! `ssh`: an export whose folder is on another host.
//!
//! One OpenSSH connection carries two sessions. The first runs `remote.sh`, and gets the files on
//! its stdin. The second is the user's shell or command. Nothing is forwarded, and this side acts
//! on nothing that the host sends, so the host cannot ask for a credential.

mod client;
mod remote_folder;

use std::process::ExitCode;
use std::sync::Arc;

use kubecred_protocol::{Error, Result, variables};

use crate::export::{
    Cleanup, ContextSelector, KUBECONFIG_FILE, Leftover, Refresher, require_store,
};
use crate::supervisor::{Exit, Supervisor};
use client::{SshClient, SshFlags};
use remote_folder::{RemoteFolder, quote};

/// What `ssh` exits with when it cannot connect.
const CONNECTION_FAILED: u8 = 255;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred ssh jump.example.com
  kubecred ssh --context prod -o Port=2222 ann@jump.example.com kubectl get pods")]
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
    let export = Arc::new(selector.select()?);
    require_store()?;
    Supervisor::run(|supervisor| {
        let client = SshClient::new(ssh)?;
        let leftover = Leftover::Folder(client.socket_folder().to_owned());
        let mut cleanup = Cleanup::start(&export.id, Some(leftover))?;
        let leases = export.first_leases(supervisor)?;
        let folder = match RemoteFolder::create(client.master(), &ssh.destination, supervisor) {
            Ok(folder) => folder,
            Err(error) => {
                error.print();
                return Ok(Exit::Code(CONNECTION_FAILED.into()));
            }
        };
        let command_line = remote_command_line(folder.path(), command);
        cleanup.mark_exported();
        let _refresher = Refresher::start(&export, leases, Box::new(folder))?;
        supervisor.run_command(&mut client.session(&command_line, command.is_empty()))
    })
}

/// The text for the remote login shell. It means the same to POSIX shells and to fish.
fn remote_command_line(folder: &str, command: &[String]) -> String {
    let kubeconfig = quote(&format!("{folder}/{KUBECONFIG_FILE}"));
    let command = if command.is_empty() { r#"exec "$SHELL" -l"#.into() } else { command.join(" ") };
    let (kubeconfig_variable, folder_variable) = (variables::KUBECONFIG, variables::EXPORT_DIR);
    let folder = quote(folder);
    format!(
        "export {kubeconfig_variable}={kubeconfig} KUBE_CONFIG_PATH={kubeconfig} \
         {folder_variable}={folder}; {command}"
    )
}
