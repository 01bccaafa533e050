//! Where kubecred's credentials come from.
//!
//! A source is one folder that implements [`Source`], and one line in [`SOURCES`]. It decides
//! nothing about time: the lifecycle says when to issue, check, roll and retire.

mod arguments;
mod cluster;
mod context;
pub mod http;
pub mod input;
mod jwt;
mod oauth;
pub mod oidc;
mod order;
mod person;
mod policy;
#[cfg(test)]
mod properties;
pub mod rancher;
pub mod service_account;
mod source;
mod wrap;

pub use arguments::{LifeArguments, Output, parse_duration, program, shell_words};
pub use cluster::ClusterApi;
pub use context::{
    Authentication, Context, Plugin, kubeconfig_files, kubeconfig_problem, load_kubeconfig,
};
pub use order::{Order, Placed};
pub use person::{Nobody, Person};
pub use policy::Policy;
pub use source::{Broker, Issued, Source, Work, token_id};

/// Every source, in the order of `kubecred --help`.
pub static SOURCES: &[&dyn Source] =
    &[&rancher::Rancher, &service_account::ServiceAccount, &oidc::Oidc, &wrap::Wrap];

/// The source that a [`Label`](kubecred_protocol::Label) names.
pub fn source_named(name: &str) -> Option<&'static dyn Source> {
    SOURCES.iter().copied().find(|source| source.name() == name)
}
