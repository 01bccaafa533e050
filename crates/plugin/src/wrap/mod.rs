//! The key of a wrapped plugin: a digest of everything that decides whose credential it prints.
//!
//! The caller computes the key, and the daemon gets nothing else of the plugin's files and
//! variables. Nothing is guessed: a plugin has a key only if it is in the table of known plugins,
//! or its exec entry has `--key-file` or `--key-env`.

mod aws;
mod call;
mod entry_env;
mod files;
mod key;
mod known_plugins;
#[cfg(test)]
mod tests;

pub use key::{DEPTH_VARIABLE, NotCacheable, PluginKey, plugin_key, unnamed_variables};
