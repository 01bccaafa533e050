//! The types that kubecred's plugin, command and daemon share, and the socket between them.
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release. `kubecred-exec` links it, so its dependencies stay light.

#[cfg(feature = "caller")]
mod connection;
pub mod desktop;
mod envelope;
mod error;
mod exec_credential;
mod glob;
pub mod history;
mod invocation;
mod key;
mod label;
mod lease;
mod login;
mod paths;
pub mod requests;
mod revocation;
mod scope;
mod secret;
mod status;
mod timestamp;
pub mod variables;

#[cfg(feature = "caller")]
pub use connection::{Connection, ConnectionError};
pub use envelope::{
    HEARTBEAT_INTERVAL, Line, MAX_REQUEST_SIZE, RequestEnvelope, ResponseEnvelope, SILENCE_TIMEOUT,
    Version,
};
pub use error::{Component, Error, ErrorKind, Result, file_error, printable, printable_json};
pub use exec_credential::{ApiVersion, ClusterInfo, Credential, ExecCredential, ExecInfo};
pub use glob::matches_glob;
pub use invocation::{Capabilities, Invocation};
pub use key::{Key, KeyBuilder};
pub use label::{Details, Label, Selection};
pub use lease::{
    BatchValidity, Exported, ExportedLease, Issued, IssuedIn, Lease, LeaseSpec, Validity,
};
pub use login::{Login, LoginDefaults, LoginKey, Replacement, RollingLimits};
pub use paths::{Paths, expand_home, path_variable};
pub use revocation::{
    NewRevocation, Revocation, RevocationAttempt, RevocationReason, TokenToRevoke,
};
pub use scope::{CLUSTER_ID_DETAIL, CLUSTER_NAME_DETAIL, Scope};
pub use secret::Secret;
pub use status::{
    DaemonStatus, FailureStatus, LeaseStatus, LoginEnd, LoginState, LoginStatus, Status, StoreKind,
};
pub use timestamp::Timestamp;
