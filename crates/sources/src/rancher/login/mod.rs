//! Logging in to Rancher: a person in `interactive`, and a CI job in `job`.

mod api_key;
mod azure;
mod interactive;
mod job;
mod options;
mod password;
mod provider_choice;
mod proxy;
mod rancher_cli;
mod session;
mod trust;

pub use interactive::InteractiveRancherLogin;
pub use job::JobLogin;
pub use options::{LoginOptions, StdinSecret};
pub use proxy::{ProxyUrlCache, caller_settings};
