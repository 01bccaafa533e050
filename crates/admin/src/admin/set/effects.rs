//! What a changed setting will mean for the server's users.

use kubecred_api::rancher::settings::{
    DEFAULT_TTL, GENERATE_TOKEN, KUBECONFIG_MAX_TTL, KUBECONFIG_TTL, MAX_TTL, SESSION_TTL, Setting,
};
use kubecred_console::output::duration;

use crate::admin::lifetimes::{HASHING_BREAKS_ISSUER, Lifetimes};
use crate::admin::target::Target;

pub fn of_hashing() -> Vec<String> {
    vec![
        "Rancher will replace each token's stored secret with a hash. Tokens keep working.".into(),
        HASHING_BREAKS_ISSUER.into(),
        "Warning: this cannot be undone. Back up Rancher first.".into(),
    ]
}

pub fn of_setting(target: &Target, lifetimes: &Lifetimes, new: &Setting) -> Vec<String> {
    if new.id == GENERATE_TOKEN {
        return of_generate_token(target, new);
    }
    let mut effects = vec![of_lifetime(lifetimes, new)];
    if new.id == KUBECONFIG_TTL
        && let Some(limit) = new.limit()
        && !lifetimes.is_unreadable(SESSION_TTL)
    {
        effects.push(match lifetimes.limit(SESSION_TTL) {
            Some(session) if session <= limit => {
                format!("kubecred's users will log in again every {}.", duration(limit))
            }
            Some(session) => format!(
                "kubecred will renew a login's token for up to {}, the life of a dashboard session.",
                duration(session)
            ),
            None => "kubecred will renew a login's token for as long as it is used.".into(),
        });
    }
    // `admin set` has refused every contradiction of this setting but an idle time above it.
    for found in lifetimes.contradictions(Some(new)).iter().filter(|it| it.ceiling_name == new.id) {
        let (what, command) = (found.describe("will be"), found.command_to_lower(target));
        effects.push(format!("{what}. To lower it: {command}"));
    }
    let mut existing = "Existing tokens keep their lifetimes.".to_owned();
    if [MAX_TTL, KUBECONFIG_MAX_TTL].contains(&new.id.as_str()) && new.limit().is_some() {
        let command = target.command("tokens", &["--outlives-maximum"]);
        existing = format!("{existing} To list those above the maximum: {command}");
    }
    effects.push(existing);
    effects
}

fn of_lifetime(lifetimes: &Lifetimes, new: &Setting) -> String {
    let (subject, limited, unlimited) = match new.id.as_str() {
        KUBECONFIG_TTL => (
            "The token of a new downloaded kubeconfig or command-line login",
            "will expire after",
            "will never expire",
        ),
        KUBECONFIG_MAX_TTL => ("A new kubeconfig token", "will last at most", "may last for ever"),
        MAX_TTL if lifetimes.kubeconfig_ceiling() == MAX_TTL => {
            ("A new API key or kubeconfig token", "will last at most", "may last for ever")
        }
        MAX_TTL => ("A new API key", "will last at most", "may last for ever"),
        DEFAULT_TTL => {
            ("A new API key that asks for no lifetime", "will expire after", "will never expire")
        }
        SESSION_TTL => {
            ("A new dashboard session or rolling login", "will end after", "will have no fixed end")
        }
        _ => {
            ("A dashboard session or new rolling login", "will end if unused for", "may go unused")
        }
    };
    match new.limit() {
        Some(limit) => format!("{subject} {limited} {}.", duration(limit)),
        None => format!("{subject} {unlimited}."),
    }
}

fn of_generate_token(target: &Target, new: &Setting) -> Vec<String> {
    if new.value == "true" {
        return vec!["Each downloaded kubeconfig will hold a new token.".into()];
    }
    vec![
        "A downloaded kubeconfig will hold no token, so its user needs kubecred or Rancher's CLI."
            .into(),
        "A script that downloads a kubeconfig for its token will stop working.".into(),
        format!(
            "Earlier downloads work until their tokens expire. To list those: {}",
            target.command("tokens", &["--kind", "kubeconfig"])
        ),
    ]
}
