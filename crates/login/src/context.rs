//! What a login gets from the command that runs it.

use kubecred_api::http::HttpPool;
use kubecred_protocol::{Invocation, LoginDefaults};
use kubecred_sources::RevocationQueue;

use crate::{Prompter, WindowOpener};

pub struct LoginContext<'a> {
    pub http: &'a HttpPool,
    /// The caller's variables and working directory.
    pub invocation: &'a Invocation,
    pub defaults: &'a LoginDefaults,
    pub prompter: &'a dyn Prompter,
    pub windows: &'a WindowOpener,
    pub revocations: &'a dyn RevocationQueue,
}
