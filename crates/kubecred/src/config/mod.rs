//! `config.toml`: a person's choices for each Rancher server. It holds no secrets.
//!
//! Only typed commands read the file. An exec entry's identity and trust never depend on it.

mod file;
mod list;
mod name_template;
#[cfg(test)]
mod properties;
mod server_config;

pub use file::{Config, resolve_server};
pub use name_template::{NameParts, NameTemplate};
pub use server_config::{Alias, ServerConfig};
