//! The real Chromium as a person's `KUBECRED_BROWSER`, and an X server to show it on.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PublicKeyData};
use sha2::{Digest, Sha256};

use crate::{PATIENCE, Person, Pki, Running, tools, wait_until};

/// These keep Chromium from reaching anything but the test's own servers.
const OFFLINE_FLAGS: &str = "--disable-background-networking --disable-component-update \
    --disable-sync --disable-quic \
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1'";
/// In the person's home folder: the process id and the arguments of each start, one a line.
const STARTS_FILE: &str = "browser-starts";

/// How the person's browser is set up.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    /// The X display to open a real window on. With none, Chromium runs headless.
    pub display: Option<&'a str>,
    /// A server that the browser trusts, as it would one with a certificate from a public CA.
    pub trusts: Option<&'a Pki>,
}

/// Returns the wrapper that it put in `KUBECRED_BROWSER`. `None`, announced as a skip, when
/// Chromium is missing.
pub fn install(person: &mut Person, setup: Setup<'_>) -> Option<PathBuf> {
    let chromium = require("chromium")?;
    let mode = if setup.display.is_some() { "" } else { "--headless" };
    let trust = setup.trusts.map(|pki| {
        let key = fs::read_to_string(pki.key_file()).expect("read the server's key");
        let key = KeyPair::from_pem(&key).expect("parse the server's key");
        let hash = BASE64_STANDARD.encode(Sha256::digest(key.subject_public_key_info()));
        format!("--ignore-certificate-errors-spki-list={hash}")
    });
    // kubecred looks for a display, but a headless Chromium must not connect to one.
    person.set_env("DISPLAY", setup.display.unwrap_or("none"));
    let prepare = if setup.display.is_some() { "" } else { "unset DISPLAY" };
    let (chromium, trust) = (chromium.display(), trust.unwrap_or_default());
    let script = format!("{prepare}\nexec '{chromium}' {mode} {OFFLINE_FLAGS} {trust} \"$@\"");
    Some(install_script(person, &script))
}

/// Makes a `sh` script the person's browser.
pub fn install_script(person: &mut Person, body: &str) -> PathBuf {
    // Chromium leaves a folder in TMPDIR when it is killed.
    let start = format!("echo \"$$ $*\" >> \"$HOME/{STARTS_FILE}\"\nexport TMPDIR=\"$HOME\"");
    let wrapper = person.add_script("test-browser", &format!("{start}\n{body}"));
    person.set_env("KUBECRED_BROWSER", &wrapper);
    wrapper
}

/// The process id and the arguments of each browser that was started.
pub fn starts(person: &Person) -> Vec<(u32, String)> {
    let text = fs::read_to_string(person.home().join(STARTS_FILE)).unwrap_or_default();
    let starts = text.lines().filter_map(|line| line.split_once(' '));
    starts.map(|(id, arguments)| (id.parse().expect("a process id"), arguments.into())).collect()
}

/// The command lines of the running processes that name a path under `folder`.
pub fn processes_using(folder: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc").expect("list the processes").flatten();
    let lines = processes.filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    let lines = lines.map(|line| String::from_utf8_lossy(&line).replace('\0', " "));
    lines.filter(|line| line.contains(&*folder.to_string_lossy())).collect()
}

/// An X server with no screen.
pub struct Xvfb {
    server: Running,
    pub display: String,
}

impl Xvfb {
    /// `None`, announced as a skip, when Xvfb or xwininfo is missing.
    pub fn start(person: &Person) -> Option<Self> {
        require("xwininfo")?;
        // Without `-noreset`, the server drops any client that is connecting when its last one
        // leaves. A test that polls for a window would so disconnect the program that it waits for.
        let flags =
            ["-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "1100x800x24"];
        let server = person.spawn(require("Xvfb")?, &flags);
        wait_until("the X server", PATIENCE, || server.stdout_so_far().ends_with('\n'));
        let display = format!(":{}", server.stdout_so_far().trim());
        Some(Self { server, display })
    }

    /// The tree of windows, with their titles.
    pub fn windows(&self, person: &Person) -> String {
        person.run("xwininfo", &["-display", &self.display, "-root", "-tree"]).stdout
    }
}

impl Drop for Xvfb {
    /// A killed server would leave its socket behind.
    fn drop(&mut self) {
        if self.server.is_running() {
            self.server.signal(crate::process::Signal::TERM);
            let _ = self.server.finish(PATIENCE);
        }
    }
}

fn require(program: &str) -> Option<PathBuf> {
    which::which(program).inspect_err(|_| tools::skip(program)).ok()
}
