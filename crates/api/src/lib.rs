//! Clients for the servers that kubecred talks to. They know nothing of leases or the daemon.
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release.

pub mod http;
pub mod kubernetes;
pub mod oauth;
pub mod rancher;
