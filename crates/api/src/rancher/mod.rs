//! A client for Rancher: logging in, tokens, settings and clusters.
//!
//! Rancher has two token APIs. The older is v3, at `/v3/tokens`. The newer is ext, the Kubernetes
//! extension API `ext.cattle.io`, whose token ids start with `ext/`.

mod bearer;
mod client;
mod clusters;
pub mod dashboard;
mod local_cluster;
mod login;
mod objects;
mod oidc_provider;
mod principals;
mod providers;
mod saml;
mod server;
pub mod settings;
mod token_json;
mod token_list;
mod token_record;
mod tokens;

pub use bearer::{Bearer, is_token_id};
pub use client::{RancherClient, retry_transient};
pub use clusters::{Absence, Cluster, Endpoint};
pub use local_cluster::{LocalCluster, RETENTION_SETTINGS};
pub use objects::{Feature, SettingObject, User};
pub use oidc_provider::{AuthorizationRefusal, OidcProviderState};
pub use providers::{AzureSettings, Provider, ProviderProtocol};
pub use saml::SamlHandoff;
pub use server::Server;
pub use token_json::TokenJson;
pub use token_list::LiveTokens;
pub use token_record::{Origin, TokenKind, TokenRecord};
pub use tokens::Token;
