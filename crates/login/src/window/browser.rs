//! The browser's process, from its command line to its end.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use super::connection::ProxyInUse;
use super::devtools::{Call, DevTools};
use super::pipes::spawn_with_pipes;

/// How long a browser may take to save its profile and exit, before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A browser logs the reason for a failed start within its first lines.
const MAX_LOG_SIZE: u64 = 64 << 10;

const FLAGS: [&str; 7] = [
    "--remote-debugging-pipe",
    // The page is opened through the pipe, so nobody can log in to a browser that does not answer.
    "--no-startup-window",
    // Without this, a kept profile would lose the identity provider's session cookies.
    "--restore-last-session",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-search-engine-choice-screen",
    "--disable-sync",
];

/// Dropping it ends the browser and all its child processes.
pub struct Browser {
    pub devtools: DevTools,
    /// Whether it has stopped answering, so that asking it to exit is pointless.
    pub is_unresponsive: bool,
    process: Child,
    pub log: ErrorLog,
}

/// The file that a browser's error output goes to. Dropping it removes the file.
pub struct ErrorLog(PathBuf);

impl ErrorLog {
    pub fn text(&self) -> String {
        let mut bytes = Vec::new();
        // The log only explains a failure, so an unreadable log counts as empty.
        let _ =
            File::open(&self.0).and_then(|file| file.take(MAX_LOG_SIZE).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for ErrorLog {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Browser {
    pub fn start(program: &Path, profile: &Path, proxy: Option<&ProxyInUse>) -> io::Result<Self> {
        let log = ErrorLog(profile.join("stderr.log"));
        let mut command = Command::new(program);
        // In its own process group, the browser gets no Ctrl-C and can be killed with its children.
        kubecred_os::detach(&mut command).stderr(File::create(&log.0)?);
        command.args(arguments(profile, proxy, is_root()));
        // Crash reports can hold cookies, and by default go beside the person's own profile.
        command.env("BREAKPAD_DUMP_LOCATION", profile.join("Crash Reports"));
        let (process, commands, replies) = spawn_with_pipes(command)?;
        let devtools = DevTools::new(commands, replies);
        Ok(Self { devtools, is_unresponsive: false, process, log })
    }

    /// `None` if it is still running after [`EXIT_TIMEOUT`].
    pub fn wait_for_exit(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(status) = self.process.try_wait().ok()? {
                return Some(status);
            }
            thread::sleep(EXIT_POLL_INTERVAL);
        }
        self.is_unresponsive = true;
        None
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if !self.is_unresponsive && self.devtools.send(Call::Close).is_ok() {
            self.wait_for_exit();
        }
        kubecred_os::kill_process_group(self.process.id());
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn arguments(profile: &Path, proxy: Option<&ProxyInUse>, is_root: bool) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = FLAGS.map(OsString::from).into();
    let cache = profile.join("Cache");
    for (flag, folder) in [("--user-data-dir=", profile), ("--disk-cache-dir=", &cache)] {
        arguments.push([flag.as_ref(), folder.as_os_str()].into_iter().collect());
    }
    if let Some(ProxyInUse { address, no_proxy }) = proxy {
        // Chromium always lets a SOCKS5 proxy resolve names, and has no `socks5h`.
        let address = address.trim_end_matches('/').replace("socks5h://", "socks5://");
        arguments.push(format!("--proxy-server={address}").into());
        let bypassed = no_proxy.iter().flat_map(|list| list.split(',')).map(str::trim);
        // In NO_PROXY a domain covers its subdomains, but in Chromium's list it does not.
        let rules = bypassed.filter(|it| !it.is_empty()).map(|it| format!("{it};*.{it}"));
        arguments
            .push(format!("--proxy-bypass-list={}", rules.collect::<Vec<_>>().join(";")).into());
    }
    // Chromium refuses to run its sandbox as root.
    arguments.extend(is_root.then(|| "--no-sandbox".into()));
    arguments
}

fn is_root() -> bool {
    #[cfg(unix)]
    return kubecred_os::user_id() == 0;
    #[cfg(windows)]
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandbox_is_off_only_for_root() {
        let is_off = |is_root| {
            arguments(Path::new("p"), None, is_root).iter().any(|it| it == "--no-sandbox")
        };
        assert!(is_off(true) && !is_off(false));
    }

    #[test]
    fn a_proxy_and_its_exceptions_are_given_in_chromiums_form() {
        let (address, no_proxy) = ("socks5h://proxy:1080/".into(), Some("a.test, ".into()));
        let arguments = arguments(Path::new("p"), Some(&ProxyInUse { address, no_proxy }), false);
        let expected =
            ["--proxy-server=socks5://proxy:1080", "--proxy-bypass-list=a.test;*.a.test"];
        assert!(arguments.ends_with(&expected.map(OsString::from)), "{arguments:?}");
    }
}
