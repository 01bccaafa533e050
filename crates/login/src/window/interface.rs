//! A browser window of kubecred's own, from which a login can take one cookie.

use std::time::{Duration, Instant};

use kubecred_api::http::ServerConnection;
use kubecred_protocol::{Result, Secret};
use url::Url;

/// Opens login windows on the caller's desktop.
pub trait WindowOpener: Send + Sync {
    /// Whether the person seems to be at a screen that this process can open a window on.
    fn has_display(&self) -> bool;

    /// Fails with the reason if [`Self::open`] has no browser to start, or nowhere to show it.
    fn check_available(&self) -> Result<()>;

    fn open(&self, request: &WindowRequest<'_>) -> Result<Box<dyn LoginWindow>>;
}

pub struct WindowRequest<'a> {
    pub page: &'a Url,
    /// How kubecred has just reached the page's host. The window accepts that certificate from that
    /// host, and uses the same proxy.
    pub connection: &'a ServerConnection,
    /// With the page's host, this decides which kept profile is used.
    pub account: &'a str,
    /// How long the whole login may take.
    pub timeout: Duration,
}

/// Dropping a window closes it and removes its profile. Ctrl-C and other termination signals end
/// the process only then, so that the caller can first undo what it did on the server.
pub trait LoginWindow: Send {
    /// Blocks until the page's host has set the cookie to a value that was not returned before.
    fn wait_for_cookie(&mut self, name: &str, deadline: Instant) -> Result<Secret, WindowEnd>;

    /// Whether a termination signal has arrived.
    fn is_interrupted(&self) -> bool;

    /// Keeps the profile for the account's next login.
    fn keep_profile(&mut self);
}

/// Why a window gave no cookie.
pub enum WindowEnd {
    Closed,
    Crashed,
    TimedOut,
    Interrupted,
}
