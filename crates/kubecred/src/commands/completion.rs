//! Completing contexts, hosts, aliases and accounts. The shells' scripts ask the hidden `complete`
//! command, which starts no daemon and contacts no server.

use std::collections::BTreeSet;
use std::path::Path;

use clap_complete::Shell;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Connection, Result, printable};
use kubecred_sources::kube_context::load_kubeconfig;
use kubecred_sources::{JOB_ACCOUNT, rancher};

use super::rancher_contexts::RancherContext;
use crate::config::Config;
use crate::{client, exec_args, output};

const BASH_FUNCTION: &str = r#"_kubecred_names() {
    local name
    COMPREPLY=()
    while IFS= read -r name; do
        COMPREPLY+=("$(printf %q "$name")")
    done < <(kubecred complete -- "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
    [[ ${#COMPREPLY[@]} -gt 0 ]] || _kubecred "$@"
}
"#;
const ZSH_FUNCTION: &str = r#"_kubecred_names() {
    local -a names
    names=(${(f)"$(kubecred complete -- "$LBUFFER" "$PREFIX" 2>/dev/null)"})
    if (( $#names )); then compadd -a names; else _default; fi
}
"#;
const FISH_FUNCTION: &str = r#"function __kubecred_names
    set -l line (commandline -cp)
    set -l word (commandline -ct | string replace -r -- '^--[^=]*=' '')
    kubecred complete -- "$line" "$word" 2>/dev/null
end
complete -c kubecred -n '__kubecred_names | string length -q' -f -a '(__kubecred_names)'
"#;

/// Makes a script of `clap_complete`, which knows only commands and flags, ask for names too.
pub fn add_names(script: &str, shell: Shell) -> String {
    match shell {
        Shell::Bash => {
            BASH_FUNCTION.to_owned() + &script.replace("-F _kubecred ", "-F _kubecred_names ")
        }
        Shell::Zsh => {
            let functions = format!("\n{ZSH_FUNCTION}\n_kubecred() {{");
            let script = script.replace(":_default'", ":_kubecred_names'");
            script.replacen("\n_kubecred() {", &functions, 1)
        }
        Shell::Fish => ["context", "server", "account"].iter().fold(
            script.to_owned() + FISH_FUNCTION,
            |script, flag| {
                let with_names = format!(" -l {flag} -f -a '(__kubecred_names)' ");
                script.replace(&format!(" -l {flag} "), &with_names)
            },
        ),
        _ => script.to_owned(),
    }
}

/// Prints what could replace `word`, which is the end of `line`. Shells split words differently:
/// for bash, `:` and `=` start a new one.
pub fn print_names(mut root: clap::Command, line: &str, word: &str) -> Result<()> {
    root.build();
    let mut words: Vec<_> = line.split(char::is_whitespace).map(str::to_owned).collect();
    let last = words.pop().unwrap_or_default();
    words.retain(|word| !word.is_empty());
    let is_program = |word: &String| Path::new(word).file_stem().is_some_and(|it| it == "kubecred");
    let words = &words[words.iter().rposition(is_program).map_or(words.len(), |index| index + 1)..];
    let (flag, typed) = match last.split_once('=') {
        Some((flag, value)) if flag.starts_with("--") => (Some(flag), value),
        _ => (None, last.trim_start_matches(['"', '\''])),
    };
    let Some(kept) = typed.strip_suffix(word) else { return Ok(()) };
    let Some(id) = argument_at_end(&root, words.iter().map(String::as_str).chain(flag)) else {
        return Ok(());
    };
    let names = names_for(id, words);
    let mut matching = names.iter().filter(|it| it.starts_with(typed) && printable(it) == **it);
    matching.try_for_each(|name| output::line(&name[kept.len()..]))
}

/// The id of the argument whose value comes after these words.
fn argument_at_end<'a, 'b>(
    mut command: &'a clap::Command,
    words: impl Iterator<Item = &'b str>,
) -> Option<&'a str> {
    let (mut open_flag, mut positionals) = (None::<&clap::Arg>, 0);
    for word in words {
        if open_flag.take().is_some() {
            continue;
        }
        if word == "--" {
            return None;
        } else if word.starts_with('-') {
            open_flag = command.get_arguments().find(|flag| {
                let is_named = flag.get_long().is_some_and(|it| word == format!("--{it}"))
                    || flag.get_short().is_some_and(|it| word == format!("-{it}"));
                is_named && flag.get_action().takes_values() && !flag.is_require_equals_set()
            });
        } else if let Some(subcommand) = command.find_subcommand(word) {
            command = subcommand;
        } else {
            positionals += 1;
        }
    }
    let argument = open_flag.or_else(|| command.get_positionals().nth(positionals))?;
    Some(argument.get_id().as_str())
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
