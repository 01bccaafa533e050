//! `login`.

use std::io::{self, IsTerminal};

use kubecred_protocol::{
    Ask, Call, Delivery, LoginStatus, Memory, Moment, Places, Problem, Secret, Status, StoreKind,
};
use kubecred_sources::rancher::{
    self, Access, Bearer, Entrance, Given, LoginPlan, Question, Server,
};
use kubecred_sources::{Person, Placed, input};

use super::kubeconfig;
use crate::client::{self, Link, RancherLogin};
use crate::terminal::Terminal;
use crate::{block_on, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Rancher server, such as rancher.example.com
    host: String,
    /// Your login name at the provider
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
    entrance: Entrance,
    #[command(flatten)]
    access: Access,
}

pub fn run(arguments: Arguments) -> Result<(), Problem> {
    let (server, person): (Server, _) = (arguments.host.parse()?, Terminal::open()?);
    let mut words = vec!["token".into(), format!("--server={server}")];
    words.extend(arguments.access.to_arguments());
    words.extend(arguments.entrance.to_arguments());
    let mut login = RancherLogin {
        call: Call::here(&words),
        server,
        account: arguments.access.account.clone(),
    };
    let given = arguments.read_given(&person)?;
    if given.is_none() && login.is_jobs()? {
        return use_variables(&login, arguments.rotate);
    }
    login.call = rancher::without_job(login.call);
    let placed = Placed::require(&login.call)?;
    let mut link = Link::new();
    refuse_if_forgotten(&mut link, arguments.rotate)?;
    let memory: Memory = link.ask(Ask::BeginLogin(login.call.clone()))?;
    let mut plan = LoginPlan::new(&placed.order);
    let offers_contexts = person.is_present() && given.is_none();
    (plan.username, plan.ca_fingerprint) = (arguments.username, arguments.ca_fingerprint);
    (plan.given, plan.rotate) = (given, arguments.rotate);
    link.deliver(&login.call, block_on(plan.log_in(&memory, &person)).map(Delivery::Login))?;
    report(link, &placed)?;
    if offers_contexts && let Err(problem) = kubeconfig::offer_contexts(&login, &person) {
        output::note(&format!("No contexts were added: {problem}"));
    }
    Ok(())
}

/// `login oidc ...`: the login that a source's own command line needs.
pub fn run_for_source(words: &[String]) -> Result<(), Problem> {
    let (call, person, mut link) = (Call::here(words), Terminal::open()?, Link::new());
    let placed = Placed::require(&call)?;
    refuse_if_forgotten(&mut link, false)?;
    let memory: Memory = link.ask(Ask::BeginLogin(call.clone()))?;
    link.deliver(&call, block_on(placed.source.attend(&placed.order, &memory, &person)))?;
    report(link, &placed)
}

impl Arguments {
    fn read_given(&self, person: &dyn Person) -> Result<Option<Given>, Problem> {
        let read = |name: &str| -> Result<Secret, Problem> {
            if io::stdin().is_terminal() {
                return person.ask_secret(name);
            }
            input::one_line(&input::read_text(io::stdin(), "standard input")?, "standard input")
        };
        Ok(match (self.password_stdin, self.token_stdin) {
            (true, _) => Some(Given::Password(read("Password")?)),
            (_, true) => Some(Given::Key(Bearer::parse(read("API key")?.expose())?)),
            _ => None,
        })
    }
}

fn use_variables(login: &RancherLogin, rotate: bool) -> Result<(), Problem> {
    if rotate {
        return Err(Problem::lasting(
            "--rotate cannot take a key from a variable, as it could not write the new key back",
        )
        .hint("give the key once with --token-stdin, and unset the variable"));
    }
    login.ask::<serde_json::Value>(&Question::Settings)?;
    output::note(&format!(
        "The credentials in this job's variables work for {}. No login is needed.",
        login.server
    ));
    Ok(())
}

/// Refuses a login that would be lost with this process, and a rotation whose new key would be.
fn refuse_if_forgotten(link: &mut Link, rotate: bool) -> Result<(), Problem> {
    let daemon: kubecred_protocol::DaemonStatus = link.ask(Ask::Daemon)?;
    match daemon.store {
        StoreKind::Memory if daemon.pid == std::process::id() => Err(Problem::lasting(
            "with no daemon and no store on disk, a login would be lost at once",
        )
        .hint("set KUBECRED_HOME to a folder that can be written, or use `kubecred run`")),
        StoreKind::Memory if rotate => Err(Problem::lasting(
            "--rotate needs a store on disk to keep the new key in",
        )
        .hint(if Places::is_in_job() {
            "log in outside `kubecred run`"
        } else {
            "unset KUBECRED_STORE"
        })),
        _ if rotate && client::existing_places() != Places::find() => Err(Problem::lasting(
            "--rotate needs a lasting store, but kubecred's folder cannot be written",
        )
        .hint("set KUBECRED_HOME to a folder that is kept")),
        _ => Ok(()),
    }
}

fn own<'a>(status: &'a Status, placed: &Placed) -> impl Iterator<Item = &'a LoginStatus> {
    let label = kubecred_protocol::Label { scope: String::new(), ..placed.order.label.clone() };
    status.logins.iter().filter(move |login| login.label == label)
}

fn report(mut link: Link, placed: &Placed) -> Result<(), Problem> {
    let status: Status = link.ask(Ask::Status)?;
    let login =
        own(&status, placed).find(|login| login.state == kubecred_protocol::LoginState::Active);
    let login = login.ok_or_else(|| {
        Problem::lasting("the login ended as soon as it was made").hint("see `kubecred status`")
    })?;
    let user = login.details.get("username").map(|name| format!(" as {name}")).unwrap_or_default();
    let end = match login.ends_at {
        Some(end) => {
            format!(" until {} ({})", output::date(end), output::span(end.since(Moment::now())))
        }
        None => String::new(),
    };
    output::note(&format!("Logged in to {}{user}{end}.", login.label.server));
    for note in login.note.iter().chain(&status.daemon.store_notes) {
        output::note(&format!("note: {note}"));
    }
    if client::daemon_is_off()? && login.rolling {
        output::note("note: with KUBECRED_DAEMON=off this login is renewed only when it is used");
    }
    Ok(())
}
