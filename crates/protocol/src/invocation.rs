//! An invocation: one run of the plugin, as the daemon sees it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::paths::expand_home;
use crate::{Key, Secret, variables};

/// A caller's arguments, working directory and forwarded variables.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// Kept as secrets because a flag's value can be a client secret.
    pub arguments: Vec<Secret>,
    pub directory: Option<String>,
    /// The variables that the plugin forwards, and any `exec_env`. Never the whole environment.
    pub variables: BTreeMap<String, Secret>,
    /// A second call from one parent process suggests that its first token was refused.
    pub parent_pid: Option<u32>,
    /// Covers what decides the identity of the plugin that this call wraps, itself or through its
    /// parent credentials. The caller computes it, so that the daemon reads no file of the plugin.
    pub plugin_key: Option<Key>,
    /// The `env` of the kubeconfig exec entry, if [`Self::for_exec_entry`] made this invocation.
    pub exec_env: Vec<(String, Secret)>,
    /// Set if the caller is an export, which copies the credential to files. The id is random.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export_id: Option<String>,
}

impl Invocation {
    /// The invocation that this caller would make by running a kubeconfig's exec entry.
    pub fn for_exec_entry(&self, arguments: &[String], env: Vec<(String, Secret)>) -> Self {
        let mut derived = Self { parent_pid: None, export_id: None, ..self.clone() };
        derived.arguments = arguments.iter().map(|argument| argument.as_str().into()).collect();
        derived.variables.remove(variables::EXEC_INFO);
        derived.variables.extend(env.iter().cloned());
        derived.exec_env.extend(env);
        derived
    }

    /// A variable's value. Pipelines define unset secrets as empty, so empty counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(Secret::expose).filter(|value| !value.is_empty())
    }

    /// The value of the first of these variables that is set.
    pub fn first_variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variable(name))
    }

    pub fn home(&self) -> Option<&Path> {
        self.first_variable(&variables::USER_HOME).map(Path::new)
    }

    /// Makes a path absolute as the caller means it, and expands a leading `~`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let directory = Path::new(self.directory.as_deref().unwrap_or("/"));
        directory.join(expand_home(path.as_ref(), self.home()))
    }
}

/// What the process that asks for a credential can do itself. A caller with no capabilities
/// cannot help to renew, so it gets the current token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// The caller has a terminal on which a person can log in.
    pub can_prompt: bool,
    /// The caller can run another exec plugin.
    pub can_run_plugin: bool,
    /// The caller is `kubecred-exec`, which can exec `kubecred` to prompt or to run a plugin.
    pub can_hand_over: bool,
}

impl Capabilities {
    pub const NONE: Self = Self { can_prompt: false, can_run_plugin: false, can_hand_over: false };
    /// The capabilities of the `kubecred-exec` program.
    pub const EXEC: Self = Self { can_hand_over: true, ..Self::NONE };

    /// The capabilities of the `kubecred` program.
    pub const fn command(can_prompt: bool) -> Self {
        Self { can_prompt, can_run_plugin: true, can_hand_over: false }
    }
}
