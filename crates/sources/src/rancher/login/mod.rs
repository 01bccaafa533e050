//! Logging in to Rancher: a person in `interactive`, and a CI job in `job`.

mod api_key;
mod azure;
mod callback_port;
mod flow_choice;
mod interactive;
mod issuer;
mod job;
mod options;
mod password;
mod provider_choice;
mod proxy;
mod rancher_cli;
mod saml;
mod session;
mod trust;
mod window;

pub use flow_choice::FLOW_DETAIL;
pub use interactive::InteractiveRancherLogin;
pub use job::JobLogin;
pub use options::{LoginOptions, StdinSecret};
pub use proxy::{ProxyUrlCache, caller_settings};
