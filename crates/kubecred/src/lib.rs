//! The `kubecred` command: its subcommands, its prompts, and its client for the daemon.
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release.

mod admin_services;
mod cli;
mod client;
mod commands;
mod config;
mod confirmation;
mod exec_args;
mod exec_plugin;
mod export;
mod glob;
mod installation;
mod kubeconfig;
mod offered_login;
mod parallel;
mod rancher_contexts;
mod reviews;
mod selected_context;
mod supervisor;

use std::process::ExitCode;

use kubecred_console::{output, runtime};
use kubecred_login::terminal;
use kubecred_plugin::messages::print_error;

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    cli::run(&words).inspect_err(print_error).unwrap_or(ExitCode::FAILURE)
}
