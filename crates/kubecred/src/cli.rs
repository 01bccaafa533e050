//! The command line, and which command it goes to.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{FromArgMatches, Subcommand};
use kubecred_protocol::{Problem, Secret};
use kubecred_sources::rancher::Bearer;
use kubecred_sources::{Placed, SOURCES};

use crate::commands::{
    credential, daemon, doctor, keys, kubeconfig, login, logout, manual, run, settings, shim,
    status, tokens, whoami,
};
use crate::{output, terminal};

#[derive(Subcommand)]
enum Command {
    /// Log in to a Rancher server
    #[command(
        after_help = "For OIDC: kubecred login oidc --oidc-issuer-url URL --oidc-client-id ID"
    )]
    Login(login::Arguments),
    /// Revoke what kubecred created on a server, and forget the login
    Logout(logout::Arguments),
    /// Show what is held, when it ends, and what failed last
    Status(output::Format),
    /// Ask the cluster who you are
    Whoami(whoami::Arguments),
    /// Find out why a context does not work
    Doctor(doctor::Arguments),
    /// Add contexts, move existing ones to kubecred, or undo that
    #[command(subcommand)]
    Kubeconfig(kubeconfig::Command),
    /// List and delete your tokens on a Rancher server
    #[command(subcommand)]
    Tokens(tokens::Command),
    /// Explain a Rancher server's token settings
    Settings(settings::Arguments),
    /// Follow a rotation of a cluster's service-account signing key
    #[command(subcommand)]
    Keys(keys::Command),
    /// Run one job with a private daemon, and revoke its tokens when it ends
    Run(run::Arguments),
    /// Stand in for `rancher`, so that downloaded kubeconfigs work unedited
    #[command(subcommand)]
    Shim(shim::Command),
    /// Start, stop and inspect the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
    /// Renew a wrapped plugin's credential in the background
    #[command(hide = true)]
    Renew {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Open a browser, apart from the caller's terminal and pipes
    #[command(hide = true)]
    Browse { address: String },
}

pub fn command() -> clap::Command {
    let root =
        clap::Command::new("kubecred").bin_name("kubecred").version(env!("CARGO_PKG_VERSION"));
    let root = root.subcommands(SOURCES.iter().map(|source| Placed::command(*source)));
    Command::augment_subcommands(root.mut_subcommand("token", credential::add_delete))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
}

pub fn run(mut words: Vec<OsString>) -> Result<ExitCode, Problem> {
    // `login SOURCE ...` is that source's own command line.
    let names_source = |word: &OsString| SOURCES.iter().any(|source| word == source.command_name());
    let logs_in =
        words.get(1).is_some_and(|word| word == "login") && words.get(2).is_some_and(names_source);
    let mut command = command();
    if logs_in {
        words.remove(1);
        let about = |it: clap::Command| it.about("Make the login that this credential needs");
        command = command.bin_name("kubecred login").mut_subcommands(about);
    }
    let matches = match command.try_get_matches_from(&words) {
        Ok(matches) => matches,
        Err(error) => return Ok(usage(&error, &words)),
    };
    if let Some(("token", token)) = matches.subcommand()
        && let Some(delete) = token.subcommand_matches("delete")
    {
        return credential::delete(token, delete).map(|()| ExitCode::SUCCESS);
    }
    let done = match Command::from_arg_matches(&matches) {
        Err(_) if logs_in => login::run_for_source(&text(&words[1..])?),
        Err(_) => credential::print(&text(&words[1..])?),
        Ok(Command::Login(arguments)) => login::run(arguments),
        Ok(Command::Logout(arguments)) => logout::run(&arguments),
        Ok(Command::Status(format)) => status::run(format),
        Ok(Command::Whoami(arguments)) => whoami::run(&arguments),
        Ok(Command::Doctor(arguments)) => return doctor::run(&arguments),
        Ok(Command::Kubeconfig(command)) => kubeconfig::run(&command),
        Ok(Command::Tokens(command)) => tokens::run(&command),
        Ok(Command::Settings(arguments)) => settings::run(&arguments),
        Ok(Command::Keys(command)) => return keys::run(&command),
        Ok(Command::Run(arguments)) => return run::run(&arguments),
        Ok(Command::Shim(command)) => return shim::run(command),
        Ok(Command::Daemon(command)) => return daemon::run(&command),
        Ok(Command::Completions { shell }) => manual::print_completions(shell),
        Ok(Command::Man { folder }) => manual::write_pages(&folder),
        Ok(Command::Renew { arguments }) => credential::renew(&arguments),
        Ok(Command::Browse { address }) => terminal::browse(&address),
    };
    done.map(|()| ExitCode::SUCCESS)
}

fn text(words: &[OsString]) -> Result<Vec<String>, Problem> {
    let words = words.iter().map(|word| word.to_str().map(str::to_owned));
    words.collect::<Option<_>>().ok_or_else(|| Problem::lasting("an argument is not UTF-8 text"))
}

/// clap repeats the argument that it does not expect, which may be an API key.
fn usage(error: &clap::Error, words: &[OsString]) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let values = words.iter().filter_map(|word| word.to_str()?.rsplit('=').next());
    let keys = values.filter_map(|value| Bearer::parse(value).ok());
    let is_port = |key: &Bearer| key.secret().expose().len() <= key.id().len() + ":65535/v3/".len();
    let hide = |text: String, key: Secret| text.replace(key.expose(), "<secret>");
    let text = keys
        .filter(|key| !is_port(key))
        .map(|key| key.secret().clone())
        .fold(error.to_string(), hide);
    text.lines().for_each(output::note);
    if let Ok(arguments) = self::text(words.get(1..).unwrap_or_default()) {
        credential::record_misuse(&arguments);
    }
    ExitCode::from(2)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_line_is_consistent() {
        super::command().debug_assert();
    }
}
