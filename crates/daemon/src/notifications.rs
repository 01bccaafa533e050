//! Desktop notifications about logins. Without them, k9s or Lens would just start to fail.

use std::env;
use std::time::{Duration, Instant};

use kubecred_lifecycle::{Lifecycle, Notice};
use kubecred_protocol::desktop::{Answer, DesktopRequest, LoginNotice};
use kubecred_protocol::{Key, Timestamp, variables};
use kubecred_sources::LoginMethod;

use crate::desktop::DesktopProcess;
use crate::mode::Mode;
use crate::state::State;

/// Each notification is a process, and a script may name any number of servers.
const MAX_NOTIFICATIONS: usize = 8;
/// If there was no desktop, a call that needs the login causes another attempt after this long.
const RETRY_DELAY: Duration = Duration::from_mins(1);

pub struct Notifications {
    is_enabled: bool,
    /// At most one for each login, oldest first. Removing one withdraws it.
    started: Vec<Notification>,
}

struct Notification {
    login_key: Key,
    is_login_missing: bool,
    started_at: Instant,
    process: DesktopProcess,
}

impl Notifications {
    pub fn new(mode: Mode) -> Self {
        let is_enabled = mode == Mode::User && env::var(variables::NOTIFY).as_deref() != Ok("off");
        Self { is_enabled, started: Vec::new() }
    }

    /// Withdraws the notifications that are no longer true, and shows the lifecycle's new notices.
    pub fn update(&mut self, state: &mut State, now: Timestamp) {
        let State { lifecycle, is_shutting_down, .. } = state;
        self.started.retain_mut(|started| started.review(lifecycle, now, *is_shutting_down));
        for notice in state.lifecycle.take_notices() {
            self.announce(notice, state);
        }
    }

    fn announce(&mut self, notice: Notice, state: &State) {
        let (login_key, label, ends_at) = match notice {
            Notice::LoginEnding { key, label, at } => {
                tracing::info!("{label}: the login ends soon");
                (key, label, Some(at))
            }
            Notice::LoginNeeded { key, label } => {
                tracing::info!("{label}: a login is needed");
                (key, label, None)
            }
        };
        if !self.is_enabled {
            return;
        }
        let method = state.requests.of_login(&login_key).and_then(|it| it.login_method.as_ref());
        let params = match method {
            Some(LoginMethod::Interactive(login)) => Some(login.to_json()),
            Some(LoginMethod::Unattended(_)) | None => None,
        };
        let request = DesktopRequest::Notify(LoginNotice {
            label,
            ends_at,
            command: state.requests.login_command(&login_key),
            params,
            saved_trust: state.lifecycle.view().login_defaults(&login_key).trust,
        });
        let caller = state.requests.desktop_variables.clone();
        let process = match DesktopProcess::start(request, caller) {
            Ok(process) => process,
            Err(error) => return tracing::warn!("cannot show a notification: {error}"),
        };
        self.started.retain(|started| started.login_key != login_key);
        if self.started.len() == MAX_NOTIFICATIONS {
            self.started.remove(0);
        }
        let (is_login_missing, started_at) = (ends_at.is_none(), Instant::now());
        self.started.push(Notification { login_key, is_login_missing, started_at, process });
    }
}

impl Notification {
    /// Returns whether to keep the notification. The lifecycle reports a missing login only once,
    /// so it is told if the person has had no chance to act on that report.
    fn review(
        &mut self,
        lifecycle: &mut Lifecycle,
        now: Timestamp,
        is_shutting_down: bool,
    ) -> bool {
        if !self.is_login_missing {
            return lifecycle.view().login_ending_soon(now, &self.login_key).is_some();
        }
        if lifecycle.view().login(&self.login_key).is_some() {
            return false;
        }
        let must_repeat = match self.process.try_answer() {
            None => is_shutting_down,
            Some(Answer::NoDesktop) => is_shutting_down || self.started_at.elapsed() > RETRY_DELAY,
            Some(answer @ (Answer::Allowed | Answer::Denied | Answer::TimedOut)) => {
                tracing::info!("a notification has ended: {answer:?}");
                return false;
            }
        };
        if must_repeat {
            lifecycle.forget_missing_login(self.login_key);
        }
        !must_repeat
    }
}
