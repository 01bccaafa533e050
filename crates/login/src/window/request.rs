//! What a login asks of a window.

use std::time::Duration;

use url::Url;

use super::connection::ServerConnection;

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
