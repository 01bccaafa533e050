//! Desktop notifications about logins. Without them, k9s or Lens would just start to fail.

use std::collections::HashMap;
use std::env;

use kubecred_lifecycle::Notice;
use kubecred_protocol::desktop::{DesktopRequest, LoginNotice};
use kubecred_protocol::{Key, variables};

use crate::desktop::DesktopProcess;
use crate::latest_requests::LatestRequests;
use crate::mode::Mode;

pub struct Notifications {
    is_enabled: bool,
    /// The latest notification of each login, which withdraws the one before.
    shown: HashMap<Key, DesktopProcess>,
}

impl Notifications {
    pub fn new(mode: Mode) -> Self {
        let is_enabled = mode == Mode::User && env::var(variables::NOTIFY).as_deref() != Ok("off");
        Self { is_enabled, shown: HashMap::new() }
    }

    /// Logs a notice, and shows it if notifications are enabled.
    pub fn announce(&mut self, notice: Notice, requests: &LatestRequests) {
        let (key, label, ends_at) = match notice {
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
        let command = requests.login_command(&key);
        let notice = LoginNotice { server: label.server, ends_at, command };
        match DesktopProcess::start(DesktopRequest::Notify(notice)) {
            Ok(process) => drop(self.shown.insert(key, process)),
            Err(error) => tracing::warn!("cannot show a notification: {error}"),
        }
    }
}
