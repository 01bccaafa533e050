use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Key, Secret, environment, sys, variables};

/// One run of the plugin, as far as the daemon may know it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// Kept as secrets because kubelogin's flags can hold a client secret.
    pub arguments: Vec<Secret>,
    pub directory: Option<String>,
    /// Only those that [`variables::is_forwarded`] allows.
    pub variables: BTreeMap<String, Secret>,
    /// A second call from one parent process hints that its token was refused.
    pub parent: Option<u32>,
    /// A digest of the caller's variables, for commands that may run a wrapped plugin.
    pub environment: Option<Key>,
    /// The `env` of the kubeconfig entry that this call was made from, if another call made it.
    pub additions: Vec<(String, Secret)>,
}

impl Call {
    /// The call that this process makes with these arguments.
    pub fn here(arguments: &[String]) -> Self {
        let mut call = Self {
            arguments: arguments.iter().map(|argument| argument.as_str().into()).collect(),
            directory: env::current_dir().ok().and_then(|path| path.to_str().map(str::to_owned)),
            variables: BTreeMap::new(),
            parent: sys::parent_process(),
            environment: None,
            additions: Vec::new(),
        };
        let all: Vec<_> = env::vars_os().collect();
        call.environment = environment::digest(arguments, &all, call.directory.as_deref());
        for (name, value) in &all {
            if let Some(name) = name.to_str().filter(|name| variables::is_forwarded(name)) {
                call.variables.insert(name.to_owned(), value.to_string_lossy().as_ref().into());
            }
        }
        call
    }

    /// The call that a client would make for a kubeconfig's exec entry, in this call's place.
    pub fn derive(&self, arguments: &[String], additions: Vec<(String, Secret)>) -> Self {
        let mut call = self.clone();
        call.arguments = arguments.iter().map(|argument| argument.as_str().into()).collect();
        call.parent = None;
        call.variables.remove(variables::EXEC_INFO);
        let forwarded = additions.iter().filter(|(name, _)| variables::is_forwarded(name));
        call.variables.extend(forwarded.cloned());
        call.additions.extend(additions);
        call
    }

    /// A variable's value. Pipelines define unset secrets as empty, so empty counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(Secret::expose).filter(|value| !value.is_empty())
    }

    pub fn first_variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variable(name))
    }

    pub fn home(&self) -> Option<&Path> {
        self.first_variable(&variables::USER_HOME).map(Path::new)
    }

    /// A path as the caller means it. No shell expands the `~` in a kubeconfig, so this does.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => Path::new(self.directory.as_deref().unwrap_or("/")).join(path),
        }
    }
}
