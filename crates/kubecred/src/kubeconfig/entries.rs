//! Building, naming and finding kubeconfig entries.

use std::collections::HashMap;
use std::path::Path;

use kubecred_kubeconfig::{Section, Transaction};
use kubecred_protocol::{ApiVersion, Error, Result};
use kubecred_sources::DEFAULT_ACCOUNT;
use kubecred_sources::kube_context::kubeconfig_error;
use serde_json::{Value, json};

use crate::installation::plugin_path;

/// The `command` for an exec entry: `kubecred-exec` if PATH finds this copy, or else its full path.
pub fn plugin_command() -> Result<String> {
    let path = plugin_path()?;
    let name = path.file_stem().filter(|name| which::which(name).is_ok_and(|found| found == path));
    path_text(name.map_or(path.as_path(), Path::new))
}

pub fn path_text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Error::permanent(format!("{} is not UTF-8, so no kubeconfig can name it", path.display()))
            .hint("move it to another folder")
    })
}

pub fn exec_entry(command: &str, arguments: &[String]) -> Value {
    let (version, mode) = (ApiVersion::V1, "IfAvailable");
    json!({"apiVersion": version, "command": command, "args": arguments, "interactiveMode": mode})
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
