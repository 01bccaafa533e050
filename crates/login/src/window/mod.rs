//! The login window: a Chromium-based browser with a private profile, controlled through a pipe.

mod browser;
mod connection;
mod devtools;
mod discovery;
mod error_output;
mod launch;
mod login_window;
mod opener;
mod pipes;
mod preferences;
mod profile;
mod request;

pub use connection::ServerConnection;
pub use discovery::{find_browsers, has_display};
pub use login_window::{LoginWindow, WindowEnd};
pub use opener::WindowOpener;
pub use profile::Profiles;
pub use request::WindowRequest;
