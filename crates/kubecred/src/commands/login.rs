//! `login`: logging a person in before any credential is asked for.

use std::io::{self, IsTerminal};

use kubecred_api::rancher::{Bearer, Server};
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::{BeginLogin, GetDaemonStatus, GetStatus};
use kubecred_protocol::{
    Error, Invocation, Label, LoginKey, LoginState, Paths, Result, Status, StoreKind, Timestamp,
    variables,
};
use kubecred_sources::rancher::{
    self, CheckLogin, LoginFlags, LoginOptions, ProviderFlags, StdinSecret,
};
use kubecred_sources::{CredentialRequest, LoginContext, Prompter, Sources, input};

use super::kubeconfig;
use crate::client::{self, Client, RancherLogin};
use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred login rancher.example.com
  kubecred login rancher.example.com --token-stdin < api-key.txt
  kubecred login oidc --oidc-issuer-url https://sso.example.com --oidc-client-id kubernetes")]
pub struct Arguments {
    /// The Rancher server, such as rancher.example.com
    host: String,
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
    /// Trust the server's private CA if it has this SHA-256 fingerprint
    #[arg(long, value_name = "SHA256", conflicts_with_all = ["cacerts", "skip_verify"])]
    ca_fingerprint: Option<String>,
    #[command(flatten)]
    provider_flags: ProviderFlags,
    #[command(flatten)]
    flags: LoginFlags,
}

/// `login HOST`.
pub fn run(arguments: Arguments) -> Result<()> {
    let server: Server = arguments.host.parse()?;
    let (terminal, invocation) = (Terminal::open()?, current_invocation(&[]));
    let login = RancherLogin::new(server.clone(), &arguments.flags.account);
    let stdin_secret = arguments.read_stdin_secret(&terminal)?;
    let Arguments { username, rotate, ca_fingerprint, provider_flags, flags, .. } = arguments;
    if stdin_secret.is_none() && login.is_from_job()? {
        return check_job_secret(&login, CheckLogin(flags, provider_flags), rotate);
    }
    let offers_contexts = terminal.can_prompt() && stdin_secret.is_none();
    let options = LoginOptions {
        server,
        flags,
        provider_flags,
        username,
        stdin_secret,
        ca_fingerprint,
        rotate,
    };
    log_in(&rancher::login_request(options, &invocation)?, &invocation, &terminal, rotate)?;
    if offers_contexts && let Err(error) = kubeconfig::offer_contexts(&login, &terminal) {
        output::message(&format!("No contexts were added: {error}"));
    }
    Ok(())
}

/// `login oidc ...`, where `arguments` are the command line of the credential that needs the login.
pub fn run_for_source(arguments: &[String]) -> Result<()> {
    let (terminal, invocation) = (Terminal::open()?, current_invocation(arguments));
    log_in(&Sources::new().parse(&invocation)?, &invocation, &terminal, false)
}

/// Makes the login that a request needs, for any source, and reports it.
fn log_in(
    request: &CredentialRequest,
    invocation: &Invocation,
    prompter: &dyn Prompter,
    rotates_key: bool,
) -> Result<()> {
    let mut client = Client::new();
    check_store(&mut client, rotates_key)?;
    let Some(LoginKey::Interactive(key)) = request.spec.login else {
        return Err(Error::permanent("this credential needs no login").hint("just use it"));
    };
    let (label, sources) = (&request.spec.label, Sources::new());
    let required_store = StoreKind::parse(invocation.variable(variables::STORE))?;
    let defaults = client.send(BeginLogin { key, label: label.clone(), required_store })?;
    let context = LoginContext { http: &sources.http, invocation, defaults: &defaults, prompter };
    client::log_in(&mut client, request, &context)?;
    report(&client.send(GetStatus)?, &label.without_scope())
}

impl Arguments {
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

/// A CI job's variables need no login, so `login` only checks that Rancher accepts them.
fn check_job_secret(login: &RancherLogin, check: CheckLogin, rotates_key: bool) -> Result<()> {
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

/// Fails if the store would lose the login when this command exits, or could lose a rotated API
/// key, of which the user has no copy.
fn check_store(client: &mut Client, rotates_key: bool) -> Result<()> {
    let daemon = client.send(GetDaemonStatus)?;
    let (message, hint) = match daemon.store {
        StoreKind::Memory if daemon.pid == std::process::id() => (
            "with no daemon and no store on disk, a login would be lost at once",
            "set KUBECRED_HOME to a folder that can be written, or use `kubecred run`",
        ),
        StoreKind::Memory if rotates_key => (
            "--rotate needs a store on disk to keep the new key in",
            if Paths::is_in_job() {
                "log in outside `kubecred run`"
            } else {
                "unset KUBECRED_STORE"
            },
        ),
        _ if rotates_key && client::existing_paths() != Paths::from_environment() => (
            "--rotate needs a permanent store, but kubecred's folder cannot be written",
            "set KUBECRED_HOME to a folder that is kept",
        ),
        _ => return Ok(()),
    };
    Err(Error::permanent(message).hint(hint))
}

fn report(status: &Status, label: &Label) -> Result<()> {
    let login =
        status.logins.iter().find(|it| it.label == *label && it.state == LoginState::Active);
    let login = login.ok_or_else(|| {
        Error::permanent("the login ended as soon as it was made").hint("see `kubecred status`")
    })?;
    let user = login.details.get("username").map(|name| format!(" as {name}")).unwrap_or_default();
    let until = login.ends_at.map_or_else(String::new, |end| {
        format!(" until {} ({})", output::date(end), output::duration(end.since(Timestamp::now())))
    });
    output::message(&format!("Logged in to {}{user}{until}.", label.server));
    for note in login.note.iter().chain(&status.daemon.store_notes) {
        output::message(&format!("note: {note}"));
    }
    if client::daemon_is_off()? && login.rolling {
        output::message(
            "note: with KUBECRED_DAEMON=off this login is renewed only when it is used",
        );
    }
    Ok(())
}
