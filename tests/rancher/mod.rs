//! Rancher logins and leases, against the double.

mod api_keys;
mod browser;
mod clock_steps;
mod errors;
mod leases;
mod logins;
mod logout;
mod main_job;
mod prompts;
mod running_clients;
mod shim;
mod tokens;
mod trust;
