//! Which login `kubecred login` makes when no server is named.

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::Kubeconfig;
use kubecred_login::Prompter;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Details, Error, Invocation, Label, LoginState, LoginStatus, Result};
use kubecred_sources::kube_context::load_kubeconfig;
use kubecred_sources::{DEFAULT_ACCOUNT, JOB_ACCOUNT, Sources, rancher};

use crate::client::{self, RancherAccount};
use crate::config::{Config, ServerConfig};
use crate::output;
use crate::selected_context::SelectedContext;
use crate::terminal::Terminal;

pub enum DefaultLogin {
    /// A Rancher account, with the details of its previous login, if any.
    Rancher(RancherAccount, Details),
    /// The invocation of an exec entry that uses an OIDC login.
    Oidc(Invocation),
}

/// The only login, or else the current context's, or else that of a configured server.
/// `account` is the value of `--account`.
pub fn find(account: Option<&str>) -> Result<DefaultLogin> {
    let (invocation, account_or_default) =
        (current_invocation(&[]), account.unwrap_or(DEFAULT_ACCOUNT));
    if let Some(server) = rancher::server_from_variables(&invocation) {
        let login = RancherAccount::new(server, account_or_default);
        return Ok(DefaultLogin::Rancher(login, Details::new()));
    }
    let mut logins = client::send(GetStatus)?.logins;
    logins.retain(|it| it.state != LoginState::Revoking && it.label.account != JOB_ACCOUNT);
    let with_details = |login: RancherAccount| {
        let details = logins.iter().find(|it| login.has_label(&it.label)).map(|it| &it.details);
        DefaultLogin::Rancher(login, details.cloned().unwrap_or_default())
    };
    let kubeconfig = load_kubeconfig(&invocation, None).ok();
    if let [LoginStatus { label, .. }] = logins.as_slice() {
        let found = if label.source == rancher::NAME {
            let account = account.unwrap_or(&label.account);
            Some(with_details(RancherAccount::new(label.server.parse()?, account)))
        } else {
            kubeconfig.as_ref().and_then(|config| oidc_entry_for(config, label))
        };
        if let Some(found) = found {
            output::message(&format!("Using {}, the server of your only login.", label.server));
            return Ok(found);
        }
    }
    if let Some(login) = RancherAccount::of_current_context(account) {
        return Ok(with_details(login));
    }
    if let Some(invocation) = kubeconfig.as_ref().and_then(|config| oidc_invocation(config, None)) {
        output::message("Using the OIDC issuer of the current context.");
        return Ok(DefaultLogin::Oidc(invocation));
    }
    let config = Config::load()?;
    if logins.is_empty()
        && let Some(server) = configured_server(&config)?
    {
        return Ok(with_details(RancherAccount::new(server.clone(), account_or_default)));
    }
    let mut known: Vec<_> = config.servers().map(|(server, _)| server.to_string()).collect();
    known.extend(logins.iter().map(|login| login.label.server.clone()));
    known.sort();
    known.dedup();
    let known =
        if known.is_empty() { String::new() } else { format!("; you have {}", known.join(", ")) };
    Err(Error::permanent(format!("no server was named{known}")).hint("run `kubecred login HOST`"))
}

/// The only server in the configuration, or else the one that the person picks.
fn configured_server(config: &Config) -> Result<Option<&Server>> {
    let servers: Vec<_> = config.servers().collect();
    if let [(server, _)] = servers[..] {
        let path = config.path_of(server).display();
        output::message(&format!("Using {server}, the only server in {path}."));
        return Ok(Some(server));
    }
    let terminal = Terminal::open()?;
    if servers.is_empty() || !terminal.can_prompt() {
        return Ok(None);
    }
    let describe = |(server, choices): &(&Server, &ServerConfig)| match &choices.alias {
        Some(alias) => format!("{server} ({})", alias.as_str()),
        None => server.to_string(),
    };
    let options: Vec<_> = servers.iter().map(describe).collect();
    let chosen = terminal.choose("Log in to", &options, 0)?;
    Ok(Some(servers[chosen].0))
}

fn oidc_entry_for(config: &Kubeconfig, login: &Label) -> Option<DefaultLogin> {
    let sources = Sources::new();
    let uses_login = |invocation: &Invocation| {
        sources.parse(invocation).is_ok_and(|it| it.spec.label.without_scope() == *login)
    };
    let names = config.current_context.iter().chain(config.contexts.keys());
    let mut invocations = names.filter_map(|name| oidc_invocation(config, Some(name)));
    invocations.find(uses_login).map(DefaultLogin::Oidc)
}

fn oidc_invocation(config: &Kubeconfig, context: Option<&str>) -> Option<Invocation> {
    let exec = config.resolve(context).ok()?.user?.exec.as_ref()?;
    exec.args.first().filter(|command| *command == "oidc")?;
    SelectedContext::new(config, context).ok()?.kubecred_invocation().cloned()
}
