//! The flags of `token`, and the order that they make.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use clap::FromArgMatches;
use kubecred_protocol::{Basis, Call, Key, Label, Problem};

use super::job::JobSecret;
use super::{NAME, Server};
use crate::http::Trust;
use crate::{LifeArguments, Order};

pub const DEFAULT_ACCOUNT: &str = "default";
/// The scope, in a label, of a lease for all clusters.
pub const UNSCOPED: &str = "(unscoped)";
/// The account, in a label, of a login made from a job's variables.
pub const JOB_ACCOUNT: &str = "(job)";

#[derive(Debug, clap::Args)]
pub struct TokenArguments {
    /// The Rancher server
    #[arg(long, value_name = "HOST", required = true)]
    server: Option<String>,
    /// Accepted for `rancher token`, where it names the kubeconfig entry; not a login name
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    entrance: Entrance,
    #[arg(long, hide = true)]
    debug: bool,
    #[arg(long, short, hide = true)]
    config: Option<PathBuf>,
}

/// Which login to use, and for which cluster.
#[derive(Clone, Debug, clap::Args)]
pub struct Access {
    /// Limit the token to this cluster id, such as c-m-abc123
    #[arg(long, value_name = "ID")]
    pub cluster: Option<String>,
    /// Which of your logins to this server
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ACCOUNT, value_parser = parse_account)]
    pub account: String,
    /// A PEM file with the server's CA certificate
    #[arg(long, value_name = "FILE", alias = "cacert")]
    pub cacerts: Option<String>,
    /// Do not verify the server's certificate; anyone on the network can then take your login
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub skip_verify: Option<bool>,
}

/// How to log in, if that is needed.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Entrance {
    /// The provider to log in with, such as local, activedirectory or oktaProvider
    #[arg(long, value_name = "PROVIDER")]
    pub auth_provider: Option<String>,
    /// How to log in to Azure AD [default: `CATTLE_OAUTH_AUTH_FLOW`, or devicecode]
    #[arg(long, value_name = "FLOW", value_parser = ["devicecode", "authcode"], ignore_case = true)]
    pub auth_flow: Option<String>,
}

pub fn parse_account(name: &str) -> Result<String, String> {
    let is_allowed = |it: char| it.is_alphanumeric() || "-_.@".contains(it);
    let is_name = name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed);
    is_name
        .then(|| name.to_owned())
        .ok_or_else(|| "use letters, digits, `-`, `_`, `.` and `@`".into())
}

impl Access {
    /// These flags again, for a call to `token`.
    pub fn to_arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        let mut push =
            |name, value: &str| arguments.extend([format!("--{name}"), value.to_owned()]);
        self.cluster.as_deref().inspect(|id| push("cluster", id));
        self.cacerts.as_deref().inspect(|path| push("cacerts", path));
        if self.account != DEFAULT_ACCOUNT {
            push("account", &self.account);
        }
        arguments.extend(self.skip_verify.filter(|skip| *skip).map(|_| "--skip-verify".into()));
        arguments
    }
}

impl Entrance {
    pub fn to_arguments(&self) -> Vec<String> {
        let flags = [("--auth-provider", &self.auth_provider), ("--auth-flow", &self.auth_flow)];
        let given =
            flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value.clone()?]));
        given.flatten().collect()
    }
}

/// The particulars of a Rancher order.
pub struct Wanted {
    pub server: Server,
    pub cluster: Option<String>,
    pub ttl: Duration,
    /// `None` inherits the login's.
    pub trust: Option<Trust>,
    pub entrance: Entrance,
    pub job: Option<JobSecret>,
    /// For the caller's variables and folder.
    pub call: Arc<Call>,
    access: Access,
}

impl Wanted {
    pub fn order(matches: &clap::ArgMatches, call: &Call) -> Result<Order, Problem> {
        let arguments = TokenArguments::from_arg_matches(matches)
            .map_err(|error| Problem::lasting(error.to_string()))?;
        let TokenArguments { server, mut access, entrance, .. } = arguments;
        let server: Server = server.unwrap_or_default().parse()?;
        let cluster =
            access.cluster.take().map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
        if let Some(id) = cluster.as_ref().filter(|id| !super::is_token_id(id) || id.contains('/'))
        {
            return Err(Problem::lasting(format!("`{id}` is not a cluster id"))
                .hint("--cluster takes an id such as c-m-abc123 or local, not a display name"));
        }
        let ca_file = access.cacerts.take().filter(|path| !path.is_empty()).map(|it| call.path(it));
        access.cacerts = ca_file.as_ref().map(|path| path.to_string_lossy().into_owned());
        let trust = match (super::job::trust(&server, call)?, ca_file) {
            (Some(trust), _) => Some(trust),
            (None, _) if access.skip_verify == Some(true) => Some(Trust::Unverified),
            (None, file) => file.as_deref().map(Trust::from_file).transpose()?,
        };
        let job = JobSecret::of(&server, &entrance, call)?;
        let login = Key::of("rancher login").and(server.as_str());
        let (login, account) = match &job {
            Some(job) => (job.add_to(login, trust.as_ref()).finish(), JOB_ACCOUNT),
            None => (login.and(&access.account).finish(), access.account.as_str()),
        };
        let ttl = LifeArguments::ttl_of(matches)?;
        let key = Key::of("rancher lease").and(login.0).and_maybe(cluster.as_ref());
        let label = Label {
            source: NAME.into(),
            server: server.to_string(),
            account: account.into(),
            scope: cluster.as_deref().unwrap_or(UNSCOPED).into(),
        };
        let basis = if job.is_some() { Basis::Supplied(login) } else { Basis::Personal(login) };
        let guessable = job.as_ref().is_some_and(JobSecret::is_password);
        let insisted = trust.as_ref().map(|trust| trust.canonical().to_owned());
        let call = surroundings(call);
        let wanted = Self { server, cluster, ttl, trust, entrance, job, call, access };
        let mut order = Order::new(key.and(ttl.as_secs().to_le_bytes()).finish(), label, wanted);
        (order.basis, order.guessable, order.trust) = (basis, guessable, insisted);
        Ok(order)
    }

    pub fn login_arguments(&self) -> Vec<String> {
        let mut arguments = vec![self.server.to_string()];
        arguments.extend(self.access.to_arguments());
        arguments.extend(self.entrance.to_arguments());
        arguments
    }
}

/// The call without its arguments. Every lease keeps this, so a run of equal ones shares a copy.
fn surroundings(call: &Call) -> Arc<Call> {
    static LATEST: Mutex<Weak<Call>> = Mutex::new(Weak::new());
    let call = call.derive(&[], Vec::new());
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let shared = latest.upgrade().filter(|it| **it == call).unwrap_or_else(|| Arc::new(call));
    *latest = Arc::downgrade(&shared);
    shared
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_caller_keeps_its_own_variables_and_folder() {
        let call = |proxy: &str, folder: &str| Call {
            variables: [("HTTPS_PROXY".to_owned(), proxy.into())].into(),
            directory: Some(folder.into()),
            ..Call::default()
        };
        let calls = [call("a", "/x"), call("b", "/x"), call("b", "/y"), call("a", "/x")];
        let kept = calls.each_ref().map(surroundings);
        assert!(kept.iter().map(Arc::as_ref).eq(&calls));
    }
}
