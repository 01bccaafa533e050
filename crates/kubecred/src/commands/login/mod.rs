//! `login`: logging a person in before any credential is asked for.

mod alias;
mod attempt;
mod button;
mod default_login;
mod other_user;
mod saved_options;

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::ArgMatches;
use clap::parser::ValueSource;
use kubecred_api::rancher::{Bearer, Provider};
use kubecred_login::Prompter;
use kubecred_login::typed_username;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Details, Error, Invocation, Login, Result};
use kubecred_sources::rancher::{
    self, CheckLogin, LoginFlags, LoginOptions, ProviderFlags, StdinSecret,
};
use kubecred_sources::{Sources, input, parse_duration};

use crate::client::{DaemonClient, GuardFlags, discard_request};
use crate::client::{RancherAccount, UserChange};
use crate::config::{Alias, Config, resolve_server};
use crate::kubeconfig;
use crate::offered_login::OfferedLogin;
use crate::output;
use crate::terminal::Terminal;
use attempt::Attempt;
use default_login::DefaultLogin;
use other_user::{AccountChoice, change_by_name, reassign_browser_profile};
use saved_options::GivenOptions;

/// A shorter login would end before it could be used.
const MIN_TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred login rancher.example.com
  kubecred login rancher.example.com --alias work
  kubecred login rancher.example.com --confirm='prod-*'
  kubecred login rancher.example.com --auth-flow window
  kubecred login rancher.example.com --token-stdin < api-key.txt
  kubecred login oidc --oidc-issuer-url https://sso.example.com --oidc-client-id kubernetes")]
pub struct Arguments {
    /// The Rancher server, or its alias [default: that of your only login, or of the current context]
    host: Option<String>,
    /// The same as HOST
    #[arg(long, value_name = "HOST", conflicts_with = "host")]
    server: Option<String>,
    /// Save this short name for the server in config.toml, with its CA and provider. Needs no new login
    #[arg(long, value_name = "NAME")]
    alias: Option<Alias>,
    /// Your user name at Rancher's auth provider
    #[arg(short, long, value_name = "NAME", conflicts_with = "token_stdin")]
    username: Option<String>,
    /// Read the password from standard input
    #[arg(long, conflicts_with_all = ["token_stdin", "rotate"])]
    password_stdin: bool,
    /// Read an API key from standard input
    #[arg(long)]
    token_stdin: bool,
    /// Replace the API key before it expires, and delete the old one
    #[arg(long)]
    rotate: bool,
    /// End the login after this long, such as 30m. Rancher expires its tokens by then
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_time_limit, conflicts_with = "rotate")]
    time_limit: Option<Duration>,
    /// Trust the server's private CA if it has this SHA-256 fingerprint
    #[arg(long, value_name = "SHA256", conflicts_with_all = ["cacerts", "skip_verify"])]
    ca_fingerprint: Option<String>,
    #[command(flatten)]
    guard_flags: GuardFlags,
    #[command(flatten)]
    provider_flags: ProviderFlags,
    #[command(flatten)]
    flags: LoginFlags,
}

/// `login [HOST]`. `matches` are those of the whole command line.
pub fn run(mut arguments: Arguments, matches: &ArgMatches) -> Result<()> {
    let source = matches.subcommand().and_then(|(_, login)| login.value_source("account"));
    let account =
        Some(arguments.flags.account.as_str()).filter(|_| source == Some(ValueSource::CommandLine));
    let has_login_flags = arguments.has_login_flags();
    let login = match arguments.host.as_ref().or(arguments.server.as_ref()) {
        Some(typed) => RancherAccount::new(resolve_server(typed)?, &arguments.flags.account),
        None => match default_login::find(account)? {
            DefaultLogin::Oidc(_) if arguments.time_limit.is_some() => {
                return Err(oidc_time_limit_error());
            }
            DefaultLogin::Oidc(invocation) => {
                return log_in_for(&invocation, &arguments.guard_flags);
            }
            DefaultLogin::Rancher(login, details) => {
                arguments.repeat_last_login(&details);
                login
            }
        },
    };
    if let Some(alias) = &arguments.alias
        && !has_login_flags
        && alias::add_to_active_login(&login, alias)?
    {
        return Ok(());
    }
    let terminal = Terminal::open()?;
    let stdin_secret = arguments.read_stdin_secret(&terminal)?;
    let time_limit = arguments.time_limit;
    let Arguments {
        alias,
        username,
        rotate,
        ca_fingerprint,
        provider_flags,
        flags,
        guard_flags,
        ..
    } = arguments;
    let flags = LoginFlags { account: login.account.clone(), ..flags };
    if stdin_secret.is_none() && login.is_from_job()? {
        if guard_flags.is_any_set() {
            return Err(Error::permanent(
                "a job's login has no guard, as its variables hold the secret",
            )
            .hint("to log in as yourself, unset the job's variables"));
        }
        if time_limit.is_some() {
            return Err(Error::permanent("--for cannot limit a secret in a job's variables")
                .hint("use `kubecred run`, which revokes the job's tokens when it ends"));
        }
        return check_job_secret(&login, CheckLogin(flags, provider_flags), rotate);
    }
    let may_ask_about_contexts = terminal.can_prompt() && stdin_secret.is_none();
    let options = LoginOptions {
        server: login.server,
        flags,
        provider_flags,
        username,
        stdin_secret,
        ca_fingerprint,
        rotate,
        time_limit,
    };
    let login = log_in_with_config(options, alias, &guard_flags, &terminal)?;
    let prompter = may_ask_about_contexts.then_some::<&dyn Prompter>(&terminal);
    if let Err(error) = kubeconfig::offer_contexts(&login, prompter) {
        output::message(&format!("No contexts were added: {error}"));
        error.hint.iter().for_each(|hint| output::message(&format!("hint: {hint}")));
    }
    Ok(())
}

/// `login oidc ...`, where `arguments` are the command line of the credential that needs the login.
pub fn run_for_source(mut arguments: Vec<String>, guard_flags: &GuardFlags) -> Result<()> {
    arguments.retain(|word| !GuardFlags::is_flag(word));
    log_in_for(&current_invocation(&arguments), guard_flags)
}

/// The login of a notification's "Log in" button.
pub fn run_for_button(login: OfferedLogin, prompter: &dyn Prompter) -> Result<()> {
    match login {
        OfferedLogin::Rancher(options) => {
            log_in_with_config(*options, None, &GuardFlags::default(), prompter).map(drop)
        }
        OfferedLogin::Oidc(params) => button::log_in_to_oidc(*params, prompter),
    }
}

fn log_in_for(invocation: &Invocation, guard_flags: &GuardFlags) -> Result<()> {
    let terminal = Terminal::open()?;
    let mut attempt =
        Attempt::begin(Sources::new().parse(invocation)?, invocation, false, guard_flags)?;
    let result = attempt.authenticate(None, invocation, &terminal);
    attempt.finish(result)
}

/// Logs in with the server's saved options, and with `--alias` saves those that were used.
fn log_in_with_config(
    mut options: LoginOptions,
    alias: Option<Alias>,
    guard_flags: &GuardFlags,
    prompter: &dyn Prompter,
) -> Result<RancherAccount> {
    let (config, server) = (Config::load()?, options.server.clone());
    alias.iter().try_for_each(|alias| config.check_alias(&server, alias))?;
    let (given, saved) = (GivenOptions::of(&options), config.of(&server));
    given.complete(&mut options, saved.clone());
    let (account, login) = log_in_to_rancher(options, guard_flags, prompter)
        .map_err(|error| given.explain(error, &config, &saved))?;
    if let Some(alias) = alias {
        alias::save(&server, &alias, |saved| given.save_to(saved, &login))?;
    }
    Ok(RancherAccount::new(server, &account))
}

/// Returns the account that the login went to, which the person may have changed, and the login.
fn log_in_to_rancher(
    options: LoginOptions,
    guard_flags: &GuardFlags,
    prompter: &dyn Prompter,
) -> Result<(String, Login)> {
    let (server, invocation) = (&options.server.clone(), &current_invocation(&[]));
    let (account, username) = (options.flags.account.clone(), options.username.clone());
    let mut choice = AccountChoice {
        server,
        invocation,
        prompter,
        rotates_key: options.rotate,
        guard_flags,
        may_replace: false,
    };
    let request = rancher::login_request(options, invocation)?;
    let mut attempt = choice.confirm_account(choice.begin(account.clone())?, |it| {
        change_by_name(it, username.as_deref())
    })?;
    let login = match attempt.authenticate(Some(&request), invocation, prompter) {
        Ok(login) => login,
        Err(error) => return attempt.finish(Err(error.clone())).and(Err(error)),
    };
    // Only now is the user of a browser login, an API key or a prompted name known.
    let attempt = choice.confirm_account(attempt, |previous| UserChange::between(previous, &login));
    let chosen = attempt.as_ref().ok().map(|attempt| attempt.label().account.as_str());
    reassign_browser_profile(&login, server, &account, chosen);
    if attempt.is_err() {
        DaemonClient::new().revoke(discard_request(&request, login.clone())?);
    }
    let attempt = attempt?;
    let account = attempt.label().account.clone();
    attempt.finish(Ok(login.clone()))?;
    Ok((account, login))
}

impl Arguments {
    /// Whether a flag says how to log in, and so asks for a new login.
    fn has_login_flags(&self) -> bool {
        let provider = &self.provider_flags;
        self.username.is_some()
            || self.password_stdin
            || self.token_stdin
            || self.rotate
            || self.time_limit.is_some()
            || self.guard_flags.is_any_set()
            || self.ca_fingerprint.is_some()
            || self.flags.cacerts.is_some()
            || self.flags.skip_verify.is_some()
            || provider.auth_provider.is_some()
            || provider.auth_flow.is_some()
            || provider.oidc_client_id.is_some()
            || provider.keep_browser_profile
    }

    /// Takes the provider and the user from the login that is being renewed, unless flags give them.
    fn repeat_last_login(&mut self, details: &Details) {
        let provider = &mut self.provider_flags.auth_provider;
        if provider.is_none() && !self.token_stdin {
            *provider = details.get("provider").map(|name| Provider::short_name(name));
            self.username = self.username.take().or(typed_username(details).cloned());
        }
    }

    fn read_stdin_secret(&self, prompter: &dyn Prompter) -> Result<Option<StdinSecret>> {
        let read = |name| {
            if io::stdin().is_terminal() {
                return prompter.ask_secret(name);
            }
            input::one_line(&input::read_text(io::stdin(), "standard input")?, "standard input")
        };
        Ok(match (self.password_stdin, self.token_stdin) {
            (true, _) => Some(StdinSecret::Password(read("Password")?)),
            (_, true) => Some(StdinSecret::ApiKey(Bearer::parse(read("API key")?.expose())?)),
            _ => None,
        })
    }
}

fn parse_time_limit(text: &str) -> Result<Duration, String> {
    let limit = parse_duration(text)?;
    if limit < MIN_TIME_LIMIT {
        return Err(format!("it must be at least {}s", MIN_TIME_LIMIT.as_secs()));
    }
    Ok(limit)
}

fn oidc_time_limit_error() -> Error {
    Error::permanent("--for works only with Rancher: an OIDC issuer alone sets its tokens' expiry")
        .hint("log in without --for, and run `kubecred logout` when you are done")
}

/// A CI job's variables need no login, so `login` only checks that Rancher accepts them.
fn check_job_secret(login: &RancherAccount, check: CheckLogin, rotates_key: bool) -> Result<()> {
    if rotates_key {
        let message =
            "--rotate cannot take a key from a variable, as it could not write the new key back";
        let hint = "pass the key once with --token-stdin, and unset the variable";
        return Err(Error::permanent(message).hint(hint));
    }
    login.query(check)?;
    output::message(&format!(
        "The credentials in this job's variables work for {}. No login is needed.",
        login.server
    ));
    Ok(())
}
