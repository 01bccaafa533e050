//! The two `ssh` commands that share one connection. For each option, `ssh` uses the first value
//! that it is given, and reads its configuration file last.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;

use kubecred_protocol::Result;
use tempfile::TempDir;

use crate::supervisor::temporary_folder_in;

/// A socket's path holds about 100 bytes, and `ssh` adds 17 while it creates the socket.
const MAX_SOCKET_PARENT_LENGTH: usize = 60;

#[derive(clap::Args)]
pub struct SshFlags {
    /// The configuration file for ssh
    #[arg(short = 'F', value_name = "FILE")]
    config: Option<PathBuf>,
    /// An option for ssh, such as Port=2222. Can be repeated
    #[arg(short = 'o', value_name = "OPTION")]
    options: Vec<OsString>,
    /// Give the command a terminal, as k9s needs
    #[arg(short = 't')]
    terminal: bool,
    /// The host, as for ssh
    pub destination: String,
}

pub struct SshClient<'a> {
    flags: &'a SshFlags,
    socket_folder: TempDir,
}

impl<'a> SshClient<'a> {
    pub fn new(flags: &'a SshFlags) -> Result<Self> {
        // `ssh` would expand `%` and `$` in the socket's path.
        let is_usable =
            |path: &str| path.len() <= MAX_SOCKET_PARENT_LENGTH && !path.contains(['%', '$']);
        let parent = env::temp_dir();
        let parent = parent.to_str().filter(|it| is_usable(it)).unwrap_or("/tmp");
        Ok(Self { flags, socket_folder: temporary_folder_in(parent.as_ref(), "kubecred-ssh-")? })
    }

    pub fn socket_folder(&self) -> &Path {
        self.socket_folder.path()
    }

    /// Authenticates, owns the connection, and runs a shell that reads its script from stdin.
    pub fn master(&self) -> Command {
        let required = ["ControlMaster=yes", "ControlPersist=no", "RequestTTY=no"];
        // Without these, a connection that has gone silent would keep its tokens for hours.
        let defaults = ["ServerAliveInterval=15", "ServerAliveCountMax=3"];
        self.command(&required, &defaults, "exec sh")
    }

    /// Runs a command line over the master's connection.
    pub fn session(&self, command_line: &str, is_shell: bool) -> tokio::process::Command {
        // If the master has gone, `ssh` would connect and authenticate again. A `ProxyCommand` that
        // always fails prevents that.
        let required = ["ControlMaster=no", "ClearAllForwardings=yes", "ProxyCommand=false"];
        let wants_terminal = self.flags.terminal || is_shell && io::stdin().is_terminal();
        let defaults: &[_] = if wants_terminal { &["RequestTTY=yes"] } else { &[] };
        self.command(&required, defaults, command_line).into()
    }

    fn command(&self, required: &[&str], defaults: &[&str], command_line: &str) -> Command {
        let SshFlags { config, options, destination, .. } = self.flags;
        let mut command = Command::new("ssh");
        if let Some(config) = config {
            command.arg("-F").arg(config);
        }
        let required = required.iter().chain(&["RemoteCommand=none"]).map(OsString::from);
        let defaults = defaults.iter().map(OsString::from);
        for option in required.chain(options.iter().cloned()).chain(defaults) {
            command.arg("-o").arg(option);
        }
        command.arg("-S").arg(self.socket_folder().join("socket"));
        command.args(["--", destination, command_line]);
        command
    }
}
