//! Deciding a call under the policy. Every lease passes here before it is used, cached or new.

use std::time::Duration;

use kubecred_lifecycle::{Caller, Decision, Lifecycle};
use kubecred_protocol::Timestamp;
use kubecred_sources::{CredentialRequest, Policy};

/// A lease that the policy refuses is replaced after this long, because its source may give a better
/// token by then. Replacing it at once would make a token for each of a client's retries.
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
    if lifecycle.drop_lease_received_before(spec.key, caller.arrived_at - REFUSED_LEASE_AGE) {
        return decide(policy, lifecycle, now, request, caller);
    }
    Decision::Fail(error)
}
