//! Logging a person in to Rancher. `interactive` chooses the provider and the flow.

mod api;
mod api_key;
mod azure;
mod callback_port;
mod flow_choice;
mod interactive;
mod issuer;
mod password;
mod pinned_ca;
mod provider_choice;
pub mod rancher_cli;
mod saml;
mod session;
mod time_limit;
mod trust;
mod window;

pub use interactive::log_in;
pub use session::typed_username;
