//! A client for Rancher: logging in, tokens, settings and clusters.
//!
//! Rancher has two token APIs. The older is v3, at `/v3/tokens`. The newer is ext, the Kubernetes
//! extension API `ext.cattle.io`, whose token ids start with `ext/`.

mod bearer;
mod client;
mod clusters;
mod login;
mod providers;
mod server;
pub mod settings;
mod token_json;
mod token_list;
mod token_record;
mod tokens;

pub use bearer::{Bearer, EXT_PREFIX, is_token_id};
pub use client::RancherClient;

pub use clusters::{Absence, Cluster, Endpoint};
pub use login::estimate_token;
pub use providers::{Provider, ProviderProtocol, PublicApi};
pub use server::Server;
pub use token_json::TokenJson;
pub use token_list::LiveTokens;
pub use token_record::{Origin, TokenKind, TokenRecord};
pub use tokens::{Deleted, Token};
