//! The list of commands, and the layout of `kubecred --help`.

use std::fmt::Write;

use clap::Subcommand;
use kubecred_admin::{admin, keys};
use kubecred_sources::{Source, Sources};

use crate::commands::{
    clusters, daemon, doctor, export, guard, history, kubeconfig, login, logout, run, settings,
    shim, ssh, status, token_context, token_delete, tokens, whoami,
};

/// The headings of `kubecred --help`, with their commands. The sources' commands come last.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Log in and check", &["login", "logout", "status", "clusters", "whoami", "doctor"]),
    ("Set up", &["kubeconfig", "shim", "completions", "version"]),
    ("Decide which programs get a token", &["approve", "lock", "unlock", "history"]),
    ("Use your login elsewhere", &["export", "ssh"]),
    ("Manage tokens and keys", &["tokens", "settings", "admin", "keys"]),
    ("CI jobs and the daemon", &["run", "daemon"]),
];
const SOURCES_HEADING: &str = "Print a credential (kubectl runs these)";
const EXAMPLES: &str = "Examples:
  kubecred login rancher.example.com
  kubecred status
  kubecred help login";

/// Every command but those that sources define.
#[derive(Subcommand)]
pub enum Command {
    /// Log in to a Rancher server or an OIDC issuer
    Login(login::Arguments),
    /// Revoke the tokens that kubecred created on a server, and forget the login
    Logout(logout::Arguments),
    #[command(flatten)]
    Frequent(FrequentCommand),
    /// List a Rancher server's clusters, and your contexts for them
    Clusters(clusters::Arguments),
    /// Ask the cluster who you are
    Whoami(whoami::Arguments),
    /// Find out why a context does not work
    Doctor(doctor::Arguments),
    /// Let this terminal session use a guarded context, before a program asks
    Approve(guard::ApproveArguments),
    /// Withdraw all approvals, and guard every login until `unlock`
    #[command(after_help = "Example:\n  kubecred lock")]
    Lock,
    /// Undo `lock`, once you have approved that
    #[command(after_help = "Example:\n  kubecred unlock")]
    Unlock,
    /// Show which program got which token
    History(history::Arguments),
    /// Add contexts, move existing ones to kubecred, or undo that
    #[command(subcommand, after_help = "Example:\n  kubecred kubeconfig sync rancher.example.com")]
    Kubeconfig(kubeconfig::Command),
    /// List and delete your tokens on a Rancher server
    #[command(subcommand)]
    Tokens(tokens::Command),
    /// Explain a Rancher server's token settings
    Settings(settings::Arguments),
    /// Audit and revoke every user's tokens on a Rancher server, and change its settings
    #[command(subcommand, after_help = "Example:\n  kubecred admin audit rancher.example.com")]
    Admin(admin::Command),
    /// Follow a rotation of a cluster's service-account signing key
    #[command(subcommand, after_help = "Example:\n  kubecred keys status --context prod")]
    Keys(keys::Command),
    /// Run one job with a private daemon, and revoke its tokens when it ends
    Run(run::Arguments),
    /// Keep short-lived tokens in files, for containers and tools that cannot run a plugin
    Export(export::Arguments),
    /// Open a shell on another host, where kubectl works with short-lived tokens
    Ssh(ssh::Arguments),
    /// Stand in for `rancher token`, which downloaded kubeconfigs can run
    #[command(subcommand)]
    Shim(shim::Command),
    /// Print completions for a shell
    #[command(after_help = "Example:
  kubecred completions bash > ~/.local/share/bash-completion/completions/kubecred")]
    Completions {
        /// The shell to print them for
        shell: clap_complete::Shell,
    },
    /// Print the version
    #[command(after_help = "Example:\n  kubecred version")]
    Version,
    /// Print the names that could replace WORD, at the end of a command line
    #[command(hide = true)]
    Complete { line: String, word: String },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
    /// Show a question or a notification for the daemon
    #[command(hide = true, name = kubecred_protocol::desktop::COMMAND)]
    Desktop,
    /// Renew a wrapped plugin's credential in the background
    #[command(hide = true)]
    Renew,
    /// Remove an export's files and revoke its tokens, if the export cannot do that itself
    #[command(hide = true)]
    CleanUpExport,
    /// Open a browser from a process that does not share the caller's terminal or pipes
    #[command(hide = true)]
    Browse { address: String },
}

/// The commands that a shell prompt or a plugin call waits for.
#[derive(Subcommand)]
pub enum FrequentCommand {
    /// Show your logins and tokens, when they expire, and what failed last
    Status(status::Arguments),
    /// Start, stop and inspect the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
}

/// Enough of the definition to parse a command line that starts with `first_word`. Building all of
/// it takes a third of a millisecond, which a shell prompt and a plugin call should not wait for.
pub fn command_for(first_word: &str, sources: &Sources) -> clap::Command {
    let root = clap::Command::new("kubecred").bin_name("kubecred");
    match sources.iter().find(|source| source.command_name() == first_word) {
        Some(source) => root.subcommand(source_command(source)),
        None if FrequentCommand::has_subcommand(first_word) => {
            FrequentCommand::augment_subcommands(root)
        }
        None => command(sources),
    }
}

pub fn command(sources: &Sources) -> clap::Command {
    let root = Command::augment_subcommands(clap::Command::new("kubecred"))
        .subcommands(sources.iter().map(source_command))
        .bin_name("kubecred")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true);
    let template = grouped_help_template(&root, sources);
    root.help_template(template)
}

fn source_command(source: &dyn Source) -> clap::Command {
    match Sources::command(source) {
        token if token.get_name() == "token" => {
            token_context::add_flags(token_delete::add_subcommand(token))
        }
        other => other,
    }
}

/// clap has headings for flags but not for subcommands, so the template itself lists them.
fn grouped_help_template(root: &clap::Command, sources: &Sources) -> String {
    let (bold, underlined) = (root.get_styles().get_literal(), root.get_styles().get_header());
    let source_names: Vec<_> = sources.iter().map(Source::command_name).collect();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS.into_iter().chain([(SOURCES_HEADING, &source_names[..])]) {
        let _ = writeln!(template, "\n{underlined}{heading}:{underlined:#}");
        for name in names {
            let about = root.find_subcommand(name).and_then(clap::Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {bold}{name:<15}{bold:#}  {about}");
        }
    }
    format!("{template}\n{underlined}Options:{underlined:#}\n{{options}}{{after-help}}")
}
