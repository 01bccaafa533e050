//! Running the plugin that `wrap` names, and deciding whether its credential may be cached.

use std::io;
use std::time::Duration;

use kubecred_login::Prompter;
use kubecred_plugin::wrap::{DEPTH_VARIABLE, NotCacheable, PluginKey, plugin_key};
use kubecred_protocol::requests::PluginResult;
use kubecred_protocol::{ApiVersion, Details, Error, Key, Lease, Result, Secret, Timestamp};
use kubecred_runner::{Mode, Plugin, PluginOutput, RunError, program};
use kubecred_sources::{
    ASSUMED_EXPIRY_DETAIL, PRINTS_V1_DETAIL, WrappedPlugin, input, to_json, token_id,
};

use crate::runtime::block_on;

/// Stands in for `--install-hint`.
pub const INSTALL_HINT_VARIABLE: &str = "KUBECRED_INSTALL_HINT";
const UNATTENDED_TIMEOUT: Duration = Duration::from_mins(1);
/// A wrapped plugin may call kubecred again. Nesting this deep is taken to be a cycle.
const MAX_DEPTH: u32 = 4;
/// How long to cache a credential that states no expiry, unless `--ttl` says otherwise.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);

/// The plugin's key now, or why it has none.
pub fn key_of(plugin: &WrappedPlugin) -> Result<PluginKey, NotCacheable> {
    let arguments = plugin.wrap_arguments.iter().map(|word| word.expose().to_owned());
    plugin_key(&arguments.collect::<Vec<_>>(), &plugin.exec_env)
}

/// Like [`key_of`], but a plugin with no key gets one that only this export has. An export asks
/// every few seconds, and must not run the plugin that often.
pub fn current_key(plugin: &WrappedPlugin, export_id: Option<&str>) -> Option<PluginKey> {
    key_of(plugin).ok().or_else(|| {
        let key = Key::builder("export's plugin").part(export_id?).finish();
        Some(PluginKey { key, file_versions: key })
    })
}

/// A key that only a caller to whom the plugin has printed this credential can compute.
pub fn credential_key(lease: &Lease) -> Key {
    Key::builder("plugin's credential").part(to_json(&lease.credential).expose()).finish()
}

pub struct PluginRun {
    pub lease: Result<Lease>,
    /// Whether the plugin had the requested key, with no change, from before the run to after it.
    pub is_cacheable: bool,
}

impl PluginRun {
    /// Runs the plugin for the lease that was requested with `key`.
    pub fn new(
        plugin: &WrappedPlugin,
        key: Option<Key>,
        export_id: Option<&str>,
        prompter: &dyn Prompter,
    ) -> Self {
        let before = current_key(plugin, export_id);
        let lease = run(plugin, prompter);
        let after = current_key(plugin, export_id);
        let had_key = before.is_some_and(|before| Some(before.key) == key);
        Self { lease, is_cacheable: had_key && before == after }
    }

    /// What to tell the daemon.
    pub fn result(&self) -> PluginResult {
        match &self.lease {
            Ok(lease) if self.is_cacheable => PluginResult::Cache(Box::new(lease.clone())),
            Ok(_) => PluginResult::DoNotCache,
            Err(error) => PluginResult::Failed(error.clone()),
        }
    }
}

pub fn run(wrapped: &WrappedPlugin, prompter: &dyn Prompter) -> Result<Lease> {
    for path in &wrapped.key_files {
        input::check_file(path, "--key-file")?;
    }
    let depth = std::env::var(DEPTH_VARIABLE).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    if depth >= MAX_DEPTH {
        let message = format!("`{}` leads back to itself through kubecred", wrapped.name());
        return Err(Error::permanent(message)
            .hint("make the contexts that it uses authenticate some other way"));
    }
    let mut env = wrapped.exec_env.clone();
    env.push((DEPTH_VARIABLE.into(), (depth + 1).to_string().into()));
    let (mode, default_limit) = if prompter.can_prompt() {
        (Mode::Terminal, prompter.timeout())
    } else if prompter.is_background() {
        (Mode::Background, UNATTENDED_TIMEOUT)
    } else {
        (Mode::Script, UNATTENDED_TIMEOUT)
    };
    let plugin = Plugin {
        program: program(wrapped.command[0].as_ref()),
        arguments: &wrapped.command[1..],
        env,
        exec_info: wrapped.exec_info.as_ref().map(Secret::expose),
        mode,
        time_limit: wrapped.timeout.unwrap_or(default_limit),
    };
    let issued_at = Timestamp::now();
    let output = block_on(async {
        let output = plugin.run().await.and_then(|stdout| PluginOutput::parse(&stdout));
        output.map_err(|error| explain(wrapped, &error))
    })?;
    Ok(new_lease(wrapped, output, issued_at))
}

/// The lease for what the plugin printed in a run that started at `issued_at`.
fn new_lease(plugin: &WrappedPlugin, output: PluginOutput, issued_at: Timestamp) -> Lease {
    let PluginOutput { api_version, credential, expires_at: stated_expiry, .. } = output;
    let mut details = Details::new();
    if stated_expiry.is_none() {
        details.insert(ASSUMED_EXPIRY_DETAIL.into(), "assumed".into());
    }
    if plugin.exec_info.is_none() && api_version == ApiVersion::V1 {
        details.insert(PRINTS_V1_DETAIL.into(), "v1".into());
    }
    let expires_at = stated_expiry.unwrap_or(issued_at + plugin.ttl.unwrap_or(DEFAULT_LIFETIME));
    let token = credential.token.as_ref().map(Secret::expose);
    let id = token_id(token.or(credential.client_certificate_data.as_deref()).unwrap_or(""));
    Lease { credential, id, issued_at, expires_at, details, note: None }
}

/// The entry of a parent context has its variables in `exec_env`, and not in this process.
fn install_hint(plugin: &WrappedPlugin) -> Option<String> {
    let in_entry = plugin.exec_env.iter().find(|(name, _)| name == INSTALL_HINT_VARIABLE);
    (plugin.install_hint.clone())
        .or_else(|| in_entry.map(|(_, hint)| hint.expose().to_owned()))
        .or_else(|| std::env::var(INSTALL_HINT_VARIABLE).ok())
}

fn explain(plugin: &WrappedPlugin, cause: &RunError) -> Error {
    let error = cause.to_error(&plugin.name());
    match (cause, install_hint(plugin)) {
        (RunError::CannotStart(cause), Some(hint)) if cause.kind() == io::ErrorKind::NotFound => {
            error.hint(hint.split_whitespace().collect::<Vec<_>>().join(" "))
        }
        (RunError::TimedOut(_), _) => {
            error.hint("run it by itself to see what it waits for, or raise --timeout")
        }
        (RunError::InvalidOutput(_), _) => {
            error.hint("wrap only a command that works as a kubeconfig's exec plugin")
        }
        _ => error,
    }
}
