//! Where an OIDC client's secret comes from: a flag, a variable, a file or a prompt.

use kubecred_protocol::{Invocation, Result, Secret};

use crate::{Prompter, input};

const VARIABLE: &str = "KUBECRED_OIDC_CLIENT_SECRET";

/// The value of `--oidc-client-secret`, or else of the variable or its file.
pub fn client_secret(flag: Option<Secret>, invocation: &Invocation) -> Result<Option<Secret>> {
    match flag {
        Some(secret) if !secret.expose().is_empty() => Ok(Some(secret)),
        _ => input::secret_variable(invocation, VARIABLE),
    }
}

pub fn prompt_for_client_secret(client_id: &str, prompter: &dyn Prompter) -> Result<Secret> {
    let secret = prompter.ask_secret(&format!("Secret of client {client_id}"));
    secret.map_err(|error| error.hint(format!("set {VARIABLE}, or use a terminal")))
}
