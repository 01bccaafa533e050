//! The login window: a Chromium-based browser with a private profile, controlled through a pipe.

mod browser;
mod devtools;
mod discovery;
mod interface;
mod opener;
mod pipes;
mod preferences;
mod profile;

pub use interface::{LoginWindow, WindowEnd, WindowOpener, WindowRequest};
pub use opener::InstalledBrowser;
pub use profile::Profiles;
