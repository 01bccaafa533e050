//! Opening a login window, and watching it for a cookie.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use kubecred_console::output;
use kubecred_os::signals::DeferredSignals;
use kubecred_protocol::{Error, Result, Secret};

use super::browser::Browser;
use super::devtools::{Call, CallError, Cookie};
use super::interface::{LoginWindow, WindowEnd, WindowOpener, WindowRequest};
use super::profile::{Profile, Profiles};
use super::{discovery, preferences};

/// A first start on a busy machine, with a virus scanner, can take tens of seconds.
const START_TIMEOUT: Duration = Duration::from_mins(1);
/// The browser gets this long to start, even if `KUBECRED_PROMPT` gives the person less time.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(20);
/// The least time that a browser gets for a call, even when the login's own time is up.
const MIN_CALL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Opens login windows with the browser that this machine has.
pub struct InstalledBrowser {
    profiles: Profiles,
}

/// The fields are dropped in this order: the browser ends, then its profile is removed, and then a
/// deferred signal ends the process.
struct Window {
    browser: Browser,
    profile: Profile,
    _signals: DeferredSignals,
    host: String,
    returned_values: Vec<Secret>,
}

impl InstalledBrowser {
    /// `root` is kubecred's folder. This removes any profile that a killed login left there.
    pub fn new(root: &Path) -> Self {
        let profiles = Profiles::under(root);
        profiles.remove_abandoned();
        Self { profiles }
    }

    fn prepare_profile(&self, request: &WindowRequest<'_>, host: &str) -> io::Result<Profile> {
        let profile = self.profiles.take(request.page.authority(), request.account)?;
        preferences::write(&profile.path, host, &request.connection.certificates)?;
        Ok(profile)
    }
}

impl WindowOpener for InstalledBrowser {
    fn has_display(&self) -> bool {
        discovery::has_display()
    }

    fn check_available(&self) -> Result<()> {
        discovery::find_browser().map(drop)
    }

    fn open(&self, request: &WindowRequest<'_>) -> Result<Box<dyn LoginWindow>> {
        let (program, signals) = (discovery::find_browser()?, DeferredSignals::begin());
        let host = request.page.host_str().unwrap_or_default().to_owned();
        let profile = self.prepare_profile(request, &host).map_err(|error| {
            Error::permanent(format!("cannot make a browser profile in kubecred's folder: {error}"))
                .hint("check that the disk has room")
        })?;
        let failure = |what: String| {
            Error::permanent(format!("the browser {} {what}", program.display()))
                .hint("name another Chrome, Edge, Chromium or Brave in KUBECRED_BROWSER")
        };
        let mut browser =
            Browser::start(&program, &profile.path, request.connection.proxy.as_ref())
                .map_err(|error| failure(format!("cannot be started: {error}")))?;
        let timeout = request.timeout.clamp(MIN_START_TIMEOUT, START_TIMEOUT);
        match browser.devtools.call(Call::OpenWindow(request.page), Instant::now() + timeout) {
            Ok(_) => {
                let returned_values = Vec::new();
                Ok(Box::new(Window { browser, profile, _signals: signals, host, returned_values }))
            }
            Err(CallError::Refused(reason)) => Err(failure(format!("opened no window: {reason}"))),
            Err(CallError::NoAnswer) => {
                browser.is_unresponsive = true;
                Err(failure(format!(
                    "did not answer in {}; a browser policy may forbid remote debugging",
                    output::duration(timeout)
                )))
            }
            Err(CallError::Disconnected) => {
                let status = browser.wait_for_exit().map(|status| format!(" ({status})"));
                let last_error = browser.last_error_line().map(|line| format!(": {line}"));
                let (status, last_error) =
                    (status.unwrap_or_default(), last_error.unwrap_or_default());
                Err(failure(format!("stopped before it opened a window{status}{last_error}")))
            }
        }
    }
}

impl LoginWindow for Window {
    fn wait_for_cookie(&mut self, name: &str, deadline: Instant) -> Result<Secret, WindowEnd> {
        loop {
            // Whatever ends the wait, the cookies are read once more afterwards. A session that
            // began just before would otherwise stay on the server.
            let is_due = self.is_interrupted() || Instant::now() >= deadline;
            let result = self.poll(name, deadline.max(Instant::now() + MIN_CALL_TIMEOUT));
            match result {
                Ok((Some(value), _)) => return Ok(value),
                // A browser may refuse to list cookies while it unloads a closed window's profile.
                Ok((None, false)) | Err(CallError::Refused(_)) => return Err(WindowEnd::Closed),
                Ok((None, true)) if !is_due => thread::sleep(POLL_INTERVAL),
                Ok((None, true)) | Err(CallError::NoAnswer) => {
                    self.browser.is_unresponsive = result.is_err();
                    let is_interrupted = self.is_interrupted();
                    return Err(if is_interrupted {
                        WindowEnd::Interrupted
                    } else {
                        WindowEnd::TimedOut
                    });
                }
                Err(CallError::Disconnected) => {
                    let has_quit = self.browser.wait_for_exit().is_some_and(|it| it.success());
                    return Err(if has_quit { WindowEnd::Closed } else { WindowEnd::Crashed });
                }
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        DeferredSignals::has_arrived()
    }

    fn keep_profile(&mut self) {
        self.profile.is_kept = true;
    }
}

impl Window {
    /// A new value of the cookie, if any, and whether a tab is still open.
    fn poll(&mut self, name: &str, deadline: Instant) -> Result<(Option<Secret>, bool), CallError> {
        let devtools = &mut self.browser.devtools;
        let targets = devtools.call(Call::ListTargets, deadline)?.target_infos;
        let cookies = devtools.call(Call::ListCookies, deadline)?.cookies;
        let mut values = cookies.into_iter().filter(|it| is_set_by(it, name, &self.host));
        let value = values.find(|it| !self.returned_values.contains(&it.value)).map(|it| it.value);
        self.returned_values.extend(value.clone());
        Ok((value, targets.iter().any(|target| target.kind == "page")))
    }
}

/// A cookie for a parent domain does not count, because any host in that domain could have set it.
fn is_set_by(cookie: &Cookie, name: &str, host: &str) -> bool {
    cookie.name == name
        && cookie.domain == host
        && cookie.path == "/"
        && cookie.partition_key.is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_hosts_own_cookie_counts() {
        let counts = |field: &str, value: &str| {
            let mut cookie = json!({"name": "S", "value": "v", "domain": "r.a.test", "path": "/"});
            cookie[field] = value.into();
            is_set_by(&serde_json::from_value(cookie).unwrap(), "S", "r.a.test")
        };
        assert!(counts("value", "other"));
        for domain in [".a.test", ".r.a.test", "x.r.a.test", "xr.a.test", "a.test"] {
            assert!(!counts("domain", domain), "{domain}");
        }
        assert!(!counts("name", "s") && !counts("path", "/x") && !counts("partitionKey", "b"));
    }
}
