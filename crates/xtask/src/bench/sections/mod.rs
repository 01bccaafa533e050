//! The benchmark's sections. To add one, write its module and give it a variant here.

mod admin;
mod clients;
mod cold;
mod commands;
mod compile;
mod config;
mod edits;
mod fleet;
mod idle;
mod kubectl;
mod load;
mod many;
mod prompt;
mod round_trips;
mod warm;

use anyhow::Result;
use clap::ValueEnum;

use super::concurrent::Busy;
use super::installation::Builds;
use super::report::Report;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Section {
    /// A call for a token that the daemon holds
    Warm,
    /// `status --short`, which a shell prompt runs
    Prompt,
    /// A kubectl request to a real API server
    Kubectl,
    /// The first call, which starts the daemon
    Cold,
    /// An idle daemon's wake-ups and memory
    Idle,
    /// Warm calls and memory with 5,000 leases, in a file store and in a sealed one
    Many,
    /// Kubeconfig edits with 5,000 contexts, and with 500
    Edits,
    /// Reading a `config.toml` with 25,000 servers, and with 2,500
    Config,
    /// `export`, `doctor --all` and `sync` with 100 and 1,000 contexts
    Fleet,
    /// Every command with 100 and 1,000 contexts, and with latency
    Commands,
    /// The CPU time of an export's renewals, with 40 and 400 contexts
    Renewals,
    /// The requests and connections that Rancher sees
    Load,
    /// The round trips of a new token, a login and a job
    RoundTrips,
    /// How k9s, kubectl proxy and client libraries fare while they keep running
    Clients,
    /// `admin audit` of 24,000 and 240,000 tokens in a real API server
    Admin,
}

impl Section {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no section is hidden").get_name().to_owned()
    }

    /// Whether the section's figures stay right while other such sections run.
    pub fn mostly_waits(self) -> bool {
        matches!(self, Self::Idle | Self::Renewals | Self::Load | Self::Clients)
    }

    /// A section that mostly waits has `busy` until it returns, or until it only sleeps.
    pub fn run(self, builds: &Builds, report: &mut Report, busy: Option<Busy>) -> Result<()> {
        match self {
            Self::Warm => warm::run(builds, report),
            Self::Prompt => prompt::run(builds, report),
            Self::Kubectl => kubectl::run(builds, report),
            Self::Cold => cold::run(builds, report),
            Self::Idle => idle::run(builds, report, busy),
            Self::Many => many::run(builds, report),
            Self::Edits => edits::run(builds, report),
            Self::Config => config::run(builds, report),
            Self::Fleet => fleet::run(builds, report),
            Self::Commands => commands::run(builds, report),
            Self::Renewals => fleet::run_renewals(builds, report),
            Self::Load => load::run(builds, report, busy),
            Self::RoundTrips => round_trips::run(builds, report),
            Self::Admin => admin::run(builds, report),
            Self::Clients => clients::run(builds, report),
        }
    }
}
