//! Everything that needs a person: prompts, browser flows, the login window and notifications.
//!
//! This code runs in the caller's process. The daemon does not depend on it.
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release.

mod client_secret;
mod context;
pub mod desktop;
mod dispatch;
mod fingerprint;
mod oauth;
mod oidc;
mod prompter;
mod rancher;
pub mod terminal;
mod window;

pub use context::LoginContext;
pub use dispatch::log_in;
pub use fingerprint::Fingerprint;
pub use prompter::{NoPrompter, Prompter};
pub use rancher::rancher_cli::{CliToken, rancher_cli_tokens};
pub use rancher::typed_username;
pub use window::{Profiles, WindowOpener};
