//! A real OpenSSH server on loopback, with its own keys and configuration.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::port::Port;
use crate::{PATIENCE, Running, Tool, tools, wait_until};

const SSHD: &str = "/usr/sbin/sshd";

/// It admits the current user, with a home folder and an environment that have nothing of
/// kubecred's. It is killed on drop.
pub struct Sshd {
    process: Running,
    _port: Port,
    folder: TempDir,
}

impl Sshd {
    /// `shell` stands in for the user's login shell. `None`, announced as a skip, when a program is
    /// missing.
    pub fn start(shell: &str) -> Option<Self> {
        let kubectl = tools::require(Tool::Kubectl)?;
        let (Ok(shell), true) = (which::which(shell), Path::new(SSHD).exists()) else {
            tools::skip(&format!("sshd and {shell}"));
            return None;
        };
        if rustix::process::geteuid().is_root() {
            // The service's unit would make this folder, which sshd as root insists on.
            fs::create_dir_all("/run/sshd").expect("create sshd's empty folder");
        }
        let (folder, port) = (TempDir::new().expect("create sshd's folder"), Port::reserve());
        let (root, number) = (folder.path().display(), port.number());
        let write = |name, text: String| fs::write(folder.path().join(name), text).expect("write");
        for name in ["home", "tmp"] {
            fs::create_dir(folder.path().join(name)).expect("create a folder");
        }
        for name in ["host_key", "user_key"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.path().join(name));
            tools::run(&mut keygen).expect("generate a key");
        }
        let host_key = fs::read_to_string(folder.path().join("host_key.pub")).expect("read a key");
        write("known_hosts", format!("[127.0.0.1]:{number} {host_key}"));
        let (shell, tools) = (shell.display(), kubectl.parent()?.display());
        write(
            "sshd_config",
            format!(
                "ListenAddress 127.0.0.1:{number}
                HostKey {root}/host_key
                AuthorizedKeysFile {root}/user_key.pub
                AuthenticationMethods publickey
                PidFile none
                StrictModes no
                UsePAM no
                PermitUserRC no
                PrintMotd no
                AllowTcpForwarding local
                PermitOpen 127.0.0.1:*
                AllowStreamLocalForwarding no
                AllowAgentForwarding no
                AcceptEnv XDG_RUNTIME_DIR
                SetEnv HOME={root}/home TMPDIR={root}/tmp SHELL={shell} PATH={tools}:/usr/bin:/bin
                ForceCommand cd && exec {shell} -c \"$SSH_ORIGINAL_COMMAND\"\n"
            ),
        );
        // Whatever the destination is, it leads to this server.
        write(
            "ssh_config",
            format!(
                "HostName 127.0.0.1
                Port {number}
                IdentityFile {root}/user_key
                IdentitiesOnly yes
                IdentityAgent none
                UserKnownHostsFile {root}/known_hosts
                GlobalKnownHostsFile /dev/null
                BatchMode yes\n"
            ),
        );
        let mut sshd = Command::new(SSHD);
        sshd.env_clear().args(["-D", "-e", "-f"]).arg(folder.path().join("sshd_config"));
        let process = Running::start(&mut sshd);
        wait_until("sshd to listen", PATIENCE, || process.stderr_so_far().contains("listening"));
        Some(Self { process, _port: port, folder })
    }

    /// The file to give `ssh -F`.
    pub fn client_config(&self) -> String {
        self.folder.path().join("ssh_config").display().to_string()
    }

    /// The remote `HOME`, in which commands start.
    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    /// The remote `TMPDIR`.
    pub fn temporary_folder(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    /// How many connections have authenticated.
    pub fn logins(&self) -> usize {
        self.process.stderr_so_far().matches("Accepted publickey").count()
    }
}
