//! What kubecred's plugin, command and daemon say to each other, and where they meet.
//!
//! `kubecred-exec` links this crate, so its dependencies stay light.

mod call;
mod connection;
mod environment;
mod exec_credential;
mod grant;
mod key;
mod message;
mod moment;
mod places;
mod problem;
mod secret;
mod status;
pub mod sys;
mod terms;
pub mod variables;

pub use call::Call;
pub use connection::{Connection, HEARTBEAT, REQUEST_LIMIT, Unanswered};
pub use exec_credential::{ApiVersion, ClusterInfo, Credential, ExecCredential, ExecInfo};
pub use grant::{Details, Label, Lease, Login, Rolling};
pub use key::{Key, KeyBuilder};
pub use message::{
    Answer, Ask, Asker, Delivery, Greeting, LoggedOut, Memory, PROTOCOL, Reply, Request, Selection,
};
pub use moment::Moment;
pub use places::Places;
pub use problem::{Kind, Problem, printable};
pub use secret::Secret;
pub use status::{
    DaemonStatus, FailureStatus, LeaseStatus, LoginState, LoginStatus, Status, StoreKind,
};
pub use terms::{Basis, Retirement, Verdict, Worker};
