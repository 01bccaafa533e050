//! A client for the Kubernetes API: checking a credential, asking who it belongs to, working with
//! service account tokens, and listing and changing other objects.

mod binding_secret;
mod claims;
mod client;
mod endpoint;
mod legacy_secret;
mod name;
mod paging;
mod resign;
mod resource_client;
mod reviews;
mod token_request;

pub use claims::TokenClaims;
pub use client::{KubeClient, is_unauthenticated};
pub use endpoint::ClusterEndpoint;
pub use k8s_openapi::api::authentication::v1::BoundObjectReference;
pub use legacy_secret::LegacySecret;
pub use name::NamespacedName;
pub use paging::Named;
pub use resign::ResignOutcome;
pub use resource_client::{CredentialSource, Lookup, Resource, ResourceClient};
pub use reviews::{RulesReview, UserInfo};
pub use token_request::{BoundToken, MIN_TOKEN_TTL, TokenRequestError, TokenSpec};
