//! Asking for an OIDC client's secret.

use kubecred_protocol::{Result, Secret};
use kubecred_sources::oidc::CLIENT_SECRET_VARIABLE;

use crate::Prompter;

pub fn prompt_for_client_secret(client_id: &str, prompter: &dyn Prompter) -> Result<Secret> {
    let secret = prompter.ask_secret(&format!("Secret of client {client_id}"));
    secret.map_err(|error| error.hint(format!("set {CLIENT_SECRET_VARIABLE}, or use a terminal")))
}
