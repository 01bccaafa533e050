//! The trait that every source implements.

use std::path::PathBuf;

use kubecred_protocol::{Error, Invocation, Login, Result, Timestamp};

use crate::{CommonFlags, CredentialRequest, RenewLogin, RevokeLogin, VerifyLogin};

/// One kind of credential, with the subcommand that asks for it.
///
/// Issuing and checking are on [`CredentialRequest`]. Renewing and revoking a login are here,
/// because they must work after a restart, with no request.
pub trait Source: Send + Sync {
    /// The `source` in its labels. It is stored, so it never changes.
    fn name(&self) -> &'static str;

    fn command_name(&self) -> &'static str {
        self.name()
    }

    /// Adds help and flags to the source's subcommand, which already has the [`CommonFlags`].
    fn define_command(&self, command: clap::Command) -> clap::Command;

    /// Turns parsed arguments into a request. This runs on every call, so it must not use the
    /// network. It may read small files with [`crate::input`].
    fn parse(
        &self,
        arguments: &clap::ArgMatches,
        flags: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest>;

    /// Whether [`Self::parse`] may read a file for this call. If not, the daemon parses it on the
    /// thread that answers all callers, which is faster.
    fn parse_reads_files(&self, _arguments: &clap::ArgMatches, _invocation: &Invocation) -> bool {
        true
    }

    /// `Some` if the source makes rolling logins.
    fn login_renewer(&self) -> Option<&dyn RenewLogin> {
        None
    }

    /// `Some` if the source's server can be asked about a login's token.
    fn login_verifier(&self) -> Option<&dyn VerifyLogin> {
        None
    }

    /// `Some` if the source's logins can be revoked.
    fn login_revoker(&self) -> Option<&dyn RevokeLogin> {
        None
    }

    /// Copies tokens from a person's previous login into the new login, if revoking them now could
    /// end the new login too. They are revoked at logout.
    fn inherit_tokens(&self, _login: &mut Login, _previous: &Login) {}

    /// Adds to a login from the store what an earlier version did not record.
    fn upgrade_login(&self, _login: &mut Login) {}

    /// When the server will end a login that has no expiry of its own, unless use extends it. Only
    /// `status` reads this: the login is kept until the server refuses it.
    fn expected_login_end(&self, _login: &Login) -> Option<Timestamp> {
        None
    }

    /// A request for the login that a CI job's variables supply, if they supply one.
    fn job_request(&self, _invocation: &Invocation) -> Result<Option<CredentialRequest>> {
        Ok(None)
    }

    /// Whether `logout HOST` ends only the default account, and not all accounts at that host.
    fn logout_needs_account_name(&self) -> bool {
        false
    }

    /// Empties every cache that could hold a secret. The daemon calls this after a logout.
    fn clear_caches(&self) {}
}

#[derive(Clone, Copy)]
pub struct ParseContext<'a> {
    pub invocation: &'a Invocation,
    /// The kubeconfig contexts whose exec entries led to this invocation, outermost first. A
    /// source that follows a context looks here to detect a cycle.
    pub visited: &'a [ContextId],
    /// Parses the invocation of a parent credential, which may be for any source.
    pub parser: &'a dyn ParseRequest,
}

impl ParseContext<'_> {
    /// The error for an exec entry for which [`ParseRequest::try_parse`] returns `None`.
    pub fn invalid_arguments() -> Error {
        Error::permanent("these arguments do not ask kubecred for a credential")
            .hint("run the exec entry's command by hand to see what is wrong with them")
    }
}

/// A kubeconfig context, and the file that defines it.
#[derive(Clone, PartialEq, Eq)]
pub struct ContextId {
    pub file: PathBuf,
    pub name: String,
}

pub trait ParseRequest {
    /// `None` if the arguments are not a valid command line of any source.
    fn try_parse(
        &self,
        invocation: &Invocation,
        visited: &[ContextId],
    ) -> Option<Result<CredentialRequest>>;
}
