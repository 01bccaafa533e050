//! Asking the daemon for the credential that an export copies.

use std::time::Duration;

use kubecred_api::kubernetes::TokenClaims;
use kubecred_api::oauth::random_string;
use kubecred_login::Prompter;
use kubecred_protocol::{
    Details, Error, ExecCredential, ExportedLease, Invocation, Key, Lease, Result, Secret,
    Timestamp,
};
use kubecred_sources::ASSUMED_EXPIRY_DETAIL;
use kubecred_sources::service_account::ReadFrom;

use crate::client::{self, DaemonClient};
use crate::exec_args::override_flag;

/// A random id, which the descriptions of the export's Rancher tokens carry.
pub fn new_export_id() -> String {
    Key::builder("export").part(random_string()).finish().prefix()
}

/// The plugin call, as a kubeconfig's exec entry would make it, for one of an export's credentials.
pub struct CredentialSource {
    pub invocation: Invocation,
}

impl CredentialSource {
    pub fn new(mut invocation: Invocation, export_id: &str, ttl: Option<Duration>) -> Self {
        invocation.export_id = Some(export_id.to_owned());
        // The daemon would take repeated calls from one parent as a sign of a refused token.
        invocation.parent_pid = None;
        override_flag(&mut invocation.arguments, &["--output", "-o"], "json");
        if let Some(ttl) = ttl {
            override_flag(&mut invocation.arguments, &["--ttl"], &format!("{}s", ttl.as_secs()));
            override_flag(&mut invocation.arguments, &["--min-ttl"], "0s");
        }
        Self { invocation }
    }

    pub fn arguments(&self) -> Vec<String> {
        self.invocation.arguments.iter().map(|it| it.expose().to_owned()).collect()
    }

    pub fn runs_plugin(&self) -> bool {
        self.invocation.arguments.first().is_some_and(|it| it.expose() == "wrap")
    }

    /// Gets the current lease, and refuses a credential that must not leave this machine.
    pub fn fetch(&self, prompter: &dyn Prompter) -> Result<ExportedLease> {
        let output = client::get_credential(&mut DaemonClient::new(), &self.invocation, prompter)?;
        let exported =
            output.exported.map_or_else(|| uncached_lease(&output.text), |it| Ok(*it))?;
        let Lease { credential, details, .. } = &exported.lease;
        let claims = credential.token.as_ref().map(TokenClaims::parse).unwrap_or_default();
        let is_stored_token = ReadFrom::from_details(details).is_some() || claims.account.is_some();
        if is_stored_token && claims.expires_at.is_none() {
            return Err(Error::permanent("its token is a static secret, which never expires")
                .hint("use bound tokens instead: `kubecred service-account NAMESPACE/NAME`"));
        }
        Ok(exported)
    }
}

/// When the credential stops working. `None` if neither its plugin nor the token itself says.
pub fn known_expiry(lease: &Lease) -> Option<Timestamp> {
    if !lease.details.contains_key(ASSUMED_EXPIRY_DETAIL) {
        return Some(lease.expires_at);
    }
    TokenClaims::parse(lease.credential.token.as_ref()?).expires_at
}

/// The lease for a plugin's output that the daemon could not cache, such as one whose expiry has
/// passed. Clients use such a credential, and run the plugin again for the next request.
fn uncached_lease(output: &Secret) -> Result<ExportedLease> {
    let printed: ExecCredential = serde_json::from_str(output.expose())
        .map_err(|_| Error::permanent("the daemon's credential cannot be read"))?;
    let now = Timestamp::now();
    let lease = Lease {
        credential: printed.credential().clone(),
        id: String::new(),
        issued_at: now,
        expires_at: now,
        details: Details::new(),
        note: None,
    };
    Ok(ExportedLease {
        lease,
        renew_at: now,
        is_too_short: true,
        failure: None,
        trust: None,
        identity: None,
    })
}
