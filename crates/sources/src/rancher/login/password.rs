//! Local, Active Directory, `OpenLDAP` and `FreeIPA` logins.

use kubecred_protocol::{Kind, Problem, Secret};
use serde_json::json;

use super::providers::Provider;
use super::{Given, LoginPlan};
use crate::Person;
use crate::rancher::api::Api;
use crate::rancher::tokens::Token;

/// As many as ssh allows, and fewer than lock an account.
const TRIES: usize = 3;

pub async fn by_password(
    api: &Api,
    provider: &Provider,
    username: &str,
    password: &Secret,
) -> Result<Token, Problem> {
    let proof = json!({"username": username, "password": password});
    api.log_in(provider, proof, password).await.map_err(|problem| match problem.kind {
        Kind::PasswordRejected => Problem {
            message: format!("wrong user name or password: {}", problem.message),
            ..problem.hint(format!("check both, and that `{}` is your provider", provider.id))
        },
        _ => problem,
    })
}

/// Asks for what the plan lacks, and returns the user name with the token.
pub(super) async fn converse(
    plan: &LoginPlan<'_>,
    api: &Api,
    provider: &Provider,
    remembered: Option<&String>,
    person: &dyn Person,
) -> Result<(String, Token), Problem> {
    if plan.given.is_none() {
        person.tell(&format!("Logging in to {} ({}).", api.server, provider.id));
    }
    let username = match (&plan.username, remembered) {
        (Some(username), _) => username.trim().to_owned(),
        (None, Some(username)) if plan.as_before || plan.given.is_some() => username.clone(),
        _ if person.is_present() => person.ask("Username", remembered.map(String::as_str))?,
        _ => return Err(Problem::lasting("no user name was given").hint("add --username NAME")),
    };
    if let Some(Given::Password(password)) = &plan.given {
        let token = by_password(api, provider, &username, password).await?;
        return Ok((username, token));
    }
    let mut rejected: Vec<(Secret, Problem)> = Vec::new();
    loop {
        let password = person.ask_secret(&format!("Password for {username}"))?;
        // A rejected password is never sent twice.
        let result = match rejected.iter().find(|(earlier, _)| *earlier == password) {
            Some((_, problem)) => Err(problem.clone()),
            None => by_password(api, provider, &username, &password).await,
        };
        match result {
            Err(problem)
                if problem.kind == Kind::PasswordRejected && rejected.len() + 1 < TRIES =>
            {
                person.tell("Wrong password. Try again, or for another user name press Ctrl-C and run `kubecred login`.");
                rejected.push((password, problem));
            }
            result => return Ok((username, result?)),
        }
    }
}
