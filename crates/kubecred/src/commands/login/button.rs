//! The login that a person starts with a notification's "Log in" button.

use std::time::Duration;

use kubecred_login::Prompter;
use kubecred_plugin::current_invocation;
use kubecred_protocol::Result;
use kubecred_sources::oidc::{self, OidcParams};

use super::attempt::Attempt;
use super::other_user::refusal;
use crate::client::{DaemonClient, GuardFlags, UserChange, discard_request};

pub fn log_in_to_oidc(params: OidcParams, prompter: &dyn Prompter) -> Result<()> {
    let invocation = &current_invocation(&[]);
    let request = oidc::user_request(params, Duration::ZERO);
    let mut attempt = Attempt::begin(request, invocation, false, &GuardFlags::default())?;
    let mut result = attempt.authenticate(None, invocation, prompter);
    if let Ok(login) = &result
        && let Some(change) = UserChange::between(&attempt.previous, login)
    {
        DaemonClient::new().revoke(discard_request(&attempt.request, login.clone())?);
        result = Err(refusal(&change));
    }
    attempt.finish(result)
}
