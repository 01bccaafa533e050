//! Building, naming and finding kubeconfig entries.

use std::collections::HashMap;
use std::path::Path;

use kubecred_api::rancher::{Bearer, Server, is_token_id};
use kubecred_kubeconfig::{Resolved, Section, Transaction};
use kubecred_protocol::{ApiVersion, Error, Result};
use kubecred_sources::DEFAULT_ACCOUNT;
use kubecred_sources::kube_context::kubeconfig_error;
use serde_json::{Value, json};

use crate::client::wrapped_plugin::INSTALL_HINT_VARIABLE;
use crate::installation::{entry_program, is_kubecred};

/// The one version that works in every client. Some refuse a `v1` entry. The Java clients do not
/// tell the plugin the entry's version, and drop an answer in another.
const API_VERSION: ApiVersion = ApiVersion::V1Beta1;
/// What a client shows when it cannot find the entry's command.
const INSTALL_HINT: &str = "Install kubecred. If it has moved, run `kubecred kubeconfig sync`, or \
                            `kubecred kubeconfig convert` for an entry that sync did not add.";

/// The `command` for an exec entry. It is a full path, because desktop programs have a bare `PATH`.
pub fn plugin_command() -> Result<String> {
    path_text(&entry_program()?)
}

pub fn path_text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Error::permanent(format!("{} is not UTF-8, so no kubeconfig can name it", path.display()))
            .hint("move it to another folder")
    })
}

pub fn exec_entry(command: &str, arguments: &[String]) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "command": command,
        "args": arguments,
        "interactiveMode": "IfAvailable",
        "installHint": INSTALL_HINT,
    })
}

/// Makes an exec entry run kubecred with these arguments. Its `env` and other settings stay.
pub fn redirect(exec: &mut Value, command: &str, arguments: &[String]) {
    exec["args"] = arguments.into();
    if is_wrap(exec["args"][0].as_str()) {
        pass_on_install_hint(exec);
    } else {
        exec["apiVersion"] = json!(API_VERSION);
    }
    set_command(exec, command);
}

/// Repairs three faults of an exec entry that runs kubecred: version `v1`, an `--install-hint`
/// argument, and a command that cannot be found. An entry with none of them keeps a bare command,
/// which a kubeconfig that several machines share needs.
pub fn repair(exec: &mut Value, command: &str) {
    let old_command = Path::new(exec["command"].as_str().unwrap_or_default());
    let found = which::which(old_command).ok();
    if found.as_deref().is_some_and(|program| !is_kubecred(program)) {
        return;
    }
    let is_bare = old_command.components().count() <= 1;
    // A client resolves any other relative command from the kubeconfig's folder.
    let is_missing = (is_bare || old_command.has_root()) && found.is_none();
    let has_bad_version =
        has_refused_version(exec["apiVersion"].as_str(), exec["args"][0].as_str());
    if has_bad_version {
        exec["apiVersion"] = json!(API_VERSION);
    }
    // An earlier `convert` passed the wrapped plugin's hint as an argument.
    let hint_flag = exec["installHint"].as_str().map(|hint| format!("--install-hint={hint}"));
    let has_hint_flag = hint_flag.is_some_and(|flag| exec["args"][1] == flag);
    if has_hint_flag && let Some(arguments) = exec["args"].as_array_mut() {
        arguments.remove(1);
        pass_on_install_hint(exec);
    }
    if is_missing || is_bare && (has_bad_version || has_hint_flag) {
        set_command(exec, command);
    }
}

/// Whether some clients fail with an entry of this version that runs this kubecred command.
/// `wrap` answers in its plugin's version, which the entry must therefore keep.
pub fn has_refused_version(version: Option<&str>, subcommand: Option<&str>) -> bool {
    json!(version) == json!(ApiVersion::V1) && !is_wrap(subcommand)
}

fn is_wrap(subcommand: Option<&str>) -> bool {
    subcommand == Some("wrap")
}

/// Gives `wrap` the entry's `installHint`, which is about the wrapped plugin. It goes in a variable,
/// because fabric8 passes arguments through a shell, and the C# client splits them at spaces.
fn pass_on_install_hint(exec: &mut Value) {
    let Some(hint) = exec["installHint"].as_str().filter(|hint| !hint.is_empty()) else { return };
    let mut env = exec["env"].as_array().cloned().unwrap_or_default();
    env.push(json!({"name": INSTALL_HINT_VARIABLE, "value": hint}));
    exec["env"] = env.into();
}

fn set_command(exec: &mut Value, command: &str) {
    exec["command"] = command.into();
    exec["installHint"] = INSTALL_HINT.into();
}

/// `--account=NAME`, unless the account is the default one.
pub fn account_flag(account: &str) -> Option<String> {
    (account != DEFAULT_ACCOUNT).then(|| format!("--account={account}"))
}

/// For each cluster or user that a context refers to, the name of the first such context.
pub fn contexts_using(edit: &Transaction, section: Section) -> HashMap<String, String> {
    let (key, contexts) = (section.to_string(), edit.names(Section::Contexts).into_iter());
    let used_by = |context: String| {
        Some((edit.get(Section::Contexts, &context)?[&key].as_str()?.to_owned(), context))
    };
    contexts.rev().filter_map(used_by).collect()
}

/// The first of `BASE`, `BASE-2`, `BASE-3` and so on that no entry of the section has.
pub fn unused_name(edit: &Transaction, section: Section, base: &str) -> String {
    let mut names =
        std::iter::once(base.to_owned()).chain((2..u64::MAX).map(|n| format!("{base}-{n}")));
    names.find(|name| edit.get(section, name).is_none()).unwrap_or_default()
}

/// Renames a context, and updates `current-context` if it names that context.
pub fn rename_context(edit: &mut Transaction, old: &str, new: &str) -> Result<()> {
    edit.rename(Section::Contexts, old, new).map_err(kubeconfig_error)?;
    if edit.current_context() == Some(old) {
        edit.set_current_context(new);
    }
    Ok(())
}

/// The server and cluster id of a context whose URL is `https://SERVER/k8s/clusters/ID`.
pub fn proxied_cluster(context: &Resolved<'_>) -> Option<(Server, String)> {
    let address = context.cluster.server.trim();
    let server: Server = address.parse().ok()?;
    let id = server.proxied_cluster(address).filter(|id| is_token_id(id))?;
    Some((server, id))
}

pub fn has_rancher_id(token: &Bearer) -> bool {
    ["kubeconfig-", "token-", "ext/"].iter().any(|prefix| token.id().starts_with(prefix))
}
