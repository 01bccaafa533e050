//! Logging a person in. This runs in the caller's process, which has the terminal.

use async_trait::async_trait;
use kubecred_api::http::Trust;
use kubecred_api::rancher::{Bearer, Provider, ProviderProtocol, RancherClient};
use kubecred_protocol::{Details, Error, Login, Result};

use super::api_key::{key_login, prompt_for_key, rotating_login, verify_key};
use super::flow_choice::{
    FALLBACK_DETAIL, FLOW_DETAIL, default_window_obstacle, flow_detail, last_flow, window_obstacle,
};
use super::options::{LoginOptions, StdinSecret};
use super::provider_choice::{PROVIDER_DETAIL, ProviderChoice, provider_details};
use super::session::{USERNAME_DETAIL, person_login};
use super::trust::Connector;
use super::{azure, issuer, password, rancher_cli, saml, window};
use crate::kube_context::kubeconfig_files;
use crate::rancher::flags::AuthFlow;
use crate::{InteractiveLogin, LoginContext, Policy};

pub struct InteractiveRancherLogin {
    pub options: LoginOptions,
    /// The trust settings that flags or variables name.
    pub trust: Option<Trust>,
    /// Use the last login's provider and user name without asking.
    pub reuses_defaults: bool,
}

#[async_trait]
impl InteractiveLogin for InteractiveRancherLogin {
    async fn log_in(&self, context: &LoginContext<'_>) -> Result<Login> {
        let options = &self.options;
        if options.rotate && !Policy::load()?.rotation {
            return Err(Error::permanent("this machine's policy forbids --rotate")
                .hint("log in without it, or ask the machine's administrator"));
        }
        let connector = Connector { options, required_trust: self.trust.as_ref(), context };
        if let Some(login) = self.try_rancher_cli_token(&connector, context).await? {
            return Ok(login);
        }
        let (client, providers) = connector.connect(None).await?;
        if let Some(StdinSecret::ApiKey(key)) = &options.stdin_secret {
            return self.log_in_with_key(&client, key, context).await;
        }
        if options.rotate {
            let key = prompt_for_key(&client.server, context.prompter)?;
            return self.log_in_with_key(&client, &key, context).await;
        }
        let choice = ProviderChoice {
            requested: options.provider_flags.auth_provider.as_deref(),
            last_used: context.defaults.details.get(PROVIDER_DETAIL).map(String::as_str),
            reuses_last: self.reuses_defaults,
            has_password: options.stdin_secret.is_some(),
        };
        if let Some(flow) = self.provider_independent_flow(context) {
            // The person picks the provider in the browser, so it is not asked for here.
            let details = choice.without_asking(providers)?.as_ref().map(provider_details);
            if flow == AuthFlow::Paste && options.provider_flags.auth_flow.is_none() {
                let line = "Your last login was with an API key; --auth-flow chooses another way.";
                context.prompter.show(line);
            }
            return self
                .log_in_with_flow(&client, flow, details.unwrap_or_default(), context)
                .await;
        }
        let provider = choice.choose(providers, context.prompter)?;
        if provider.protocol() != ProviderProtocol::Password && self.lacks_password(context) {
            return Err(Error::permanent("--username needs a password, and there is no terminal")
                .hint("add --password-stdin, or leave out --username to log in with a browser"));
        }
        self.log_in_at_provider(&client, &provider, context).await
    }

    fn login_arguments(&self) -> Vec<String> {
        self.options.to_arguments()
    }
}

impl InteractiveRancherLogin {
    /// Offers a token that Rancher's CLI has saved, on a first login whose flags do not say how to
    /// log in. `None` if there is no such token, the user declines it, or it does not work.
    async fn try_rancher_cli_token(
        &self,
        connector: &Connector<'_>,
        context: &LoginContext<'_>,
    ) -> Result<Option<Login>> {
        let options = &self.options;
        // `--rotate` counts too: rotating the Rancher CLI's key would delete it.
        let has_login_flags = options.username.is_some()
            || options.stdin_secret.is_some()
            || options.provider_flags.auth_provider.is_some()
            || options.provider_flags.auth_flow.is_some_and(AuthFlow::works_at_every_provider)
            || options.rotate;
        if has_login_flags || !context.defaults.details.is_empty() {
            return Ok(None);
        }
        let Some((key, trust)) = rancher_cli::offer_token(&options.server, context)? else {
            return Ok(None);
        };
        let (client, _) = connector.connect(trust).await?;
        let login = self.log_in_with_key(&client, &key, context).await;
        Ok(login
            .inspect_err(|error| context.prompter.show(&format!("It cannot be used: {error}")))
            .ok())
    }

    /// Whether a script has named a user but given no password. Nobody watches such a script, so it
    /// must fail at once rather than wait for a browser.
    fn lacks_password(&self, context: &LoginContext<'_>) -> bool {
        let options = &self.options;
        options.username.is_some()
            && options.stdin_secret.is_none()
            && options.provider_flags.auth_flow.is_none()
            && !context.prompter.can_prompt()
    }

    async fn log_in_at_provider(
        &self,
        client: &RancherClient,
        provider: &Provider,
        context: &LoginContext<'_>,
    ) -> Result<Login> {
        let (options, prompter) = (&self.options, context.prompter);
        let mut details = provider_details(provider);
        let token = match provider.protocol() {
            ProviderProtocol::Password => {
                if options.stdin_secret.is_none() {
                    prompter.show(&format!("Logging in to {} ({}).", client.server, provider.id));
                }
                let username = self.username(provider, context)?;
                details.insert(USERNAME_DETAIL.into(), username.clone());
                if let Some(StdinSecret::Password(password)) = &options.stdin_secret {
                    client.log_in_with_password(provider, &username, password).await?
                } else {
                    password::prompt_and_log_in(client, provider, &username, prompter).await?
                }
            }
            ProviderProtocol::Saml => saml::log_in(client, provider, prompter).await?,
            ProviderProtocol::AzureAd => {
                let flag = options.provider_flags.auth_flow;
                let (token, flow) = azure::log_in(client, provider, flag, context).await?;
                details.extend([flow_detail(flow)]);
                token
            }
            ProviderProtocol::DashboardOnly => {
                let Some(reason) = default_window_obstacle(context)? else {
                    return self.log_in_with_flow(client, AuthFlow::Window, details, context).await;
                };
                prompter.show(&format!(
                    "Rancher has no terminal login for {}, and {reason}, so an API key is needed.",
                    provider.id
                ));
                details.insert(FALLBACK_DETAIL.into(), reason);
                return self.log_in_with_flow(client, AuthFlow::Paste, details, context).await;
            }
        };
        person_login(client, token, details).await
    }

    /// The flow that is named or remembered, if it is one of those that work at every provider.
    fn provider_independent_flow(&self, context: &LoginContext<'_>) -> Option<AuthFlow> {
        let (options, flags) = (&self.options, &self.options.provider_flags);
        let remembered = || {
            let flow = last_flow(&context.defaults.details, flags.auth_provider.as_deref())?;
            // Ignore the remembered flow if `--username` is given, which implies a password login,
            // or if the flow is `window` and no window can be opened now.
            let applies = options.username.is_none()
                && (flow != AuthFlow::Window || matches!(window_obstacle(context), Ok(None)));
            applies.then_some(flow)
        };
        let named = flags.auth_flow.or(flags.oidc_client_id.as_ref().map(|_| AuthFlow::Issuer));
        let flow = named.or_else(remembered).filter(|flow| flow.works_at_every_provider());
        flow.filter(|_| options.stdin_secret.is_none())
    }

    /// `flow` is one of those that work at every provider.
    async fn log_in_with_flow(
        &self,
        client: &RancherClient,
        flow: AuthFlow,
        mut details: Details,
        context: &LoginContext<'_>,
    ) -> Result<Login> {
        details.extend([flow_detail(flow)]);
        match flow {
            AuthFlow::Window => window::log_in(client, &self.options, details, context).await,
            AuthFlow::Issuer => {
                issuer::log_in(client, &self.options.provider_flags, details, context).await
            }
            _ => {
                let key = prompt_for_key(&client.server, context.prompter)?;
                let mut login = self.log_in_with_key(client, &key, context).await?;
                login.details.extend(details);
                Ok(login)
            }
        }
    }

    /// The user name from `--username`, from the last login at this provider, or from a prompt.
    fn username(&self, provider: &Provider, context: &LoginContext<'_>) -> Result<String> {
        let details = &context.defaults.details;
        let is_same_provider = details.get(PROVIDER_DETAIL) == Some(&provider.type_name);
        // A name that Rancher reported after a browser login may belong to any provider.
        let was_typed = !details.contains_key(FLOW_DETAIL);
        let last_used = details.get(USERNAME_DETAIL).filter(|_| is_same_provider && was_typed);
        let reuses_last = self.reuses_defaults || self.options.stdin_secret.is_some();
        match (&self.options.username, last_used) {
            (Some(username), _) => Ok(username.trim().to_owned()),
            (None, Some(username)) if reuses_last => Ok(username.clone()),
            _ if context.prompter.can_prompt() => {
                context.prompter.ask("Username", last_used.map(String::as_str))
            }
            _ => Err(Error::permanent("no user name was given").hint("add --username NAME")),
        }
    }

    async fn log_in_with_key(
        &self,
        client: &RancherClient,
        key: &Bearer,
        context: &LoginContext<'_>,
    ) -> Result<Login> {
        let kubeconfig = kubeconfig_files(context.invocation, None).ok();
        let cluster = self.options.flags.cluster.as_deref();
        let (key, stored) = verify_key(client, key, cluster, kubeconfig.as_ref()).await?;
        if self.options.rotate {
            rotating_login(stored, client, &key)
        } else {
            Ok(key_login(&stored, client, &key))
        }
    }
}
