//! The requests to Rancher that only a person's login makes. Nothing here prints or prompts.

pub mod certificates;
pub mod dashboard;
pub mod oidc_provider;
pub mod principals;
pub mod saml;
