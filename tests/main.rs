//! End-to-end tests with the real binaries and real clients.
#![cfg(unix)]

mod admin;
mod azure;
mod choices;
mod clients;
mod daemon;
#[cfg(target_os = "linux")]
mod desktop;
mod doctor;
mod export;
mod faults;
mod guard;
mod history;
mod jobs;
mod kubeconfig;
mod login_flows;
mod manual;
mod network;
mod oidc;
mod rancher;
mod released;
#[cfg(target_os = "linux")]
mod sandbox;
mod service_account;
mod support;
mod wrap;
