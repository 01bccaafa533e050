//! Tokens from an `OpenID` Connect issuer: for a user, for a client, or for a CI job.

mod check;
mod ci;
mod client_credentials;
mod client_secret;
mod flags;
mod lease;
mod params;
mod refresh;
mod revoke;
mod stored_login;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use kubecred_protocol::{Invocation, Login, Result, Timestamp};

use crate::{
    CommonFlags, CredentialRequest, IssueMethod, LoginMethod, ParseContext, RevokeLogin, Source,
    input, parse_flags,
};
use check::RecentRejections;
pub use client_secret::{CLIENT_SECRET_VARIABLE, client_secret};
use flags::OidcFlags;
pub use flags::{BrowserFlags, DEFAULT_CALLBACK_PORTS, GrantType, NAME, PkceMethod};
pub use lease::{lease_from_tokens, no_access_token_error};
pub use params::OidcParams;
use refresh::RefreshTokenGrant;
pub use stored_login::StoredOidcLogin;

#[derive(Default)]
pub struct Oidc {
    rejections: RecentRejections,
}

impl Source for Oidc {
    fn name(&self) -> &'static str {
        NAME
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        OidcFlags::augment_args(command.next_display_order(0))
            .about("Print an OIDC token; takes the flags of `kubectl oidc-login get-token`")
            .after_help(
                "Examples:\n  \
                 kubecred oidc --oidc-issuer-url https://id.example.com --oidc-client-id kubernetes\n  \
                 kubecred oidc --ci --audience kubernetes",
            )
            .args_override_self(true)
            // Only the issuer decides how long its tokens last.
            .mut_arg("ttl", |ttl| ttl.hide(true))
    }

    fn parse(
        &self,
        arguments: &clap::ArgMatches,
        common: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let flags = parse_flags::<OidcFlags>(arguments)?;
        let invocation = context.invocation;
        let request = if flags.job.ci {
            let token = ci::JobToken::find(&flags, invocation)?;
            // Checking a token is pointless if kubecred cannot replace it.
            if !token.is_renewable() {
                return Ok(token.into_request());
            }
            token.into_request()
        } else if flags.grant_type == GrantType::ClientCredentials {
            client_credentials::request(OidcParams::new(flags, invocation)?)?
        } else {
            user_request(OidcParams::new(flags, invocation)?, common.min_ttl.unwrap_or_default())
        };
        check::add_checker(request, invocation, &self.rejections)
    }

    fn parse_reads_files(&self, arguments: &clap::ArgMatches, invocation: &Invocation) -> bool {
        arguments.contains_id("certificate_authority")
            || arguments.contains_id("id_token_file")
            || input::has_file_variable(invocation)
    }

    fn login_revoker(&self) -> Option<&dyn RevokeLogin> {
        Some(&revoke::OidcRevoker)
    }

    fn inherit_tokens(&self, login: &mut Login, previous: &Login) {
        revoke::inherit_tokens(login, previous);
    }

    fn expected_login_end(&self, login: &Login) -> Option<Timestamp> {
        StoredOidcLogin::of(login)?.expected_end()
    }

    fn clear_caches(&self) {
        self.rejections.clear();
    }
}

/// A request for the token of a user who logs in with a browser.
pub fn user_request(params: OidcParams, min_ttl: Duration) -> CredentialRequest {
    // Each login has exactly one lease, and the lifecycle never issues a lease twice at once. So
    // two tasks can never spend the same refresh token.
    let login_key = params.identity_key().part("login").finish();
    let lease_key = params.identity_key().part("lease").finish();
    let grant = Arc::new(RefreshTokenGrant { issuer_url: params.issuer_url.clone(), min_ttl });
    let mut request =
        CredentialRequest::new(lease_key, params.label(), IssueMethod::InDaemon(grant));
    request.spec.required_trust = params.trust.clone().map(String::from);
    request.caller.network = params.network.clone();
    request.caller.secret.clone_from(&params.client_secret);
    request.with_login(login_key, LoginMethod::Interactive(Arc::new(params)))
}
