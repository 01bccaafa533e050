//! `logout`: choosing which logins to end, and reporting what was revoked.

use std::collections::BTreeSet;

use kubecred_login::Profiles;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::{GetStatus, Logout, LogoutResult};
use kubecred_protocol::{
    Component, Error, ErrorKind, Invocation, Key, Label, Result, Revocation, Secret, Selection,
};
use kubecred_sources::kube_context::load_kubeconfig;
use kubecred_sources::{DEFAULT_ACCOUNT, JOB_ACCOUNT, Source, Sources, oidc};
use url::Url;

use crate::config::{Alias, resolve_server};
use crate::kubeconfig;
use crate::rancher_contexts::login_arguments;
use crate::selected_context::SelectedContext;
use crate::{client, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubecred logout rancher.example.com\n  kubecred logout --all")]
pub struct Arguments {
    /// The server, as `status` shows it, or its alias [default: the only one]
    host: Option<String>,
    /// The same as HOST
    #[arg(long, value_name = "HOST", conflicts_with_all = ["host", "all"])]
    server: Option<String>,
    /// Log out of everything
    #[arg(long, conflicts_with_all = ["host", "account"])]
    all: bool,
    /// The account to log out of [default: default]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// If the server cannot be reached, forget the login instead of revoking it later
    #[arg(long)]
    force: bool,
}

pub fn run(mut arguments: Arguments) -> Result<()> {
    arguments.host = match arguments.host.take().or(arguments.server.take()) {
        Some(typed) if typed.parse::<Alias>().is_ok() => Some(resolve_server(&typed)?.to_string()),
        address => address,
    };
    let (sources, invocation) = (Sources::new(), current_invocation(&[]));
    let log_out = |Label { source, server, account, .. }, only_own_job| {
        let secrets = if source == oidc::NAME { client_secrets(&sources) } else { Vec::new() };
        let (source, server, account) = (Some(source), Some(server), Some(account));
        let selection = Selection { source, server, account, scope: None };
        let invocation = invocation.clone();
        client::send(Logout {
            selection,
            only_own_job,
            force: arguments.force,
            invocation,
            secrets,
        })
    };
    let job = arguments.job_login(&sources, &invocation)?;
    let ends_only_job = job.is_some() && !arguments.all;
    let mut results = job.map(|label| log_out(label, true)).transpose()?.unwrap_or_default();
    let accounts = arguments.accounts_at_host()?;
    if ends_only_job {
        for Label { server, account, .. } in accounts.iter().filter(|it| it.account != JOB_ACCOUNT)
        {
            output::message(&format!(
                "Your own login to {server} stays, as a job's variables are set; \
                 add --account {account} to end it."
            ));
        }
    } else {
        for label in arguments.select_accounts(accounts, &sources)? {
            results.extend(log_out(label, false)?);
        }
    }
    let cleaned = if arguments.all { kubeconfig::seal_or_drop_tokens() } else { Ok(()) };
    let ended = results.iter().map(|result| result.label.without_scope()).collect();
    let reported = report(results);
    let removed = if ends_only_job { Ok(()) } else { arguments.remove_browser_profiles(&ended) };
    kubeconfig::mention_removal(&ended);
    reported.and(cleaned).and(removed)
}

impl Arguments {
    /// Removes what `--keep-browser-profile` kept, also for a named server whose login is gone.
    fn remove_browser_profiles(&self, ended: &BTreeSet<Label>) -> Result<()> {
        let profiles = Profiles::under(client::existing_paths().root());
        profiles.remove_abandoned();
        let mut count = if self.all { profiles.remove_all_kept()? } else { 0 };
        let host = self.host.as_deref().and_then(host_and_port);
        let named = host.as_deref().zip(self.account.as_deref().or(Some(DEFAULT_ACCOUNT)));
        let ended = ended.iter().map(|label| (label.server.as_str(), label.account.as_str()));
        for (server, account) in ended.chain(named) {
            count += usize::from(profiles.remove_kept(server, account)?);
        }
        if count > 0 {
            output::message(&format!("Removed {}.", output::count(count, "kept browser profile")));
        }
        Ok(())
    }

    /// The login that a CI job's variables supply, unless the arguments name another.
    fn job_login(&self, sources: &Sources, invocation: &Invocation) -> Result<Option<Label>> {
        if self.account.is_some() {
            return Ok(None);
        }
        let is_selected = |server: &str| self.host.as_ref().is_none_or(|it| same_host(it, server));
        let variables_name_host = invocation.variables.values().any(|it| is_selected(it.expose()));
        // A mistake in one server's variables must not prevent a logout from another server.
        let request = if variables_name_host { sources.job_request(invocation)? } else { None };
        Ok(request.map(|request| request.spec.label).filter(|label| is_selected(&label.server)))
    }

    /// Every account that has a login or a lease at the named host, or else at any host.
    fn accounts_at_host(&self) -> Result<BTreeSet<Label>> {
        let status = client::send(GetStatus)?;
        let labels = status.logins.iter().map(|login| &login.label);
        let labels = labels.chain(status.leases.iter().map(|lease| &lease.label));
        let mut accounts: BTreeSet<_> = labels.map(Label::without_scope).collect();
        match &self.host {
            // Two OIDC issuers can share a host, so an exact match comes first.
            Some(host) if accounts.iter().any(|label| label.server == *host) => {
                accounts.retain(|label| label.server == *host);
            }
            // The text is not repeated, because it may be a token passed by mistake.
            Some(host) if host_and_port(host).is_none() => {
                return Err(Error::permanent(
                    "the server's address is not a host name or https URL",
                )
                .hint("name the server as `kubecred status` shows it"));
            }
            Some(host) => accounts.retain(|label| same_host(host, &label.server)),
            None => {}
        }
        Ok(accounts)
    }

    /// Picks the accounts to log out of, and tells the user which ones stay.
    fn select_accounts(
        &self,
        accounts: BTreeSet<Label>,
        sources: &Sources,
    ) -> Result<BTreeSet<Label>> {
        if self.all {
            return Ok(accounts);
        }
        let servers: BTreeSet<_> = accounts.iter().map(|label| label.server.as_str()).collect();
        if self.host.is_none() && servers.len() > 1 {
            let servers = Vec::from_iter(servers).join(", ");
            let message = format!("there are credentials for several servers: {servers}");
            return Err(Error::permanent(message).hint("name one, or add --all"));
        }
        let is_only_account = self.host.is_none() && accounts.len() == 1;
        let needs_account_flag = |label: &Label| {
            label.account != DEFAULT_ACCOUNT
                && sources.named(&label.source).is_some_and(Source::logout_needs_account_name)
        };
        let (chosen, kept): (BTreeSet<_>, BTreeSet<_>) =
            accounts.into_iter().partition(|label| match &self.account {
                Some(account) => label.account == *account,
                None => is_only_account || !needs_account_flag(label),
            });
        for Label { server, account, .. } in kept {
            output::message(&format!(
                "Account {account} on {server} stays; name it with --account, or use --all."
            ));
        }
        Ok(chosen)
    }
}

/// The client secrets that the kubeconfig's `oidc` entries supply, by login key.
fn client_secrets(sources: &Sources) -> Vec<(Key, Secret)> {
    let config = load_kubeconfig(&current_invocation(&[]), None).unwrap_or_default();
    let secret_of = |name: &String| {
        let context = SelectedContext::new(&config, Some(name)).ok()?;
        let invocation = context.kubecred_invocation()?;
        invocation.arguments.first().filter(|command| command.expose() == oidc::NAME)?;
        let request = sources.parse(invocation).ok()?;
        Some((request.spec.login_key()?, request.caller.secret?))
    };
    config.contexts.keys().filter_map(secret_of).collect()
}

fn same_host(first: &str, second: &str) -> bool {
    host_and_port(first).is_some_and(|first| Some(first) == host_and_port(second))
}

/// Normalises a host name or URL: lower case, with no scheme, path or default port.
fn host_and_port(address: &str) -> Option<String> {
    let (scheme, rest) = address.trim().split_once("://").unwrap_or(("https", address.trim()));
    let is_http = ["https", "http"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
    let url = Url::parse(&format!("https://{rest}")).ok()?;
    (is_http && !rest.starts_with('/') && !rest.contains('@')).then(|| url.authority().to_owned())
}

/// Reports each logout, and fails if a server did not revoke its tokens.
fn report(results: Vec<LogoutResult>) -> Result<()> {
    if results.is_empty() {
        output::message("There was nothing to log out of.");
        let logins = client::send(GetStatus)?.logins;
        let name =
            |it: &Label| format!("{} (account {})", it.server, it.account.trim_matches(['(', ')']));
        let names: BTreeSet<_> = logins.iter().map(|login| name(&login.label)).collect();
        if !names.is_empty() {
            output::message(&format!("Your logins are: {}.", Vec::from_iter(names).join(", ")));
        }
    }
    let (mut last_error, mut reported) = (None, BTreeSet::new());
    for LogoutResult { label, revocation, will_retry } in results {
        let name = format!("{} ({})", label.server, label.account.trim_matches(['(', ')']));
        output::message(&match revocation {
            // An account without a login has one result for each lease.
            Ok(Revocation::Unsupported | Revocation::Revoked(0))
                if !reported.insert(name.clone()) =>
            {
                continue;
            }
            Ok(Revocation::Unsupported) => {
                format!("Forgot {name}. Its tokens were not revoked, and work until they expire.")
            }
            Ok(Revocation::Revoked(0)) => format!("Logged out of {name}."),
            Ok(Revocation::Revoked(count)) => {
                format!("Logged out of {name}, and revoked {}.", output::count(count, "token"))
            }
            Ok(Revocation::Partial { count, remainder }) => {
                let revoked = output::count(count, "token");
                format!("Logged out of {name}, and revoked {revoked}. {remainder}")
            }
            Err(error) if error.kind == ErrorKind::LoginEnded => {
                report_refusal(&label, &name, will_retry);
                continue;
            }
            // The last error is the command's own, and is printed with its hint.
            Err(error) => {
                match last_error.replace(revocation_error(error, &label, &name, will_retry)) {
                    Some(earlier) => earlier.to_string(),
                    None => continue,
                }
            }
        });
    }
    last_error.map_or(Ok(()), Err)
}

/// A refusal does not say whether the login's token was deleted or only disabled, and its leases may
/// work in either case.
fn report_refusal(label: &Label, name: &str, will_retry: bool) {
    output::message(&format!(
        "Logged out of {name} here. The server refuses that login, so its tokens are not revoked, \
         and some may work until they expire."
    ));
    if will_retry {
        let arguments = login_arguments(&label.server, &label.account);
        output::message(&format!(
            "kubecred tries again later. To revoke them now, log in again as the same user. To \
             stop trying, run `kubecred logout {arguments} --force`."
        ));
    }
}

fn revocation_error(error: Error, label: &Label, name: &str, will_retry: bool) -> Error {
    if error.component == Some(Component::Store) {
        return error.context(format!("logged out of {name}, but the store still has its tokens"));
    }
    let error = error.context(format!("logged out of {name} here, but its tokens are not revoked"));
    let command = format!("kubecred logout {}", login_arguments(&label.server, &label.account));
    let hint =
        format!("kubecred keeps trying; run `{command}` to try now, or add --force to give up");
    if !will_retry {
        return error;
    }
    if label.source == oidc::NAME && error.kind == ErrorKind::Permanent {
        let secret = "if the client has a secret, set KUBECONFIG to the file that supplies it";
        return error.hint(format!("{secret}; {hint}"));
    }
    error.hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_the_same_however_it_is_typed() {
        for typed in [" HTTPS://R.Example.com:443/ ", "http://r.example.com/v3", "r.example.com/x"]
        {
            assert!(same_host(typed, "r.example.com"), "{typed}");
        }
    }

    #[test]
    fn another_port_or_an_invalid_address_is_not_the_same_host() {
        for typed in ["r.test:8443", "ftp://r.test", "ann@r.test", "/r.test", ""] {
            assert!(!same_host(typed, "r.test"), "{typed}");
        }
    }
}
