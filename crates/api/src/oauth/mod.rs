//! An OAuth 2.0 and `OpenID` Connect client, used for OIDC issuers and for Azure AD.
//!
//! The grants that involve a browser are in the `login` crate.

mod client;
mod errors;
pub mod github_actions;
mod issuer;
pub mod jwt;
mod random;
mod token_response;

pub use client::{OAuthClient, PostResponse, TokenTypeHint, https_url};
pub use errors::{error_code, oauth_error, response_error};
pub use issuer::{Issuer, normalize_issuer_url};
pub use random::random_string;
pub use token_response::{ServerClock, TokenResponse, seconds};
