//! Rancher logins and leases, against the double.

mod api_keys;
mod browser;
mod clock_steps;
mod errors;
mod first_token;
mod habits;
pub mod hints;
mod leases;
mod logins;
mod logout;
mod main_job;
pub mod prompts;
mod refusals;
mod running_clients;
mod scopes;
mod shell_prompt;
mod shim;
mod standing;
mod time_limit;
mod tokens;
mod trust;
mod unconfirmed;
