//! An OAuth 2.0 and `OpenID` Connect client, used for OIDC issuers and for Azure AD.
//!
//! A flow that involves a browser has two calls, so that the user can be shown an address between
//! them. Nothing here prints or prompts.

mod authorization_code;
mod callback;
mod client;
mod device_code;
mod errors;
pub mod github_actions;
mod issuer;
pub mod jwt;
mod pkce;
mod token_response;

pub use authorization_code::{AuthorizationRequest, PendingAuthorization, parse_redirect};
pub use callback::CallbackListener;
pub use client::{OAuthClient, TokenTypeHint, https_url};
pub use device_code::DeviceAuthorization;
pub use issuer::{Issuer, normalize_issuer_url};
pub use pkce::random_string;
pub use token_response::{ServerClock, TokenResponse};
