//! `config.toml`: the choices for each Rancher server, in a person's file and in the system's. Neither
//! holds secrets.
//!
//! Only typed commands read the files. An exec entry's identity and trust never depend on them.

mod file;
mod layers;
mod list;
mod name_template;
#[cfg(test)]
mod properties;
mod server_config;

pub use layers::{Config, own_path as user_config_path, resolve_server};
pub use name_template::{NameParts, NameTemplate};
pub use server_config::{Alias, ServerConfig};
