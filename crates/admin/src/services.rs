//! What `admin` and `keys` need from the rest of the `kubecred` program: its daemon, its
//! configuration, its terminal, and its way of running a context's plugin.

use std::path::Path;

use kubecred_api::http::Trust;
use kubecred_api::kubernetes::ClusterEndpoint;
use kubecred_api::rancher::Server;
use kubecred_protocol::{Credential, Invocation, Paths, Result, Selection, Status};
use kubecred_sources::parse_account;
use kubecred_sources::rancher::{GetTrust, Query};

pub use crate::api::CredentialSource;

/// Any of these methods may block.
pub trait Services: Sync {
    /// The Rancher login that a command line means.
    fn find_login(&self, choice: &LoginChoice<'_>) -> Result<Login>;

    /// The server that a host name, an address or an alias stands for.
    fn resolve_server(&self, text: &str) -> Result<Server>;

    /// The TLS settings of a Rancher login.
    fn trust(&self, query: Query<GetTrust>) -> Result<Trust>;

    /// The credential that `kubecred` would print for this invocation.
    fn credential(&self, invocation: &Invocation) -> Result<Credential>;

    /// A kubeconfig context's cluster, and the way to get its user's credential.
    fn open_context(
        &self,
        name: &str,
        file: Option<&Path>,
    ) -> Result<(ClusterEndpoint, CredentialSource)>;

    /// The daemon's logins and leases.
    fn status(&self) -> Result<Status>;

    /// Returns how many leases the daemon dropped.
    fn drop_leases(&self, selection: Selection) -> Result<usize>;

    /// kubecred's folders, which exist after this call.
    fn paths(&self) -> Result<Paths>;

    /// Asks on the terminal, and fails if there is none. `participle` is such as `deleted`.
    fn confirm(&self, question: &str, participle: &str) -> Result<bool>;

    /// Stops the daemon from serving these Rancher tokens, and lets `kubeconfig restore` warn of
    /// entries that hold one.
    fn note_deleted_tokens(&self, ids: &[&str]);
}

/// The flags that say which login a command is about. The program's other commands share them.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct AccountFlags {
    /// The Rancher server, or its alias [default: the only one that you are logged in to]
    #[arg(long, value_name = "HOST", display_order = 900)]
    pub server: Option<String>,
    /// Which of your logins to that server [default: default]
    #[arg(long, value_name = "NAME", value_parser = parse_account, display_order = 901)]
    pub account: Option<String>,
}

pub struct LoginChoice<'a> {
    pub flags: &'a AccountFlags,
    /// The positional form of `--server`.
    pub host: Option<&'a str>,
    /// Whether the current context decides among several logins.
    pub may_use_current_context: bool,
}

pub struct Login {
    pub server: Server,
    pub account: String,
    /// The words that name this login in a command line.
    pub arguments: String,
}
