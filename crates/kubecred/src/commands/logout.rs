//! `logout`.

use std::collections::BTreeSet;

use kubecred_protocol::{Ask, Call, Kind, Label, LoggedOut, Problem, Selection, Status};
use kubecred_sources::rancher::{self, DEFAULT_ACCOUNT, JOB_ACCOUNT, Server};

use crate::client::{self, RancherLogin};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The server, as `status` shows it [default: the only one]
    host: Option<String>,
    /// Log out of everything
    #[arg(long, conflicts_with_all = ["host", "account"])]
    all: bool,
    /// Which of your logins to that server [default: default]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// If the server cannot be reached, do not keep the login for revoking later
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let log_out = |selection, call| {
        client::ask::<Vec<LoggedOut>>(Ask::Logout { selection, force: arguments.force, call })
    };
    let mut reports = Vec::new();
    let job = arguments.job()?;
    if let Some(job) = &job {
        let selection = Selection { server: Some(job.server.to_string()), ..Selection::default() };
        reports.extend(log_out(selection, Some(job.call.clone()))?);
    }
    let status = client::ask(Ask::Status)?;
    if job.is_some() && !arguments.all {
        for label in arguments.held(&status)?.iter().filter(|it| it.account != JOB_ACCOUNT) {
            output::note(&format!(
                "Your own login to {} stays, as a job's variables are set; add --account {} to end it.",
                label.server, label.account
            ));
        }
    } else {
        for label in arguments.choose(&status)? {
            // The call brings this shell's proxy.
            let is_personal = label.source == rancher::NAME && label.account != JOB_ACCOUNT;
            let server = label.server.parse().ok().filter(|_| is_personal);
            let call =
                server.map(|it| rancher::without_job(RancherLogin::new(it, &label.account).call));
            let (source, server, account) =
                (Some(label.source), Some(label.server), Some(label.account));
            reports.extend(log_out(Selection { source, server, account, scope: None }, call)?);
        }
    }
    if reports.is_empty() {
        output::note("There was nothing to log out of.");
    }
    tell(&reports)
}

/// Reports each logout, and fails if tokens are left that should not be.
fn tell(reports: &[LoggedOut]) -> Result<(), Problem> {
    let (mut failure, mut told) = (None, BTreeSet::new());
    for LoggedOut { label, revoked, pending } in reports {
        let name = format!("{} ({})", label.server, label.account.trim_matches(['(', ')']));
        match revoked {
            Ok(0) if !told.insert(name.clone()) => {}
            Ok(0) if label.source != rancher::NAME => {
                output::note(&format!(
                    "Forgot {name}. Its tokens were not revoked, and work until they expire."
                ));
            }
            Ok(0) => output::note(&format!("Logged out of {name}.")),
            Ok(count) => output::note(&format!(
                "Logged out of {name}, and revoked {}.",
                output::count(*count, "token")
            )),
            Err(problem) if problem.kind == Kind::LoginEnded => {
                output::note(&format!(
                    "Logged out of {name}. {problem}, so its leases are left to expire."
                ));
            }
            Err(problem) => {
                let problem = problem
                    .clone()
                    .context(format!("logged out of {name} here, but its tokens are not revoked"));
                let later = "kubecred keeps trying; run `kubecred logout` to try now, or add --force to give up";
                let problem = if *pending { problem.hint(later) } else { problem };
                if let Some(earlier) = failure.replace(problem) {
                    output::note(&earlier.to_string());
                }
            }
        }
    }
    failure.map_or(Ok(()), Err)
}

impl Arguments {
    /// A job logs out of its own login, and nobody else's.
    fn job(&self) -> Result<Option<RancherLogin>, Problem> {
        let Some(server) = rancher::named_server(&Call::here(&[])) else { return Ok(None) };
        let is_meant = self.account.is_none()
            && self.host.as_ref().is_none_or(|it| it.parse().as_ref() == Ok(&server));
        let login = RancherLogin::new(server, DEFAULT_ACCOUNT);
        Ok((is_meant && login.is_jobs()?).then_some(login))
    }

    /// The accounts at the server named, or at all of them.
    fn held(&self, status: &Status) -> Result<BTreeSet<Label>, Problem> {
        let labels = status
            .logins
            .iter()
            .map(|it| &it.label)
            .chain(status.leases.iter().map(|it| &it.label));
        let mut labels: BTreeSet<_> =
            labels.map(|it| Label { scope: String::new(), ..it.clone() }).collect();
        match &self.host {
            Some(host) if labels.iter().any(|label| label.server == *host) => {
                labels.retain(|it| it.server == *host);
            }
            Some(host) => {
                let server: Server = host.parse()?;
                labels.retain(|label| label.server.parse().as_ref() == Ok(&server));
            }
            None => {}
        }
        Ok(labels)
    }

    fn choose(&self, status: &Status) -> Result<BTreeSet<Label>, Problem> {
        let labels = self.held(status)?;
        if self.all {
            return Ok(labels);
        }
        let servers: BTreeSet<_> = labels.iter().map(|label| label.server.as_str()).collect();
        if self.host.is_none() && servers.len() > 1 {
            let servers = Vec::from_iter(servers).join(", ");
            return Err(Problem::lasting(format!(
                "there are credentials for several servers: {servers}"
            ))
            .hint("name one, or add --all"));
        }
        let is_only = self.host.is_none() && labels.len() == 1;
        let (chosen, kept): (BTreeSet<_>, BTreeSet<_>) =
            labels.into_iter().partition(|label| match &self.account {
                Some(account) => label.account == *account,
                None => {
                    is_only || label.source != rancher::NAME || label.account == DEFAULT_ACCOUNT
                }
            });
        for label in kept {
            output::note(&format!(
                "Account {} on {} stays; name it with --account, or use --all.",
                label.account, label.server
            ));
        }
        Ok(chosen)
    }
}
