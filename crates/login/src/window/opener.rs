//! Opening a login window, in the first browser of this machine that can show one.

use std::io;
use std::path::Path;

use kubecred_os::signals::DeferredSignals;
use kubecred_protocol::{Error, Result};

use super::launch::launch;
use super::login_window::LoginWindow;
use super::profile::{Profile, Profiles};
use super::request::WindowRequest;
use super::{discovery, preferences};

pub struct WindowOpener {
    profiles: Profiles,
}

impl WindowOpener {
    /// `root` is kubecred's folder. This removes any profile that a killed login left there.
    pub fn new(root: &Path) -> Self {
        let profiles = Profiles::under(root);
        profiles.remove_abandoned();
        Self { profiles }
    }

    /// If no browser works, the error says what went wrong with each.
    pub(crate) fn open(&self, request: &WindowRequest<'_>) -> Result<LoginWindow> {
        let programs = discovery::find_browsers()?;
        let signals = DeferredSignals::begin();
        let host = request.page.host_str().unwrap_or_default();
        let mut failures = Vec::new();
        for program in programs {
            let profile = self.prepare_profile(request, host).map_err(|error| {
                Error::permanent(format!(
                    "cannot make a browser profile in kubecred's folder: {error}"
                ))
                .hint("check that the disk has room")
            })?;
            match launch(&program, &profile, request) {
                Ok(browser) => return Ok(LoginWindow::new(browser, profile, signals, host)),
                Err(failure) => failures.push(failure),
            }
            if DeferredSignals::has_arrived() {
                break;
            }
        }
        Err(Error::permanent(failures.join("; "))
            .hint("name another Chrome, Edge, Chromium or Brave in KUBECRED_BROWSER"))
    }

    fn prepare_profile(&self, request: &WindowRequest<'_>, host: &str) -> io::Result<Profile> {
        let profile = self.profiles.take(request.page.authority(), request.account)?;
        profile.remove_stale_browser_lock()?;
        preferences::write(&profile.path, host, &request.connection.certificates)?;
        Ok(profile)
    }
}
