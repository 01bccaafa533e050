//! The two `ssh` commands that share one connection. For each option, `ssh` uses the first value
//! that it is given, and reads its configuration file last.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kubecred_plugin::current_invocation;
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
    /// The port to connect to
    #[arg(short = 'p', value_name = "PORT")]
    port: Option<OsString>,
    /// A file with a private key. Can be repeated
    #[arg(short = 'i', value_name = "FILE")]
    identities: Vec<OsString>,
    /// The user to log in as
    #[arg(short = 'l', value_name = "USER")]
    user: Option<OsString>,
    /// The jump hosts to connect through, separated by commas
    #[arg(short = 'J', value_name = "HOSTS")]
    jump_hosts: Option<String>,
    /// Another option for ssh, such as ForwardAgent=yes. Can be repeated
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
    /// Whether ssh has `SessionType`, `StdinNull` and `ForkAfterAuthentication`, as from OpenSSH 8.7.
    has_session_options: bool,
}

impl<'a> SshClient<'a> {
    pub fn new(flags: &'a SshFlags) -> Result<Self> {
        // `ssh` would expand `%` and `$` in the socket's path.
        let is_usable =
            |path: &str| path.len() <= MAX_SOCKET_PARENT_LENGTH && !path.contains(['%', '$']);
        let parent = env::temp_dir();
        let parent = parent.to_str().filter(|it| is_usable(it)).unwrap_or("/tmp");
        let socket_folder = temporary_folder_in(parent.as_ref(), "kubecred-ssh-")?;
        let mut probe = Command::new("ssh");
        probe.args(["-o", "SessionType=default", "-V"]).stdin(Stdio::null());
        let has_session_options = probe.output().is_ok_and(|output| output.status.success());
        Ok(Self { flags, socket_folder, has_session_options })
    }

    pub fn socket_folder(&self) -> &Path {
        self.socket_folder.path()
    }

    /// Authenticates, owns the connection, and runs a shell that reads its script from stdin.
    pub fn master(&self) -> Command {
        let mut required = vec!["ControlMaster=yes", "ControlPersist=no", "RequestTTY=no"];
        if self.has_session_options {
            required.push("StdinNull=no");
        }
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
        let SshFlags { config, port, identities, user, jump_hosts, options, destination, .. } =
            self.flags;
        let mut command = Command::new("ssh");
        // `none` names no file.
        if let Some(config) = config {
            let is_none = config == Path::new("none");
            command.arg("-F").arg(if is_none {
                config.clone()
            } else {
                current_invocation(&[]).path(config)
            });
        }
        for (flag, values) in
            [("-p", port.as_slice()), ("-i", identities.as_slice()), ("-l", user.as_slice())]
        {
            for value in values {
                command.arg(flag).arg(value);
            }
        }
        let mut all_options: Vec<_> = required.iter().map(OsString::from).collect();
        all_options.push("RemoteCommand=none".into());
        if self.has_session_options {
            all_options.extend(["SessionType=default".into(), "ForkAfterAuthentication=no".into()]);
        }
        // ssh refuses `-J` beside the session's `ProxyCommand`, but takes this form.
        all_options.extend(jump_hosts.iter().map(|hosts| format!("ProxyJump={hosts}").into()));
        all_options.extend(options.iter().cloned());
        all_options.extend(defaults.iter().map(OsString::from));
        for option in all_options {
            command.arg("-o").arg(option);
        }
        command.arg("-S").arg(self.socket_folder().join("socket"));
        command.args(["--", destination, command_line]);
        command
    }
}
