//! Whose API keys a lower maximum life will hit.

use std::collections::HashMap;
use std::time::Duration;

use kubecred_api::rancher::TokenKind;
use kubecred_api::rancher::settings::{MAX_TTL, Setting};
use kubecred_console::output::{count, duration};
use kubecred_protocol::Result;

use crate::admin::lifetimes::{Lifetimes, as_argument, lasts_over};
use crate::admin::target::Target;
use crate::admin::users::{UserCount, Users, summarize};

#[derive(Default)]
pub struct AffectedKeys {
    /// `None` unless the change lowers the maximum, and every token could be read.
    pub owners: Option<Vec<UserCount>>,
    pub effects: Vec<String>,
}

pub async fn find(target: &Target, lifetimes: &Lifetimes, new: &Setting) -> AffectedKeys {
    let is_lower = |limit: &Duration| lifetimes.limit(MAX_TTL).is_none_or(|old| *limit < old);
    let (MAX_TTL, Some(limit)) = (new.id.as_str(), new.limit().filter(is_lower)) else {
        return AffectedKeys::default();
    };
    match owners_of_longer_keys(target, limit).await {
        Ok(owners) => {
            AffectedKeys { effects: describe(&owners, limit, target), owners: Some(owners) }
        }
        // Changing a setting needs no right to list tokens.
        Err(error) => AffectedKeys {
            owners: None,
            effects: vec![format!("Cannot tell whose API keys this will hit: {error}")],
        },
    }
}

async fn owners_of_longer_keys(target: &Target, limit: Duration) -> Result<Vec<UserCount>> {
    let users = Users::load(&target.cluster).await?;
    let mut counts = HashMap::<String, usize>::new();
    let listing = target.visit_tokens(|mut token| {
        users.classify(&mut token);
        if token.kind == TokenKind::ApiKey && users.can_use(&token) && lasts_over(&token, limit) {
            *counts.entry(token.user).or_default() += 1;
        }
    });
    if let Some(ext_error) = listing.await? {
        return Err(ext_error);
    }
    Ok(users.ranked(counts.iter().map(|(id, count)| (id.as_str(), *count))))
}

fn describe(owners: &[UserCount], limit: Duration, target: &Target) -> Vec<String> {
    if owners.is_empty() {
        return vec!["No working API key has a longer life.".into()];
    }
    let keys = count(owners.iter().map(|owner| owner.count).sum(), "API key");
    let filters = ["--kind", TokenKind::ApiKey.name(), "--lasts-over", &as_argument(Some(limit))];
    vec![
        format!(
            "This hits {keys} with a longer life, whose successors must be replaced every {}: {}.",
            duration(limit),
            summarize(owners)
        ),
        format!("To list them: {}", target.command("tokens", &filters)),
        "A key in a CI variable cannot renew itself. Give the job a local user's password \
         instead, in KUBECRED_RANCHER_USERNAME and KUBECRED_RANCHER_PASSWORD."
            .into(),
    ]
}
