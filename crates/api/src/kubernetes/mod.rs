//! A client for the Kubernetes API: checking a credential, and working with service account tokens.

mod binding_secret;
mod claims;
mod client;
mod endpoint;
mod legacy_secret;
mod name;
mod token_request;

pub use claims::TokenClaims;
pub use client::{KubeClient, is_unauthenticated};
pub use endpoint::ClusterEndpoint;
pub use k8s_openapi::api::authentication::v1::BoundObjectReference;
pub use legacy_secret::{LegacySecret, SECRET_TYPE};
pub use name::NamespacedName;
pub use token_request::{BoundToken, MIN_TOKEN_TTL, TokenRequestError, TokenSpec};
