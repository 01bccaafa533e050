//! Where kubecred's credentials come from.
//!
//! A [`Source`] parses an invocation into a [`CredentialRequest`], which carries the code that
//! logs in, issues a lease and checks it. A source decides nothing about time: the lifecycle says
//! when to issue, check, renew and revoke. A new source is one folder and one line in
//! [`Sources::new`].
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release.

mod account;
mod caller;
mod file_version;
mod flags;
pub mod input;
pub mod kube_context;
pub mod oidc;
mod operations;
mod output;
mod policy;
mod policy_checks;
#[cfg(test)]
mod properties;
pub mod rancher;
mod registry;
mod request;
pub mod service_account;
mod shell;
mod source;
mod task_context;
mod wrap;

pub use account::{DEFAULT_ACCOUNT, JOB_ACCOUNT, parse_account};
pub use caller::{CallerSettings, network_config};
pub use flags::{CommonFlags, LONGEST_DURATION, Output, parse_duration, parse_flags};
pub use operations::{
    CheckBatch, CheckLease, InteractiveLogin, IssueLease, RenewLogin, RevokeLogin, UnattendedLogin,
    VerifyLogin,
};
pub use policy::{Feature, Policy};
pub use registry::{SourceQuery, Sources};
pub use request::{CredentialRequest, IssueMethod, LoginMethod, Parent};
pub use shell::shell_words;
pub use source::{ContextId, ParseContext, ParseRequest, Source};
pub use task_context::{
    ParentCredentials, RUN_TOKEN_LIFETIME, RevocationQueue, TaskContext, to_json, token_id,
};
pub use wrap::{ASSUMED_EXPIRY_DETAIL, PRINTS_V1_DETAIL, WrappedPlugin};
