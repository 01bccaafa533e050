//! Choosing the flow of a login: the one that is named, the last login's, or the provider's default.

use clap::ValueEnum;
use kubecred_api::rancher::Provider;
use kubecred_protocol::{Details, Error, Result};
use kubecred_sources::rancher::AuthFlow;
use kubecred_sources::rancher::login::{FLOW_DETAIL, PROVIDER_DETAIL};
use kubecred_sources::{Feature, Policy};

use crate::window::{find_browsers, has_display};

/// The key of the reason why a login fell back to its flow: to `paste` with no window, or to
/// `window` with no terminal. Nobody chose that flow, so the next login does not repeat it.
pub const FALLBACK_DETAIL: &str = "flow_reason";

pub fn flow_detail(flow: AuthFlow) -> (String, String) {
    (FLOW_DETAIL.into(), flow.name())
}

/// The last login's flow, unless that login was at another provider than `provider`.
pub fn last_flow(details: &Details, provider: Option<&str>) -> Option<AuthFlow> {
    let names = provider.zip(details.get(PROVIDER_DETAIL));
    let is_other_provider =
        names.is_some_and(|(new, last)| Provider::short_name(new) != Provider::short_name(last));
    if is_other_provider || details.contains_key(FALLBACK_DETAIL) {
        return None;
    }
    AuthFlow::from_str(details.get(FLOW_DETAIL)?, false).ok()
}

/// Why no window can be opened: the policy forbids it, or a browser or display is missing.
pub fn window_obstacle() -> Result<Option<Error>> {
    let refusal = Policy::load()?.check(Feature::LoginWindow, "the login window").err();
    Ok(refusal.or_else(|| find_browsers().err()))
}

/// Like [`window_obstacle`], but the default flow needs a display even with `KUBECRED_BROWSER`.
pub fn default_window_obstacle() -> Result<Option<String>> {
    if !has_display() {
        return Ok(Some("there is no display".into()));
    }
    Ok(window_obstacle()?.map(|error| error.message))
}
