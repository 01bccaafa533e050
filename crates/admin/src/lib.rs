//! The commands `kubecred admin` and `kubecred keys`. Both are ordinary Kubernetes clients, which
//! reach the daemon, the terminal and exec plugins only through [`services::Services`].
//!
//! This crate is internal to the `kubecred` program: its items may change in any release.

pub mod admin;
mod api;
pub mod keys;
pub mod services;
