//! Picking a Rancher login, and putting questions to it.

use kubecred_protocol::{Ask, Call, LoginState, LoginStatus, Problem, Status};
use kubecred_sources::Placed;
use kubecred_sources::rancher::{
    self, DEFAULT_ACCOUNT, JOB_ACCOUNT, Question, Server, parse_account,
};
use serde::de::DeserializeOwned;
use serde_json::json;

/// The flags that say which login a command is about.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Target {
    /// The Rancher server [default: the only one that you are logged in to]
    #[arg(long, value_name = "HOST")]
    pub server: Option<String>,
    /// Which of your logins to that server [default: default]
    #[arg(long, value_name = "NAME", value_parser = parse_account)]
    pub account: Option<String>,
}

pub struct RancherLogin {
    pub server: Server,
    pub account: String,
    /// The `token` call that uses this login, or the job's if its variables are set.
    pub call: Call,
}

impl Target {
    /// `host` is the positional form of `--server`.
    pub fn resolve(&self, host: Option<&str>) -> Result<RancherLogin, Problem> {
        let typed = host.or(self.server.as_deref()).map(str::parse).transpose()?;
        let account = self.account.as_deref();
        if let Some(server) = typed.or_else(|| rancher::named_server(&Call::here(&[]))) {
            return Ok(RancherLogin::new(server, account.unwrap_or(DEFAULT_ACCOUNT)));
        }
        let mut logins = super::ask::<Status>(Ask::Status)?.logins;
        logins.retain(|login| {
            let label = &login.label;
            label.source == rancher::NAME
                && label.account != JOB_ACCOUNT
                && account.is_none_or(|it| it == label.account)
        });
        // A working login goes before an ended one, and the default account before the others.
        let is_active = |login: &LoginStatus| login.state == LoginState::Active;
        let rules: [&dyn Fn(&LoginStatus) -> bool; 2] =
            [&is_active, &|it| it.label.account == DEFAULT_ACCOUNT];
        for (index, wins) in rules.into_iter().enumerate() {
            let is_unanimous =
                logins.iter().all(|login| login.label.server == logins[0].label.server);
            if logins.iter().any(wins) && (index == 0 || is_unanimous) {
                logins.retain(wins);
            }
        }
        logins.dedup_by(|first, second| first.label == second.label);
        match logins.as_slice() {
            [only] => Ok(RancherLogin::new(only.label.server.parse()?, &only.label.account)),
            [] => Err(Problem::lasting("not logged in to any Rancher server")
                .hint("run `kubecred login HOST`")),
            several => {
                let names =
                    several.iter().map(|it| format!("{} ({})", it.label.server, it.label.account));
                Err(Problem::lasting(format!(
                    "there are several logins: {}",
                    names.collect::<Vec<_>>().join(", ")
                ))
                .hint("name the server, and if need be the --account"))
            }
        }
    }
}

impl RancherLogin {
    pub fn new(server: Server, account: &str) -> Self {
        let arguments =
            ["token".into(), format!("--server={server}"), format!("--account={account}")];
        Self { call: Call::here(&arguments), server, account: account.into() }
    }

    pub fn ask<T: DeserializeOwned>(&self, question: &Question) -> Result<T, Problem> {
        super::ask(Ask::Query { call: self.call.clone(), question: json!(question) })
    }

    /// Whether the caller's variables supply it.
    pub fn is_jobs(&self) -> Result<bool, Problem> {
        Ok(Placed::require(&self.call)?.order.label.account == JOB_ACCOUNT)
    }

    /// Its line in `status`, if it is active.
    pub fn find<'a>(&self, status: &'a Status) -> Option<&'a LoginStatus> {
        let account = if self.is_jobs().ok()? { JOB_ACCOUNT } else { &self.account };
        status.logins.iter().find(|login| {
            let label = &login.label;
            login.state == LoginState::Active
                && (label.server.as_str(), label.account.as_str())
                    == (self.server.as_str(), account)
        })
    }
}
