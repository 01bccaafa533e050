//! What a caller needs to run a wrapped plugin, and to make a lease of what the plugin prints.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_protocol::{ApiVersion, Credential, Details, Lease, Secret, Timestamp};

use crate::token_id;

/// How long to cache a credential that states no expiry, unless `--ttl` says otherwise.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);

/// The detail of a lease whose plugin stated no expiry, so that `expires_at` only ends its caching.
pub const ASSUMED_EXPIRY_DETAIL: &str = "expiry";
/// The detail of a lease whose plugin printed `v1` to a client that named no version.
pub const PRINTS_V1_DETAIL: &str = "api version";

#[derive(Default, PartialEq, Eq)]
pub struct WrappedPlugin {
    /// The whole `wrap` command line.
    pub wrap_arguments: Vec<Secret>,
    /// The plugin and its arguments. It is never empty.
    pub command: Vec<String>,
    pub exec_env: Vec<(String, Secret)>,
    pub exec_info: Option<Secret>,
    pub key_files: Vec<PathBuf>,
    pub ttl: Option<Duration>,
    pub timeout: Option<Duration>,
    pub install_hint: Option<String>,
}

impl WrappedPlugin {
    /// The program's file name. Its arguments are never shown, because they may hold secrets.
    pub fn name(&self) -> String {
        let program = Path::new(&self.command[0]);
        program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The lease for what the plugin printed in a run that started at `issued_at`.
    pub fn lease(
        &self,
        credential: Credential,
        api_version: ApiVersion,
        issued_at: Timestamp,
        stated_expiry: Option<Timestamp>,
    ) -> Lease {
        let mut details = Details::new();
        if stated_expiry.is_none() {
            details.insert(ASSUMED_EXPIRY_DETAIL.into(), "assumed".into());
        }
        if self.exec_info.is_none() && api_version == ApiVersion::V1 {
            details.insert(PRINTS_V1_DETAIL.into(), "v1".into());
        }
        let expires_at = stated_expiry.unwrap_or(issued_at + self.ttl.unwrap_or(DEFAULT_LIFETIME));
        let token = credential.token.as_ref().map(Secret::expose);
        let id = token_id(token.or(credential.client_certificate_data.as_deref()).unwrap_or(""));
        Lease { credential, id, issued_at, expires_at, details, note: None }
    }
}
