//! The `rancher` source, which is the `token` command.
//!
//! Rancher has no refresh tokens, but a token that is not scoped to a cluster can create other
//! tokens. So the login is one unscoped token, and a lease is a short-lived token created with it.

mod check;
mod cluster_name;
mod endpoints;
mod flags;
mod lease;
mod lease_limit;
pub mod login;
mod login_token;
mod query;
mod recent;
mod renew;
mod request;
mod revoke;
mod scope;
mod stored_login;
#[cfg(test)]
mod tests;
mod variables;

use clap::Args;
use kubecred_protocol::{Invocation, Login, Replacement, Result};

pub use cluster_name::has_id_form;
pub use flags::{AuthFlow, LoginFlags, ProviderFlags};
pub use login::{FLOW_DETAIL, LoginOptions, StdinSecret};
pub use login_token::LoginTokenRequest;
pub use query::{
    AnyOperation, CheckLogin, ClusterList, DeleteTokens, GetSettings, GetTrust, ListClusters,
    ListEndpoints, ListTokens, Operation, Query, TokenList,
};
pub use request::{NAME, UNSCOPED, login_request};
pub use scope::LOCAL_CLUSTER;
pub use stored_login::StoredRancherLogin;
pub use variables::{KUBECRED_SECRETS, server_from_variables, uses_job_secret};

use crate::{
    CommonFlags, CredentialRequest, ParseContext, RenewLogin, RevokeLogin, Source, VerifyLogin,
    input, parse_flags,
};
use flags::TokenFlags;

#[derive(Clone, Default)]
pub struct Rancher {
    pub(crate) caches: request::Caches,
}

impl Source for Rancher {
    fn name(&self) -> &'static str {
        NAME
    }

    fn command_name(&self) -> &'static str {
        "token"
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        TokenFlags::augment_args(command.next_display_order(0))
            .about("Print a Rancher token; takes every flag of `rancher token`")
            .after_help(
                "Example:\n  kubecred token --server rancher.example.com --cluster c-m-abc123",
            )
    }

    fn parse(
        &self,
        arguments: &clap::ArgMatches,
        common: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let TokenFlags { server, user_id, flags, provider_flags, .. } = parse_flags(arguments)?;
        let options = LoginOptions::new(server.parse()?, flags, provider_flags);
        let ttl = common.requested_ttl()?;
        request::token_request(options, user_id, ttl, &self.caches, context.invocation)
    }

    fn parse_reads_files(&self, arguments: &clap::ArgMatches, invocation: &Invocation) -> bool {
        // On Windows, a job's login looks at files to find the home folder.
        let looks_for_home = cfg!(windows) && server_from_variables(invocation).is_some();
        arguments.contains_id("cacerts")
            || invocation.variable(variables::CACERTS).is_some()
            || input::has_file_variable(invocation)
            || looks_for_home
    }

    fn login_renewer(&self) -> Option<&dyn RenewLogin> {
        Some(&renew::RancherRenewer)
    }

    fn login_verifier(&self) -> Option<&dyn VerifyLogin> {
        Some(&check::RancherChecker)
    }

    fn login_revoker(&self) -> Option<&dyn RevokeLogin> {
        Some(&revoke::RancherRevoker)
    }

    /// A command submits its login again if the daemon stops before answering. The first token may
    /// have been replaced and deleted by then.
    fn inherit_tokens(&self, login: &mut Login, previous: &Login) {
        let is_own = StoredRancherLogin::of(login).is_some_and(|new| new.created_by_kubecred);
        let is_successor =
            StoredRancherLogin::of(previous).is_some_and(|old| old.first_token_id == login.id);
        if is_own && is_successor {
            login.clone_from(previous);
        }
    }

    /// Version 0.1.0 kept the token of Rancher's login call, whose name starts with `kubeconfig-`.
    fn upgrade_login(&self, login: &mut Login) {
        if login.id.starts_with("kubeconfig-")
            && StoredRancherLogin::of(login).is_some_and(|stored| stored.created_by_kubecred)
        {
            login.replacement.get_or_insert(Replacement::Preferred);
        }
    }

    fn job_request(&self, invocation: &Invocation) -> Result<Option<CredentialRequest>> {
        let Some(server) = server_from_variables(invocation) else { return Ok(None) };
        if !uses_job_secret(&server, invocation)? {
            return Ok(None);
        }
        let options = LoginOptions::new(server, LoginFlags::default(), ProviderFlags::default());
        request::query_request(options, &self.caches, invocation).map(Some)
    }

    fn logout_needs_account_name(&self) -> bool {
        true
    }

    fn clear_caches(&self) {
        self.caches.proxy_urls.clear();
    }
}
