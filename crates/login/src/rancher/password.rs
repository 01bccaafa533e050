//! Prompting for the password of a local, Active Directory, `OpenLDAP` or `FreeIPA` user.

use kubecred_api::rancher::{Provider, RancherClient, Token};
use kubecred_protocol::{Error, ErrorKind, Result, Secret};

use crate::Prompter;

/// As many as ssh allows, and too few to lock an account.
const MAX_ATTEMPTS: usize = 3;

pub async fn prompt_and_log_in(
    client: &RancherClient,
    provider: &Provider,
    username: &str,
    prompter: &dyn Prompter,
) -> Result<Token> {
    let mut rejected: Vec<(Secret, Error)> = Vec::new();
    loop {
        let password = prompter.ask_secret(&format!("Password for {username}"))?;
        // A rejected password is never sent twice.
        let result = match rejected.iter().find(|(earlier, _)| *earlier == password) {
            Some((_, error)) => Err(error.clone()),
            None => client.log_in_with_password(provider, username, &password).await,
        };
        let may_retry = rejected.len() + 1 < MAX_ATTEMPTS;
        match result {
            Err(error) if error.kind == ErrorKind::PasswordRejected && may_retry => {
                prompter.show(
                    "Wrong password. Try again, or for another user name press Ctrl-C and run \
                     `kubecred login`.",
                );
                rejected.push((password, error));
            }
            result => return result,
        }
    }
}
