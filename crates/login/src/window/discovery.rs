//! Finding a browser for the login window, and a display to show it on.

use std::collections::HashSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kubecred_protocol::variables::BROWSER as BROWSER_VARIABLE;
use kubecred_protocol::{Error, Result};

/// Looked for on `PATH`, or at the full path given.
const LINUX_PROGRAMS: [&str; 11] = [
    "google-chrome",
    "google-chrome-stable",
    "/opt/google/chrome/google-chrome",
    "microsoft-edge",
    "microsoft-edge-stable",
    "/opt/microsoft/msedge/microsoft-edge",
    "chromium",
    "chromium-browser",
    "brave-browser",
    "brave",
    "/opt/brave.com/brave/brave-browser",
];
const MACOS_APPLICATIONS: [&str; 4] =
    ["Google Chrome", "Microsoft Edge", "Chromium", "Brave Browser"];
const WINDOWS_PROGRAMS: [&str; 4] = [
    r"Google\Chrome\Application\chrome.exe",
    r"Microsoft\Edge\Application\msedge.exe",
    r"Chromium\Application\chrome.exe",
    r"BraveSoftware\Brave-Browser\Application\brave.exe",
];

pub fn has_display() -> bool {
    if cfg!(any(windows, target_os = "macos")) {
        variable("SSH_CONNECTION").is_none()
    } else {
        variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some()
    }
}

/// The program in `KUBECRED_BROWSER`, which may bring its own display, or else every installed
/// browser, in order of preference. There is at least one.
pub fn find_browsers() -> Result<Vec<PathBuf>> {
    if let Some(named) = variable(BROWSER_VARIABLE) {
        let program = kubecred_protocol::expand_home(named.as_ref(), env::home_dir().as_deref());
        return which::which(program).map(|program| vec![program]).map_err(|_| {
            let named = named.display();
            Error::permanent(format!("{BROWSER_VARIABLE} names `{named}`, which is not a program"))
                .hint("set it to the path of Chrome, Edge, Chromium or Brave, with no arguments")
        });
    }
    if !has_display() {
        return Err(Error::permanent("there is no display").hint("log in from a desktop"));
    }
    let installed = candidates().into_iter().filter_map(|program| which::which(program).ok());
    let (snaps, mut usable): (Vec<_>, Vec<_>) = installed.partition(|program| is_snap(program));
    if usable.is_empty() {
        let message = if snaps.is_empty() {
            "no Chrome, Edge, Chromium or Brave is installed"
        } else {
            "the only suitable browser is a snap, which cannot read kubecred's folder"
        };
        let hint = format!("install one, or name one in {BROWSER_VARIABLE}");
        return Err(Error::permanent(message).hint(hint));
    }
    // Several of the names are links to one program.
    let mut seen = HashSet::new();
    usable
        .retain(|program| seen.insert(program.canonicalize().unwrap_or_else(|_| program.clone())));
    Ok(usable)
}

fn candidates() -> Vec<PathBuf> {
    let (programs, folders): (Vec<String>, Vec<PathBuf>) = if cfg!(windows) {
        let folders = ["LOCALAPPDATA", "ProgramFiles", "ProgramFiles(x86)"].map(variable);
        (
            WINDOWS_PROGRAMS.map(String::from).into(),
            folders.into_iter().flatten().map(PathBuf::from).collect(),
        )
    } else if cfg!(target_os = "macos") {
        let own = env::home_dir().map(|home| home.join("Applications"));
        (
            MACOS_APPLICATIONS.map(|name| format!("{name}.app/Contents/MacOS/{name}")).into(),
            own.into_iter().chain(["/Applications".into()]).collect(),
        )
    } else {
        return LINUX_PROGRAMS.map(PathBuf::from).into();
    };
    programs.iter().flat_map(|program| folders.iter().map(move |it| it.join(program))).collect()
}

/// On Ubuntu, `chromium-browser` is a script that starts the snap.
fn is_snap(program: &Path) -> bool {
    program.starts_with("/snap")
        || program.ends_with("chromium-browser") && Path::new("/snap/bin/chromium").exists()
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
