//! `login --for`: a login that ends after a chosen time, on the server too.

use std::time::Duration;

use kubecred_protocol::{Error, Login, Replacement, Result, Timestamp};
use kubecred_sources::rancher::StoredRancherLogin;
use kubecred_sources::rancher::login::InteractiveRancherLogin;

use crate::LoginContext;

/// The key of the limit, in seconds, in a login's details.
const LIMIT_DETAIL: &str = "limit_seconds";

/// The limit of `--for`. A login that kubectl or a notification starts has no flags, and keeps the
/// last login's limit.
pub fn requested(params: &InteractiveRancherLogin, context: &LoginContext<'_>) -> Option<Duration> {
    if !params.reuses_defaults && !context.prompter.is_desktop() {
        return params.options.time_limit;
    }
    context.defaults.details.get(LIMIT_DETAIL)?.parse().ok().map(Duration::from_secs)
}

/// Makes the login end `limit` from now at the latest. The daemon then replaces its token, which
/// may be an API key, with one that expires by then.
pub fn apply(mut login: Login, limit: Duration) -> Result<Login> {
    if StoredRancherLogin::of(&login).is_some_and(|stored| stored.only_cluster.is_some()) {
        let message = "--for needs an API key with no scope: a key that is limited to one cluster \
            cannot create a token that expires sooner";
        return Err(Error::permanent(message)
            .hint("use a key with no scope, or run `kubecred login` without --for"));
    }
    let end = Timestamp::now() + limit;
    let token_end = login.required_expiry().map_or(end, |required| required.min(end));
    login.replacement = Some(Replacement::Required(token_end.since(login.issued_at)));
    if let Some(renewal) = &mut login.renewal {
        renewal.until = Timestamp::earliest(renewal.until, Some(end));
    }
    login.details.insert(LIMIT_DETAIL.into(), limit.as_secs().to_string());
    Ok(login)
}
