//! The login flows that work at every Rancher provider: `window`, `issuer` and `paste`.

mod choice;
mod issuer;
mod scene;
#[cfg(target_os = "linux")]
mod window;
#[cfg(target_os = "linux")]
mod window_accounts;
#[cfg(target_os = "linux")]
mod window_failures;
#[cfg(target_os = "linux")]
mod window_policies;
#[cfg(target_os = "linux")]
pub mod window_scene;
#[cfg(target_os = "linux")]
mod window_trust;
