//! What a policy says about a request, and about the lease that would answer it.

use std::path::Path;
use std::time::Duration;

use kubecred_api::http::Trust;
use kubecred_api::kubernetes::TokenClaims;
use kubecred_protocol::{Component, Error, Label, Lease, Result, Scope, StoreKind, Timestamp};

use crate::rancher::{self, LOCAL_CLUSTER, UNSCOPED};
use crate::service_account::ReadFrom;
use crate::{ASSUMED_EXPIRY_DETAIL, CredentialRequest, Feature, Policy};

/// A server's clock and rounding can make a token of the maximum length seem a little longer.
const TTL_TOLERANCE: Duration = Duration::from_mins(1);

impl Policy {
    /// Refuses a request before anybody logs in or a token is made for it.
    pub fn check_request(&self, request: &CredentialRequest) -> Result<()> {
        let spec = &request.spec;
        if spec.exported.is_some() {
            self.check(Feature::Export, "exporting credentials")?;
        }
        self.check_trust(spec.required_trust.as_deref())?;
        if request.has_unverified_cluster {
            self.check_trust(Some(Trust::Unverified.canonical()))?;
        }
        match spec.label.scope.as_str() {
            UNSCOPED => self.check_scope(&spec.label, Scope::Unscoped)?,
            LOCAL_CLUSTER => self.check_scope(&spec.label, Scope::LocalCluster)?,
            _ => {}
        }
        match self.max_token_ttl() {
            Some(limit @ (max, _)) if spec.min_ttl >= max => {
                Err(ttl_refusal(limit, "--min-ttl needs one").hint("lower --min-ttl"))
            }
            _ => Ok(()),
        }
    }

    pub fn check_store(&self, kind: StoreKind) -> Result<()> {
        if kind != StoreKind::File {
            return Ok(());
        }
        let hint = "unlock a keyring, unset KUBECRED_STORE, and run `kubecred daemon restart`";
        let allowed = self.check(Feature::UnsealedStore, "an unsealed store");
        allowed.map_err(|error| error.hint(hint).component(Component::Store))
    }

    /// `trust` is in the form of [`Trust::canonical`].
    pub fn check_trust(&self, trust: Option<&str>) -> Result<()> {
        if trust != Some(Trust::Unverified.canonical()) {
            return Ok(());
        }
        let hint = "name the server's CA instead, in the kubeconfig and in a new `kubecred login`";
        let allowed =
            self.check(Feature::SkipVerify, "skipping the check of a server's certificate");
        allowed.map_err(|error| error.hint(hint))
    }

    /// Refuses a lease that must not be handed out now.
    pub fn check_lease(&self, label: &Label, lease: &Lease) -> Result<()> {
        self.check_scope(label, Scope::of(&lease.details))?;
        let Some(limit @ (max, _)) = self.max_token_ttl() else { return Ok(()) };
        let Some(expiry) = token_expiry(lease) else {
            return Err(ttl_refusal(limit, "this one has no known expiry"));
        };
        let left = expiry.since(Timestamp::now());
        if left <= max + TTL_TOLERANCE {
            return Ok(());
        }
        let left = humantime::format_duration(Duration::from_mins(left.as_secs().div_ceil(60)));
        Err(ttl_refusal(limit, &format!("this one lasts {left}")))
    }

    /// Only Rancher's tokens have a scope. Any other works in the clusters that trust its issuer.
    fn check_scope(&self, label: &Label, scope: Scope) -> Result<()> {
        let Some(weakness) = scope.weakness().filter(|_| label.source == rancher::NAME) else {
            return Ok(());
        };
        self.check(Feature::UnscopedTokens, "unscoped tokens").map_err(|mut error| {
            error.message =
                format!("{}, and this token counts as unscoped: {weakness}", error.message);
            match scope {
                Scope::Unscoped => error.hint(
                    "`kubecred kubeconfig convert` limits a context's token to its cluster; for \
                     Rancher's own API, ask the machine's administrator",
                ),
                _ => error,
            }
        })
    }
}

fn ttl_refusal((max, path): (Duration, &Path), reason: &str) -> Error {
    let what = format!("tokens that last over {}", humantime::format_duration(max));
    let mut error = Policy::refusal(&what, "max-token-ttl", path);
    error.message = format!("{}, and {reason}", error.message);
    error
}

/// When a lease's token stops working. If kubecred did not get the token with an expiry, the
/// lease's own expiry only ends its caching, and the token's claims are all that is known.
fn token_expiry(lease: &Lease) -> Option<Timestamp> {
    let is_only_cached = ReadFrom::from_details(&lease.details).is_some()
        || lease.details.contains_key(ASSUMED_EXPIRY_DETAIL);
    if is_only_cached {
        return TokenClaims::parse(lease.credential.token.as_ref()?).expires_at;
    }
    Some(lease.expires_at)
}
