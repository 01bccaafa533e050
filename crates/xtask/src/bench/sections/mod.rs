//! The benchmark's sections. To add one, write its module and give it a variant here.

mod admin;
mod clients;
mod cold;
mod compile;
mod edits;
mod idle;
mod kubectl;
mod load;
mod many;
mod prompt;
mod round_trips;
mod warm;

use anyhow::Result;

use super::installation::Builds;
use super::report::Report;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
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
    /// Warm calls and memory with 5,000 leases
    Many,
    /// The same as `many`, with a sealed store
    Sealed,
    /// Kubeconfig edits with 5,000 contexts, and with 500
    Edits,
    /// The requests, connections and round trips that Rancher sees
    Load,
    /// How k9s, kubectl proxy and client libraries fare while they keep running
    Clients,
    /// `admin audit` of 24,000 and 240,000 tokens in a real API server
    Admin,
}

impl Section {
    pub fn run(self, builds: &Builds, report: &mut Report) -> Result<()> {
        match self {
            Self::Warm => warm::run(builds, report),
            Self::Prompt => prompt::run(builds, report),
            Self::Kubectl => kubectl::run(builds, report),
            Self::Cold => cold::run(builds, report),
            Self::Idle => idle::run(builds, report),
            Self::Many => many::run_with_file_store(builds, report),
            Self::Sealed => many::run_with_sealed_store(builds, report),
            Self::Edits => edits::run(builds, report),
            Self::Load => load::run(builds, report),
            Self::Admin => admin::run(builds, report),
            Self::Clients => clients::run(builds, report),
        }
    }
}
