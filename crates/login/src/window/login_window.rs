//! An open login window, and watching it for a cookie.

use std::thread;
use std::time::{Duration, Instant};

use kubecred_os::signals::DeferredSignals;
use kubecred_protocol::Secret;

use super::browser::Browser;
use super::devtools::{Call, CallError, Cookie};
use super::profile::Profile;

/// The least time that a browser gets for a call, even when the login's own time is up.
const MIN_CALL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The fields are dropped in this order: the browser ends, then its profile is removed, and then a
/// deferred signal ends the process. So a login can first undo what it did on the server.
pub struct LoginWindow {
    browser: Browser,
    profile: Profile,
    _signals: DeferredSignals,
    host: String,
    returned_values: Vec<Secret>,
}

/// Why a window gave no cookie.
pub enum WindowEnd {
    Closed,
    Crashed,
    TimedOut,
    Interrupted,
}

impl LoginWindow {
    pub(super) fn new(
        browser: Browser,
        profile: Profile,
        signals: DeferredSignals,
        host: &str,
    ) -> Self {
        Self {
            browser,
            profile,
            _signals: signals,
            host: host.to_owned(),
            returned_values: Vec::new(),
        }
    }

    /// Blocks until the page's host has set the cookie to a value that was not returned before.
    pub fn wait_for_cookie(&mut self, name: &str, deadline: Instant) -> Result<Secret, WindowEnd> {
        loop {
            // Whatever ends the wait, the cookies are read once more afterwards. A session that
            // began just before would otherwise stay on the server.
            let is_due = DeferredSignals::has_arrived() || Instant::now() >= deadline;
            let result = self.poll(name, deadline.max(Instant::now() + MIN_CALL_TIMEOUT));
            match result {
                Ok((Some(value), _)) => return Ok(value),
                // A browser may refuse to list cookies while it unloads a closed window's profile.
                Ok((None, false)) | Err(CallError::Refused(_)) => return Err(WindowEnd::Closed),
                Ok((None, true)) if !is_due => thread::sleep(POLL_INTERVAL),
                Ok((None, true)) | Err(CallError::NoAnswer) => {
                    self.browser.is_unresponsive = result.is_err();
                    return Err(if DeferredSignals::has_arrived() {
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

    /// Keeps the profile for the account's next login.
    pub fn keep_profile(&mut self) {
        self.profile.is_kept = true;
    }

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
