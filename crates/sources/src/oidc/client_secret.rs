//! Where an OIDC client's secret comes from: a flag, a variable or a file.

use kubecred_protocol::{Invocation, Result, Secret};

use crate::input;

pub const CLIENT_SECRET_VARIABLE: &str = "KUBECRED_OIDC_CLIENT_SECRET";

/// The value of `--oidc-client-secret`, or else of the variable or its file.
pub fn client_secret(flag: Option<Secret>, invocation: &Invocation) -> Result<Option<Secret>> {
    match flag {
        Some(secret) if !secret.expose().is_empty() => Ok(Some(secret)),
        _ => input::secret_variable(invocation, CLIENT_SECRET_VARIABLE),
    }
}
