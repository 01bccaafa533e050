//! What `status` says about guarded logins.

use kubecred_protocol::{Label, LoginStatus, Status};
use kubecred_sources::{DEFAULT_ACCOUNT, Policy};

use crate::client::{configured_patterns, guarded_clusters};
use crate::config::Config;

/// The patterns of the login's own guard, and those of the machine's policy.
pub fn patterns(login: &LoginStatus) -> Vec<String> {
    let Some(mut patterns) = login.confirm.clone() else { return Vec::new() };
    // A policy file that cannot be read fails every call, with an error that says so.
    let policy = Policy::load().unwrap_or_default();
    patterns.extend(policy.confirm().map(|(pattern, _)| pattern.to_owned()));
    patterns.sort();
    patterns.dedup();
    patterns
}

pub fn lines(status: &Status, config: Option<&Config>) -> Vec<String> {
    let mut lines = Vec::new();
    if status.is_locked {
        lines.push(
            "Locked: each use of your logins needs approval, until `kubecred unlock`.".into(),
        );
    }
    for login in status.logins.iter().filter(|login| login.confirm.is_some()) {
        let (name, patterns) = (name(&login.label), patterns(login));
        if !patterns.is_empty() {
            let clusters = guarded_clusters(&patterns);
            lines.push(format!(
                "The login to {name} is guarded: you are asked before a program uses {clusters}."
            ));
        }
        let configured = config.map(|config| configured_patterns(config, &login.label));
        if configured.unwrap_or_default().iter().any(|pattern| !patterns.contains(pattern)) {
            lines.push(format!(
                "note: the `confirm` in config.toml applies to {name} from its next login"
            ));
        }
    }
    lines
}

fn name(Label { server, account, .. }: &Label) -> String {
    if account == DEFAULT_ACCOUNT {
        server.clone()
    } else {
        format!("{server} (account {account})")
    }
}
