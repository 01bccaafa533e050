//! Deciding a call under the policy. Every lease that a caller gets passes here, cached or new.

use std::time::Duration;

use kubecred_lifecycle::{Caller, Decision, Lifecycle};
use kubecred_protocol::{IssuedIn, Selection, Timestamp};
use kubecred_sources::{CredentialRequest, Policy};

/// A lease that the policy refuses is replaced once it is this old, because its server's settings
/// may have been corrected. Replacing it at once would make a token for each of a client's retries.
const REFUSED_LEASE_AGE: Duration = Duration::from_mins(1);

/// Like [`Lifecycle::decide`], but fails where the policy forbids the login or the lease.
pub fn decide(
    policy: &Policy,
    lifecycle: &mut Lifecycle,
    now: Timestamp,
    request: &CredentialRequest,
    caller: &Caller,
) -> Decision {
    let spec = &request.spec;
    if let Some((login, _)) = spec.login_key().and_then(|key| lifecycle.view().login(&key))
        && let Err(error) = policy.check_trust(Some(&login.trust))
    {
        return Decision::Fail(error);
    }
    let decision = lifecycle.decide(now, spec, caller);
    let Decision::Serve { lease, .. } = &decision else { return decision };
    let Err(error) = policy.check_lease(&spec.label, lease) else { return decision };
    let is_old = lease.issued_at + REFUSED_LEASE_AGE < caller.arrived_at;
    if is_old && spec.issued_in == IssuedIn::Daemon {
        lifecycle.drop_leases(&Selection::exactly(&spec.label));
        let retry = lifecycle.decide(now, spec, caller);
        if !matches!(retry, Decision::Serve { .. }) {
            return retry;
        }
    }
    Decision::Fail(error)
}
