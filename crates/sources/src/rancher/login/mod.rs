//! Logging a CI job in to Rancher, and the steps that a person's login in the `login` crate shares.

mod api_key;
mod job;
mod options;
mod providers;
mod proxy;
mod session;

pub use api_key::{key_login, verify_key};
pub(super) use job::JobLogin;
pub use options::{InteractiveRancherLogin, LoginOptions, StdinSecret};
pub use providers::{
    FLOW_DETAIL, PROVIDER_DETAIL, eligible_providers, provider_details, provider_ids,
    several_providers_error,
};
pub use proxy::{ProxyUrlCache, caller_settings};
pub use session::session_login;
