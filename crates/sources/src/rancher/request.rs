//! Building a credential request from flags and the caller's variables.

use std::sync::Arc;
use std::time::Duration;

use kubecred_api::http::Trust;
use kubecred_protocol::{Exported, Invocation, Key, KeyBuilder, Label, Result};

use super::check::RancherChecker;
use super::endpoints::EndpointCache;
use super::lease::RancherIssuer;
use super::lease_limit::LeaseLimitCache;
use super::login::{
    InteractiveRancherLogin, JobLogin, LoginOptions, ProxyUrlCache, caller_settings,
};
use super::scope::LOCAL_CLUSTER;
use super::variables::{JobSecret, server_with_secret, trust_from_variables};
use crate::flags::DEFAULT_TTL;
use crate::input::read_ca_file;
use crate::{CredentialRequest, IssueMethod, JOB_ACCOUNT, LoginMethod};

pub const NAME: &str = "rancher";
/// The scope, in a label, of a lease that works for all clusters.
pub const UNSCOPED: &str = "(unscoped)";

/// What the requests of one daemon share.
#[derive(Clone, Default)]
pub(crate) struct Caches {
    endpoints: Arc<EndpointCache>,
    lease_limits: Arc<LeaseLimitCache>,
    pub proxy_urls: ProxyUrlCache,
}

/// The command that a request is built for.
#[derive(PartialEq, Eq)]
enum Purpose {
    /// A job's secret is used if one is set. Otherwise a login reuses the last provider and user.
    UseLogin,
    /// `kubecred login`, which ignores a job's secret and asks for the provider and user.
    NewLogin,
}

/// The request of `kubecred token`.
pub(super) fn token_request(
    options: LoginOptions,
    user_id: Option<String>,
    ttl: Duration,
    caches: &Caches,
    invocation: &Invocation,
) -> Result<CredentialRequest> {
    build_request(options, user_id, &Purpose::UseLogin, ttl, caches, invocation)
}

/// A request that only names the login which `kubecred token` would use. No lease is issued.
pub(super) fn query_request(
    options: LoginOptions,
    caches: &Caches,
    invocation: &Invocation,
) -> Result<CredentialRequest> {
    token_request(options, None, DEFAULT_TTL, caches, invocation)
}

/// The request of `kubecred login`. Its login is interactive, even if a job's variables are set.
pub fn login_request(options: LoginOptions, invocation: &Invocation) -> Result<CredentialRequest> {
    build_request(options, None, &Purpose::NewLogin, DEFAULT_TTL, &Caches::default(), invocation)
}

fn build_request(
    mut options: LoginOptions,
    user_id: Option<String>,
    purpose: &Purpose,
    ttl: Duration,
    caches: &Caches,
    invocation: &Invocation,
) -> Result<CredentialRequest> {
    options.flags = options.flags.normalize(invocation)?;
    let trust = required_trust(&options, invocation)?;
    let provider = options.provider_flags.auth_provider.as_deref();
    let job_secret = match purpose {
        Purpose::UseLogin => JobSecret::from_variables(&options.server, provider, invocation)?,
        Purpose::NewLogin => None,
    };

    let login_key = Key::builder("rancher login").part(options.server.as_str());
    let (login_key, account) = match &job_secret {
        Some(secret) => (secret.add_to_key(login_key, trust.as_ref()).finish(), JOB_ACCOUNT),
        None => (login_key.part(&options.flags.account).finish(), options.flags.account.as_str()),
    };
    let cluster = options.flags.cluster.clone();
    // The store of version 0.1.0 can hold a scoped lease for `local`, which clients cannot use.
    let is_local = cluster.as_deref() == Some(LOCAL_CLUSTER);
    let lease_key = Key::builder(if is_local { "rancher local lease" } else { "rancher lease" })
        .part(login_key.0)
        .optional_part(cluster.as_ref())
        .part(ttl.as_secs().to_le_bytes());
    let lease_key = user_id.iter().fold(lease_key, |key, id| key.part("user").part(id));
    let caller = caller_settings(&options.server, invocation, &caches.proxy_urls);
    // A lease's description names its job, so jobs that share a machine share no lease.
    let lease_key = caller.job.iter().fold(lease_key, |key, job| key.part("job").part(job));
    let export_id = invocation.export_id.clone();
    let lease_key = export_id.iter().fold(lease_key, KeyBuilder::part).finish();
    let label = Label {
        source: NAME.into(),
        server: options.server.to_string(),
        account: account.into(),
        scope: cluster.as_deref().unwrap_or(UNSCOPED).into(),
    };

    let issuer = Arc::new(RancherIssuer {
        cluster,
        user_id,
        ttl,
        export_id: export_id.clone(),
        endpoints: caches.endpoints.clone(),
        lease_limits: caches.lease_limits.clone(),
    });
    let mut request = CredentialRequest::new(lease_key, label, IssueMethod::InDaemon(issuer));
    request.spec.required_trust = trust.as_ref().map(|trust| trust.canonical().to_owned());
    // Rancher's cluster proxy answers a deleted token with 403.
    request.spec.short_printed_expiry = true;
    request.spec.exported = export_id.map(Exported::OwnedBy);
    request.errors_name_account = true;
    request.caller = caller;
    match &job_secret {
        Some(JobSecret::ApiKey(key)) => request.caller.secret = Some(key.secret().clone()),
        Some(JobSecret::Password { .. }) => request.key_derived_from_password = true,
        None => request.other_server = server_with_secret(invocation),
    }
    let login_method = if let Some(secret) = job_secret {
        LoginMethod::Unattended(Arc::new(JobLogin::new(options, trust, secret, invocation)))
    } else {
        let reuses_defaults = *purpose == Purpose::UseLogin;
        LoginMethod::Interactive(Arc::new(InteractiveRancherLogin {
            options,
            trust,
            reuses_defaults,
        }))
    };
    let request = request.with_login(login_key, login_method);
    Ok(request.with_checker(Arc::new(RancherChecker)).with_batch_checker(Arc::new(RancherChecker)))
}

/// The trust settings that variables or flags name. `None` accepts those of the stored login.
fn required_trust(options: &LoginOptions, invocation: &Invocation) -> Result<Option<Trust>> {
    match trust_from_variables(&options.server, invocation)? {
        Some(trust) => Ok(Some(trust)),
        None if options.flags.skip_verify == Some(true) => Ok(Some(Trust::Unverified)),
        None => options.flags.cacerts.as_ref().map(|path| read_ca_file(path.as_ref())).transpose(),
    }
}
