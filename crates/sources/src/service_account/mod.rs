//! Kubernetes service accounts: bound tokens from `TokenRequest`, legacy Secrets and token files.
//!
//! A token stops working when its signing key is removed, and only a new token shows which key a
//! cluster signs with now. So each check of a bound token requests a new one and compares the keys.

mod arguments;
mod bound;
mod cluster_flags;
mod cluster_user;
mod existing_token;
mod kubeconfig_cache;
mod labels;
mod login;
mod signing_keys;

use clap::Args;
use kubecred_protocol::Result;

pub use cluster_flags::ClusterFlags;
pub use cluster_user::UserCredential;
pub use kubeconfig_cache::KubeconfigCache;
pub use labels::{NAME, ReadFrom, secret_scope};
pub use signing_keys::{EARLIER_SIGNING_KEY, SIGNING_KEY};

use crate::{
    CommonFlags, CredentialRequest, ParseContext, RenewLogin, RevokeLogin, Source, parse_flags,
};
use arguments::{Arguments, RequestParser};
use login::ServiceAccountLogins;

pub struct ServiceAccount {
    kubeconfigs: KubeconfigCache,
    logins: ServiceAccountLogins,
}

impl Default for ServiceAccount {
    fn default() -> Self {
        Self { kubeconfigs: KubeconfigCache::for_daemon(), logins: ServiceAccountLogins::default() }
    }
}

impl Source for ServiceAccount {
    fn name(&self) -> &'static str {
        NAME
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        Arguments::augment_args(command)
            .about("Print a service account's token, and keep it valid through key rotation")
            .after_help("Example:\n  kubecred service-account ci/deployer --context admin -o token")
            .mut_arg("ttl", |ttl| {
                ttl.help("How long a new token should last; at least 10m is granted [default: 1h]")
            })
    }

    fn parse(
        &self,
        arguments: &clap::ArgMatches,
        flags: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let arguments = parse_flags(arguments)?;
        let kubeconfigs = &self.kubeconfigs;
        RequestParser { arguments, context, kubeconfigs, logins: &self.logins }.parse(flags)
    }

    fn login_renewer(&self) -> Option<&dyn RenewLogin> {
        Some(&self.logins)
    }

    fn login_revoker(&self) -> Option<&dyn RevokeLogin> {
        Some(&self.logins)
    }

    fn clear_caches(&self) {
        self.kubeconfigs.clear();
    }
}
