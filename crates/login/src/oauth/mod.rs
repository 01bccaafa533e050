//! The OAuth grants that involve a browser. OIDC and Rancher logins use them.

mod authorization_code;
mod browser_login;
mod callback;
mod device_code;
mod pkce;

pub use authorization_code::AuthorizationRequest;
pub use browser_login::BrowserLogin;
pub use callback::CallbackListener;
