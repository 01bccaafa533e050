//! Logging a person in. This runs in the caller's process, which has the terminal.

use kubecred_api::rancher::{Bearer, Provider, ProviderProtocol, RancherClient};
use kubecred_protocol::{Details, Error, Login, Result};
use kubecred_sources::kube_context::kubeconfig_files;
use kubecred_sources::rancher::AuthFlow;
use kubecred_sources::rancher::login::{
    InteractiveRancherLogin, PROVIDER_DETAIL, StdinSecret, key_login, provider_details, verify_key,
};
use kubecred_sources::{Feature, Policy};

use super::api_key::{prompt_for_key, rotating_login};
use super::flow_choice::{
    FALLBACK_DETAIL, default_window_obstacle, flow_detail, last_flow, window_obstacle,
};
use super::provider_choice::ProviderChoice;
use super::session::{USERNAME_DETAIL, login_after_browser_flow, person_login, typed_username};
use super::trust::Connector;
use super::window::{self, WindowLogin};
use super::{azure, issuer, password, rancher_cli, saml, time_limit};
use crate::{LoginContext, NoPrompter};

pub async fn log_in(params: &InteractiveRancherLogin, context: &LoginContext<'_>) -> Result<Login> {
    let login = authenticate(params, context).await?;
    match time_limit::requested(params, context) {
        Some(limit) => time_limit::apply(login, limit),
        None => Ok(login),
    }
}

async fn authenticate(
    params: &InteractiveRancherLogin,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let options = &params.options;
    if options.rotate {
        let allowed = Policy::load()?.check(Feature::KeyRotation, "--rotate");
        allowed
            .map_err(|error| error.hint("log in without it, or ask the machine's administrator"))?;
    }
    let connector = Connector { options, required_trust: params.trust.as_ref(), context };
    if let Some(login) = try_rancher_cli_token(params, &connector, context).await? {
        return Ok(login);
    }
    let (client, providers) = connector.connect(None).await?;
    if let Some(StdinSecret::ApiKey(key)) = &options.stdin_secret {
        return log_in_with_key(params, &client, key, context).await;
    }
    if options.rotate {
        let key = prompt_for_key(&client.server, context.prompter)?;
        return log_in_with_key(params, &client, &key, context).await;
    }
    let choice = ProviderChoice {
        requested: options.provider_flags.auth_provider.as_deref(),
        last_used: context.defaults.details.get(PROVIDER_DETAIL).map(String::as_str),
        reuses_last: params.reuses_defaults,
        has_password: options.stdin_secret.is_some(),
    };
    let flow = provider_independent_flow(params, context);
    if context.prompter.is_desktop() && !runs_in_own_browser(flow, &choice, &providers) {
        let provider = choice.without_asking(providers)?;
        let mut details = provider.as_ref().map(provider_details).unwrap_or_default();
        if flow != Some(AuthFlow::Window) {
            details.insert(FALLBACK_DETAIL.into(), "there was no terminal".into());
        }
        return log_in_with_flow(params, &client, AuthFlow::Window, details, context).await;
    }
    if let Some(flow) = flow {
        // The person picks the provider in the browser, so it is not asked for here.
        let details = choice.without_asking(providers)?.as_ref().map(provider_details);
        if flow == AuthFlow::Paste && options.provider_flags.auth_flow.is_none() {
            let line = "Your last login was with an API key; --auth-flow chooses another way.";
            context.prompter.show(line);
        }
        return log_in_with_flow(params, &client, flow, details.unwrap_or_default(), context).await;
    }
    let provider = choice.choose(providers, context.prompter)?;
    if provider.protocol() != ProviderProtocol::Password && lacks_password(params, context) {
        return Err(Error::permanent("--username needs a password, and there is no terminal")
            .hint("add --password-stdin, or leave out --username to log in with a browser"));
    }
    log_in_at_provider(params, &client, &provider, context).await
}

/// Whether the login needs only the person's own browser, and neither a prompt nor the window.
fn runs_in_own_browser(
    flow: Option<AuthFlow>,
    choice: &ProviderChoice<'_>,
    providers: &[Provider],
) -> bool {
    if let Some(flow) = flow {
        return flow == AuthFlow::Issuer;
    }
    let protocol =
        choice.choose(providers.to_vec(), &NoPrompter).map(|provider| provider.protocol());
    matches!(protocol, Ok(ProviderProtocol::Saml | ProviderProtocol::AzureAd))
}

/// Offers a token that Rancher's CLI has saved, on a first login whose flags do not say how to
/// log in. `None` if there is no such token, the user declines it, or it does not work.
async fn try_rancher_cli_token(
    params: &InteractiveRancherLogin,
    connector: &Connector<'_>,
    context: &LoginContext<'_>,
) -> Result<Option<Login>> {
    let options = &params.options;
    // `--rotate` counts too: rotating the Rancher CLI's key would delete it.
    let has_login_flags = options.username.is_some()
        || options.stdin_secret.is_some()
        || options.provider_flags.auth_provider.is_some()
        || options.provider_flags.auth_flow.is_some_and(works_at_every_provider)
        || options.rotate;
    if has_login_flags || !context.defaults.details.is_empty() {
        return Ok(None);
    }
    let Some((key, trust)) = rancher_cli::offer_token(&options.server, context)? else {
        return Ok(None);
    };
    let (client, _) = connector.connect(trust).await?;
    let login = log_in_with_key(params, &client, &key, context).await;
    Ok(login
        .inspect_err(|error| context.prompter.show(&format!("It cannot be used: {error}")))
        .ok())
}

/// Whether a script has named a user but given no password. Nobody watches such a script, so it
/// must fail at once rather than wait for a browser.
fn lacks_password(params: &InteractiveRancherLogin, context: &LoginContext<'_>) -> bool {
    let options = &params.options;
    options.username.is_some()
        && options.stdin_secret.is_none()
        && options.provider_flags.auth_flow.is_none()
        && !context.prompter.can_prompt()
}

async fn log_in_at_provider(
    params: &InteractiveRancherLogin,
    client: &RancherClient,
    provider: &Provider,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let (options, prompter) = (&params.options, context.prompter);
    let mut details = provider_details(provider);
    match provider.protocol() {
        ProviderProtocol::Password => {
            if options.stdin_secret.is_none() {
                let (server, name) = (&client.server, &provider.id);
                prompter
                    .show(&format!("Logging in to {server} with its `{name}` identity provider."));
            }
            let username = username(params, provider, context)?;
            details.insert(USERNAME_DETAIL.into(), username.clone());
            let token = if let Some(StdinSecret::Password(password)) = &options.stdin_secret {
                client.log_in_with_password(provider, &username, password).await?
            } else {
                password::prompt_and_log_in(client, provider, &username, prompter).await?
            };
            person_login(client, token, details, context).await
        }
        ProviderProtocol::Saml => {
            let token = saml::log_in(client, provider, prompter).await?;
            login_after_browser_flow(client, token, details, context).await
        }
        ProviderProtocol::AzureAd => {
            let flag = options.provider_flags.auth_flow;
            let (token, flow) = azure::log_in(client, provider, flag, context).await?;
            details.extend([flow_detail(flow)]);
            login_after_browser_flow(client, token, details, context).await
        }
        ProviderProtocol::DashboardOnly => {
            let Some(reason) = default_window_obstacle()? else {
                return log_in_with_flow(params, client, AuthFlow::Window, details, context).await;
            };
            prompter.show(&format!(
                "Rancher has no terminal login for {}, and {reason}, so an API key is needed.",
                provider.id
            ));
            details.insert(FALLBACK_DETAIL.into(), reason);
            log_in_with_pasted_key(params, client, details, context).await
        }
    }
}

fn works_at_every_provider(flow: AuthFlow) -> bool {
    matches!(flow, AuthFlow::Window | AuthFlow::Issuer | AuthFlow::Paste)
}

/// The flow that is named or remembered, if it is one of those that work at every provider.
fn provider_independent_flow(
    params: &InteractiveRancherLogin,
    context: &LoginContext<'_>,
) -> Option<AuthFlow> {
    let (options, flags) = (&params.options, &params.options.provider_flags);
    let remembered = || {
        let flow = last_flow(&context.defaults.details, flags.auth_provider.as_deref())?;
        // Ignore the remembered flow if `--username` is given, which implies a password login,
        // or if the flow is `window` and no window can be opened now.
        let applies = options.username.is_none()
            && (flow != AuthFlow::Window || matches!(window_obstacle(), Ok(None)));
        applies.then_some(flow)
    };
    let named = flags.auth_flow.or(flags.oidc_client_id.as_ref().map(|_| AuthFlow::Issuer));
    let flow = named.or_else(remembered).filter(|flow| works_at_every_provider(*flow));
    flow.filter(|_| options.stdin_secret.is_none())
}

/// `flow` is one of those that work at every provider.
async fn log_in_with_flow(
    params: &InteractiveRancherLogin,
    client: &RancherClient,
    flow: AuthFlow,
    mut details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    details.extend([flow_detail(flow)]);
    match flow {
        AuthFlow::Window => log_in_with_window(params, client, details, context).await,
        AuthFlow::Issuer => {
            issuer::log_in(client, &params.options.provider_flags, details, context).await
        }
        _ => log_in_with_pasted_key(params, client, details, context).await,
    }
}

/// Falls back to `paste` if no window opens, unless the person has asked for the window.
async fn log_in_with_window(
    params: &InteractiveRancherLogin,
    client: &RancherClient,
    mut details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let error = match window::log_in(client, &params.options, details.clone(), context).await? {
        WindowLogin::Finished(login) => return Ok(*login),
        WindowLogin::NoWindow(error) => error,
    };
    if context.prompter.is_desktop() {
        return Err(error);
    }
    if params.options.provider_flags.auth_flow == Some(AuthFlow::Window) {
        return Err(window::offer_other_flows(error));
    }
    context
        .prompter
        .show(&format!("No window opened, so an API key is needed: {}.", error.message));
    details.insert(FALLBACK_DETAIL.into(), error.message);
    log_in_with_pasted_key(params, client, details, context).await
}

async fn log_in_with_pasted_key(
    params: &InteractiveRancherLogin,
    client: &RancherClient,
    details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let key = prompt_for_key(&client.server, context.prompter)?;
    let mut login = log_in_with_key(params, client, &key, context).await?;
    login.details.extend(details);
    login.details.extend([flow_detail(AuthFlow::Paste)]);
    Ok(login)
}

/// The user name from `--username`, from the last login at this provider, or from a prompt.
fn username(
    params: &InteractiveRancherLogin,
    provider: &Provider,
    context: &LoginContext<'_>,
) -> Result<String> {
    let details = &context.defaults.details;
    let is_same_provider = details.get(PROVIDER_DETAIL) == Some(&provider.type_name);
    let last_used = if is_same_provider { typed_username(details) } else { None };
    let reuses_last = params.reuses_defaults || params.options.stdin_secret.is_some();
    match (&params.options.username, last_used) {
        (Some(username), _) => Ok(username.trim().to_owned()),
        (None, Some(username)) if reuses_last => Ok(username.clone()),
        _ if context.prompter.can_prompt() => {
            context.prompter.ask("Username", last_used.map(String::as_str))
        }
        _ => Err(Error::permanent("no user name was given").hint("add --username NAME")),
    }
}

async fn log_in_with_key(
    params: &InteractiveRancherLogin,
    client: &RancherClient,
    key: &Bearer,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let kubeconfig = kubeconfig_files(context.invocation, None).ok();
    let cluster = params.options.flags.cluster.as_deref();
    let (key, stored) = verify_key(client, key, cluster, kubeconfig.as_ref()).await?;
    if params.options.rotate {
        rotating_login(stored, client, &key)
    } else {
        Ok(key_login(&stored, client, &key))
    }
}
