//! Completion in a shell. clap finds the commands, flags and values, and this module adds contexts,
//! hosts, aliases and accounts. It starts no daemon and contacts no server.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use clap::ValueHint;
use clap_complete::env::{EnvCompleter, Fish, Zsh};
use clap_complete::{ArgValueCandidates, CompletionCandidate, Shell, engine};
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Connection, Error, Result, printable, variables};
use kubecred_sources::kube_context::load_kubeconfig;
use kubecred_sources::{JOB_ACCOUNT, rancher};

use crate::config::Config;
use crate::rancher_contexts::RancherContext;
use crate::{client, exec_args, output};

/// clap's own script for bash does not quote a name, and fails at the `=` of a flag and the `:` of
/// a port, where bash starts a new word. With no candidate, bash completes file names.
const BASH_SCRIPT: &str = r#"_kubecred() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$(printf %q "$word")")
    done < <(kubecred complete -- "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
}
complete -o bashdefault -o default -F _kubecred kubecred
"#;
/// zsh loads an installed script at the first Tab, and then expects it to complete that word too.
const ZSH_FIRST_TAB: &str = "if [[ $funcstack[1] == _kubecred ]]; then $_comps[kubecred]; fi\n";
/// The ids of the arguments for which [`names_for`] has names.
const NAME_ARGUMENTS: [&str; 5] = ["account", "context", "contexts", "host", "server"];

/// Prints the script that a shell loads.
pub fn print_script(mut root: clap::Command, shell: Shell) -> Result<()> {
    let registration = |completer: &dyn EnvCompleter| {
        let mut script = Vec::new();
        completer
            .write_registration(
                variables::COMPLETE,
                "kubecred",
                "kubecred",
                "kubecred",
                &mut script,
            )
            .map_err(|error| Error::permanent(format!("cannot make the script: {error}")))?;
        output::bytes(&script)
    };
    match shell {
        Shell::Bash => output::bytes(BASH_SCRIPT.as_bytes()),
        Shell::Fish => registration(&Fish),
        Shell::Zsh => {
            registration(&Zsh)?;
            output::bytes(ZSH_FIRST_TAB.as_bytes())
        }
        // clap's script for PowerShell would evaluate the unfinished line, so the other shells get
        // a fixed list of commands and flags.
        _ => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut root, "kubecred", &mut script);
            output::bytes(&script)
        }
    }
}

/// The shell whose script started this process, if that is fish or zsh.
pub fn asking_shell() -> Option<&'static dyn EnvCompleter> {
    match env::var(variables::COMPLETE).ok()?.as_str() {
        "fish" => Some(&Fish),
        "zsh" => Some(&Zsh),
        _ => None,
    }
}

/// Answers fish or zsh. `arguments` are this program's name, `--`, and the words of the line.
pub fn print_for_shell(
    root: clap::Command,
    shell: &dyn EnvCompleter,
    arguments: &[OsString],
) -> Result<()> {
    let words = arguments.get(2..).unwrap_or_default();
    let Some((_program, typed)) = words.split_first() else { return Ok(()) };
    let typed: Vec<_> = typed.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut root = with_names(root, &typed);
    let mut candidates = Vec::new();
    let folder = env::current_dir().ok();
    shell
        .write_complete(&mut root, words.to_vec(), folder.as_deref(), &mut candidates)
        .map_err(|error| Error::permanent(format!("cannot complete the line: {error}")))?;
    output::bytes(&candidates)
}

/// Answers bash: prints what could replace `word`, which is the end of `line`.
pub fn print_for_bash(root: clap::Command, line: &str, word: &str) -> Result<()> {
    let mut words: Vec<_> = line.split(char::is_whitespace).map(str::to_owned).collect();
    let last = words.pop().unwrap_or_default();
    let last = last.trim_start_matches(['"', '\'']);
    words.retain(|word| !word.is_empty());
    let is_program = |word: &String| Path::new(word).file_stem().is_some_and(|it| it == "kubecred");
    let Some(start) = words.iter().rposition(is_program) else { return Ok(()) };
    let Some(kept) = last.strip_suffix(word) else { return Ok(()) };

    let mut root = without_paths(with_names(root, &words[start + 1..]));
    let mut arguments: Vec<_> = words[start..].iter().map(OsString::from).collect();
    let last_index = arguments.len();
    arguments.push(last.into());
    for candidate in engine::complete(&mut root, arguments, last_index, None).unwrap_or_default() {
        let value = candidate.get_value().to_string_lossy();
        let is_unasked_flag = last.is_empty() && value.starts_with('-');
        if !is_unasked_flag && let Some(replacement) = value.strip_prefix(kept) {
            output::line(replacement)?;
        }
    }
    Ok(())
}

/// Gives the arguments that take a name their candidates. `words` follow the program's name.
fn with_names(command: clap::Command, words: &[String]) -> clap::Command {
    let add_candidates = |argument: clap::Arg| {
        let id = argument.get_id().to_string();
        if !NAME_ARGUMENTS.contains(&id.as_str()) {
            return argument;
        }
        let words = words.to_vec();
        argument.add(ArgValueCandidates::new(move || {
            let names = names_for(&id, &words).into_iter();
            let names = names.filter(|name| printable(name) == *name);
            names.map(CompletionCandidate::new).collect::<Vec<_>>()
        }))
    };
    command.mut_args(add_candidates).mut_subcommands(|subcommand| with_names(subcommand, words))
}

/// Leaves file names to the shell, which knows how to quote `~` and to end a folder's name.
fn without_paths(command: clap::Command) -> clap::Command {
    let remove_hint = |argument: clap::Arg| match argument.get_value_hint() {
        ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath => {
            argument.value_hint(ValueHint::Other)
        }
        _ => argument,
    };
    command.mut_args(remove_hint).mut_subcommands(without_paths)
}

fn names_for(id: &str, words: &[String]) -> BTreeSet<String> {
    let kubeconfig = || {
        let file = exec_args::flag(words, "kubeconfig").map(Path::new);
        load_kubeconfig(&current_invocation(&[]), file).unwrap_or_default()
    };
    let command = words.first().map_or("", String::as_str);
    let logins = || {
        let status =
            Connection::open(&client::existing_paths()).and_then(|mut it| it.send(GetStatus));
        let logins = status.into_iter().flatten().flat_map(|status| status.logins);
        let labels = logins.map(|login| login.label);
        let labels = labels.filter(|it| it.source == rancher::NAME || command == "logout");
        let contexts = RancherContext::all_in(&kubeconfig()).into_iter();
        let in_kubeconfig = contexts.map(|it| (it.server.to_string(), it.account));
        labels.map(|it| (it.server, Some(it.account))).chain(in_kubeconfig).collect::<Vec<_>>()
    };
    match id {
        "context" | "contexts" => kubeconfig().contexts.into_keys().collect(),
        "account" => {
            let accounts = logins().into_iter().filter_map(|(_, account)| account);
            accounts.filter(|account| account != JOB_ACCOUNT).collect()
        }
        "host" | "server" if command != "service-account" => {
            let mut names: BTreeSet<_> = logins().into_iter().map(|(server, _)| server).collect();
            for (server, choices) in Config::load().iter().flat_map(Config::servers) {
                names.insert(server.to_string());
                names.extend(choices.alias.as_ref().map(|alias| alias.as_str().to_owned()));
            }
            names
        }
        _ => BTreeSet::new(),
    }
}
