//! Selecting one of the user's Rancher logins, and querying Rancher with it through the daemon.

use std::collections::BTreeSet;
use std::ops::Deref;

use kubecred_admin::services::AccountFlags;
use kubecred_api::rancher::Server;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Error, Label, LoginState, LoginStatus, Result, Status};
use kubecred_sources::kube_context::PluginKind;
use kubecred_sources::rancher::{self, Operation, Query};
use kubecred_sources::{DEFAULT_ACCOUNT, JOB_ACCOUNT};

use super::transport::{DaemonClient, send};
use crate::config::resolve_server;
use crate::exec_args::TokenEntry;
use crate::output;
use crate::rancher_contexts::load_current_context;
use crate::terminal::Terminal;

/// Finds the login that `--server` and `--account` name.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct LoginSelector {
    #[command(flatten)]
    pub flags: AccountFlags,
}

impl Deref for LoginSelector {
    type Target = AccountFlags;

    fn deref(&self) -> &AccountFlags {
        &self.flags
    }
}

/// Names a login in the daemon. If a CI job's variables supply a secret for this server, it names
/// the job's login instead of the account's.
pub struct RancherAccount {
    pub server: Server,
    pub account: String,
}

impl LoginSelector {
    /// For a command that deletes something, which must not depend on the current context. `host`
    /// is the positional form of `--server`.
    pub fn resolve(&self, host: Option<&str>) -> Result<RancherAccount> {
        self.resolve_or(host, || None)
    }

    /// Like [`Self::resolve`], but among several logins the current context decides.
    pub fn resolve_or_current(&self, host: Option<&str>) -> Result<RancherAccount> {
        let account = self.account.as_deref();
        let login = self.resolve_or(host, || RancherAccount::of_current_context(account))?;
        if host.or(self.server.as_deref()).or(account).is_none()
            && rancher::server_from_variables(&current_invocation(&[])).is_none()
            && let Some((current, context)) = RancherAccount::find_current(None)
            && (current.server != login.server || current.account != login.account)
        {
            output::message(&format!(
                "Using {} (account {}). The current context, {context}, uses {} (account {}).",
                login.server, login.account, current.server, current.account
            ));
        }
        Ok(login)
    }

    /// Every login of a person, or with `--account` those of that name.
    pub fn all(&self) -> Result<Vec<RancherAccount>> {
        let logins = send(GetStatus)?.logins.into_iter();
        let logins = logins.filter(|it| it.state != LoginState::Revoking && self.allows(&it.label));
        let labels: BTreeSet<_> = logins.map(|login| login.label).collect();
        if labels.is_empty() {
            return Err(no_login());
        }
        labels.iter().map(|it| Ok(RancherAccount::new(it.server.parse()?, &it.account))).collect()
    }

    fn resolve_or(
        &self,
        host: Option<&str>,
        choose_among_several: impl FnOnce() -> Option<RancherAccount>,
    ) -> Result<RancherAccount> {
        let server = host.or(self.server.as_deref()).map(resolve_server).transpose()?;
        let server = server.or_else(|| rancher::server_from_variables(&current_invocation(&[])));
        if let Some(server) = server {
            let account = self.account.as_deref().unwrap_or(DEFAULT_ACCOUNT);
            return Ok(RancherAccount::new(server, account));
        }
        match self.candidates(send(GetStatus)?.logins).as_slice() {
            [only] => Ok(RancherAccount::new(only.server.parse()?, &only.account)),
            [] => Err(no_login()),
            several => choose_among_several().ok_or_else(|| {
                let names = several.iter().map(|it| format!("{} ({})", it.server, it.account));
                let names = names.collect::<Vec<_>>().join(", ");
                Error::permanent(format!("there are several logins: {names}"))
                    .hint("name the server, and if need be the --account")
            }),
        }
    }

    fn allows(&self, label: &Label) -> bool {
        label.source == rancher::NAME
            && label.account != JOB_ACCOUNT
            && self.account.as_ref().is_none_or(|account| *account == label.account)
    }

    /// The logins that the user could mean when no server is named. Active logins are preferred,
    /// and then, among logins to a single server, the default account.
    fn candidates(&self, mut logins: Vec<LoginStatus>) -> Vec<Label> {
        logins.retain(|login| self.allows(&login.label));
        prefer(&mut logins, |login| login.state == LoginState::Active);
        if logins.iter().all(|login| login.label.server == logins[0].label.server) {
            prefer(&mut logins, |login| login.label.account == DEFAULT_ACCOUNT);
        }
        logins.dedup_by(|first, second| first.label == second.label);
        logins.into_iter().map(|login| login.label).collect()
    }
}

fn no_login() -> Error {
    Error::permanent("not logged in to any Rancher server").hint("run `kubecred login HOST`")
}

/// Keeps only the preferred logins, unless there are none.
fn prefer(logins: &mut Vec<LoginStatus>, is_preferred: fn(&LoginStatus) -> bool) {
    if logins.iter().any(is_preferred) {
        logins.retain(is_preferred);
    }
}

impl RancherAccount {
    pub fn new(server: Server, account: &str) -> Self {
        Self { server, account: account.into() }
    }

    /// The login of the current context, if that leads to Rancher. This tells the user about it.
    /// `account` takes the place of the context's account.
    pub fn of_current_context(account: Option<&str>) -> Option<Self> {
        let (login, context) = Self::find_current(account)?;
        output::message(&format!(
            "Using {} (account {}), from the current context, {context}.",
            login.server, login.account
        ));
        Some(login)
    }

    /// The current context's login, and that context's name.
    fn find_current(account: Option<&str>) -> Option<(Self, String)> {
        let config = load_current_context()?;
        let current = config.resolve(None).ok()?;
        let exec = current.user.and_then(|user| user.active_exec());
        let exec = exec.filter(|exec| PluginKind::of(exec) != PluginKind::Other);
        let login = if let Some(entry) = exec.and_then(|exec| TokenEntry::parse(&exec.args)) {
            Self::new(entry.server, account.unwrap_or(entry.account))
        } else {
            let (server, _) = current.cluster.server.split_once("/k8s/clusters/")?;
            Self::new(server.parse().ok()?, account.unwrap_or(DEFAULT_ACCOUNT))
        };
        Some((login, current.context.name.clone()))
    }

    pub fn has_label(&self, label: &Label) -> bool {
        label.source == rancher::NAME
            && label.server == self.server.as_str()
            && label.account == self.account
    }

    /// Has the daemon run an operation against Rancher with this login.
    pub fn query<O: Operation>(&self, operation: O) -> Result<O::Response> {
        let (server, account) = (self.server.clone(), self.account.clone());
        let query = Query { server, account, invocation: current_invocation(&[]), operation };
        DaemonClient::new().send_asking(query, &Terminal::open()?)
    }

    /// Whether a CI job's variables supply this login.
    pub fn is_from_job(&self) -> Result<bool> {
        rancher::uses_job_secret(&self.server, &current_invocation(&[]))
    }

    /// This login's entry in the daemon's status, if the login is active.
    pub fn find_in<'a>(&self, status: &'a Status) -> Option<&'a LoginStatus> {
        let account = if self.is_from_job().ok()? { JOB_ACCOUNT } else { &self.account };
        status.logins.iter().find(|LoginStatus { label, state, .. }| {
            *state == LoginState::Active
                && label.server == self.server.as_str()
                && label.account == account
        })
    }
}
