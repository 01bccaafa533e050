//! Parsing the command line, and running the command that it names.

mod definition;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgMatches, Args, FromArgMatches};
use kubecred_admin::{admin, keys};
use kubecred_api::rancher::Bearer;
use kubecred_plugin::messages::is_repeat;
use kubecred_protocol::{Error, Result};
use kubecred_sources::Sources;

use crate::admin_services::AdminServices;
use crate::client::GuardFlags;
use crate::commands::{
    clusters, completion, credential, daemon, desktop, doctor, export, guard, history, kubeconfig,
    login, logout, manual, run, settings, shim, ssh, status, token_context, token_delete, tokens,
    whoami,
};
use crate::{output, terminal};
use definition::{Command, FrequentCommand};

/// Runs a command line. `words` starts with the program's name.
pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let sources = Sources::new();
    if let Some(shell) = completion::asking_shell() {
        completion::print_for_shell(definition::command(&sources), shell, words)?;
        return Ok(ExitCode::SUCCESS);
    }
    let matches = match parse(words, &sources) {
        Ok(matches) => matches,
        Err(error) => return Ok(print_usage(&error, words, &sources)),
    };
    let Ok(command) = Command::from_arg_matches(&matches) else {
        return run_source_command(words, &matches, &sources).map(|()| ExitCode::SUCCESS);
    };
    match command {
        Command::Login(arguments) => login::run(arguments, &matches)?,
        Command::Logout(arguments) => logout::run(arguments)?,
        Command::Frequent(FrequentCommand::Status(arguments)) => status::run(arguments)?,
        Command::Clusters(arguments) => clusters::run(&arguments)?,
        Command::Whoami(arguments) => whoami::run(&arguments)?,
        Command::Doctor(arguments) => return doctor::run(&arguments),
        Command::Approve(arguments) => guard::approve(arguments)?,
        Command::Lock => guard::lock()?,
        Command::Unlock => guard::unlock()?,
        Command::History(arguments) => history::run(arguments)?,
        Command::Kubeconfig(command) => kubeconfig::run(&command)?,
        Command::Tokens(command) => tokens::run(&command)?,
        Command::Settings(arguments) => settings::run(&arguments)?,
        Command::Admin(command) => return admin::run(&command, &AdminServices),
        Command::Keys(command) => return keys::run(&command, &AdminServices),
        Command::Run(arguments) => return run::run(&arguments),
        Command::Export(arguments) => return export::run(&arguments),
        Command::Ssh(arguments) => return ssh::run(&arguments),
        Command::CleanUpExport => export::clean_up_when_abandoned()?,
        Command::Shim(command) => {
            if let Some(token_command_line) = shim::run(command)? {
                return run(&token_command_line);
            }
        }
        Command::Frequent(FrequentCommand::Daemon(command)) => return daemon::run(&command),
        Command::Completions { shell } => {
            completion::print_script(definition::command(&sources), shell)?;
        }
        Command::Version => output::line(definition::command(&sources).render_version().trim())?,
        Command::Complete { line, word } => {
            completion::print_for_bash(definition::command(&sources), &line, &word)?;
        }
        Command::Man { folder } => manual::write_pages(definition::command(&sources), &folder)?,
        Command::Desktop => desktop::run(login::run_for_button)?,
        Command::Renew => credential::renew()?,
        Command::Browse { address } => terminal::browse(&address)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `kubecred login SOURCE ...` takes the flags of `kubecred SOURCE ...`, so it is parsed as that.
fn parse(words: &[OsString], sources: &Sources) -> Result<ArgMatches, clap::Error> {
    if !is_source_login(words, sources) {
        let first_word = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
        return definition::command_for(first_word, sources).try_get_matches_from(words);
    }
    definition::command(sources)
        .bin_name("kubecred login")
        .mut_subcommands(|source| {
            if !sources.iter().any(|it| it.command_name() == source.get_name()) {
                return source;
            }
            GuardFlags::augment_args(source).about("Make the login that this credential needs")
        })
        .try_get_matches_from(&words[1..])
}

fn is_source_login(words: &[OsString], sources: &Sources) -> bool {
    matches!(words, [_, first, second, ..]
        if first == "login" && sources.iter().any(|source| second == source.command_name()))
}

/// Runs a command that a source defines, such as `token` or `oidc`.
fn run_source_command(words: &[OsString], matches: &ArgMatches, sources: &Sources) -> Result<()> {
    if let Some(("token", token)) = matches.subcommand()
        && let Some(delete) = token.subcommand_matches("delete")
    {
        token_delete::run(token, delete)
    } else if let Some((_, source)) =
        matches.subcommand().filter(|_| is_source_login(words, sources))
    {
        let guard_flags = GuardFlags::from_arg_matches(source);
        let guard_flags = guard_flags.map_err(|error| Error::permanent(error.to_string()))?;
        login::run_for_source(to_strings(&words[2..])?, &guard_flags)
    } else if let Some(("token", token)) = matches.subcommand()
        && token.contains_id("context")
    {
        token_context::run(token)
    } else {
        credential::print(&to_strings(&words[1..])?)
    }
}

fn to_strings(words: &[OsString]) -> Result<Vec<String>> {
    let words = words.iter().map(|word| word.to_str().map(str::to_owned));
    words.collect::<Option<_>>().ok_or_else(|| Error::permanent("an argument is not UTF-8 text"))
}

/// Prints the help, the version or a usage error: clap returns all three as errors.
fn print_usage(error: &clap::Error, words: &[OsString], sources: &Sources) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let message = redact_api_keys(error.to_string(), words);
    if !is_repeat(&message) {
        message.lines().for_each(output::message);
    }
    if let Ok(arguments) = to_strings(words.get(1..).unwrap_or_default()) {
        credential::record_usage_error(&arguments, sources);
    }
    ExitCode::from(2)
}

/// clap quotes an argument that it does not expect, which may be a Rancher API key.
fn redact_api_keys(message: String, words: &[OsString]) -> String {
    let values = words.iter().filter_map(|word| word.to_str()?.rsplit('=').next());
    // `HOST:PORT` also has the form `NAME:SECRET`, but a real secret is longer than a port.
    let is_address =
        |key: &Bearer| key.secret().expose().len() <= key.id().len() + ":65535/v3/".len();
    let keys = values.filter_map(|value| Bearer::parse(value).ok()).filter(|key| !is_address(key));
    keys.fold(message, |message, key| message.replace(key.secret().expose(), "<secret>"))
}
