//! Starting one browser, and opening the login page once the browser has proved usable.

use std::path::Path;
use std::time::{Duration, Instant};

use kubecred_console::output;

use super::browser::Browser;
use super::devtools::{Call, CallError};
use super::error_output::{cause_of_exit, refuses_debugging};
use super::profile::Profile;
use super::request::WindowRequest;

/// A first start on a busy machine, with a virus scanner, can take tens of seconds.
const START_TIMEOUT: Duration = Duration::from_mins(1);
/// The browser gets this long to start, even if `KUBECRED_PROMPT` gives the person less time.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(20);

/// The error is a sentence that names the browser.
pub fn launch(
    program: &Path,
    profile: &Profile,
    request: &WindowRequest<'_>,
) -> Result<Browser, String> {
    let failure = |what: &str| format!("the browser {} {what}", program.display());
    let mut browser = Browser::start(program, &profile.path, request.connection.proxy.as_ref())
        .map_err(|error| failure(&format!("cannot be started: {error}")))?;
    let timeout = request.timeout.clamp(MIN_START_TIMEOUT, START_TIMEOUT);
    let deadline = Instant::now() + timeout;

    let log = &browser.log;
    let may_answer = || !refuses_debugging(&log.text());
    if let Err(error) = browser.devtools.call_while(Call::GetVersion, deadline, may_answer) {
        return Err(failure(&describe(error, &mut browser, timeout)));
    }
    // The policy `UserDataDir` overrides `--user-data-dir`. The pipe then leads to the person's own
    // cookies, and the session in them is not kubecred's to use or to end.
    if !profile.is_open_in_browser() {
        return Err(failure("does not use kubecred's profile; a browser policy may force another"));
    }
    match browser.devtools.call(Call::OpenWindow(request.page), deadline) {
        Ok(_) => Ok(browser),
        Err(error) => Err(failure(&describe(error, &mut browser, timeout))),
    }
}

/// Completes the sentence "the browser ...".
fn describe(error: CallError, browser: &mut Browser, timeout: Duration) -> String {
    if refuses_debugging(&browser.log.text()) {
        browser.is_unresponsive = true;
        return "has a policy that forbids remote debugging".into();
    }
    match error {
        CallError::Refused(reason) => format!("opened no window: {reason}"),
        CallError::NoAnswer => {
            browser.is_unresponsive = true;
            format!("did not answer in {}", output::duration(timeout))
        }
        CallError::Disconnected => {
            let status = browser.wait_for_exit().map(|status| format!(" ({status})"));
            let cause = cause_of_exit(&browser.log.text()).map(|line| format!(": {line}"));
            let (status, cause) = (status.unwrap_or_default(), cause.unwrap_or_default());
            format!("stopped before it opened a window{status}{cause}")
        }
    }
}
