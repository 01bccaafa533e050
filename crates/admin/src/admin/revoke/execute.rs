//! Carrying out a plan, in an order that lets an interrupted or failed run be repeated.

use std::cell::Cell;
use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use kubecred_api::rancher::{TokenKind, TokenRecord};
use kubecred_console::progress::Progress;
use kubecred_protocol::{Error, Result};

use super::plan::{Action, Plan, State};
use crate::admin::logins::Entry;
use crate::admin::target::Target;
use crate::api::LocalCluster;

/// Enough for a few hundred tokens a second, without crowding out Rancher's own requests.
pub const CONCURRENT_REQUESTS: usize = 8;
/// After this many failures in a row, the rest of that API's tokens are not tried.
const MAX_FAILURES_IN_A_ROW: usize = 8;

/// Each stage ends before the next begins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// A first token is found only through the descriptions of its login's other tokens. It goes
    /// first, so that an interrupted run can still find it.
    FirstTokens,
    /// These can create more tokens.
    LoginTokens,
    Others,
    /// No request works after this.
    OwnCredential,
}

impl Stage {
    const ALL: [Self; 4] =
        [Self::FirstTokens, Self::LoginTokens, Self::Others, Self::OwnCredential];

    fn of(entry: &Entry, credential_ids: &[String]) -> Self {
        match entry.record.kind {
            _ if credential_ids.contains(&entry.record.id) => Self::OwnCredential,
            _ if entry.is_first_token() => Self::FirstTokens,
            TokenKind::KubecredLogin => Self::LoginTokens,
            _ => Self::Others,
        }
    }
}

/// Leaves no token pending, unless the future is dropped.
pub async fn execute(plan: &mut Plan<'_>, target: &Target) {
    let (progress, credential_ids) =
        (Progress::new(plan.pending().count()), target.credential_ids());
    let action = plan.action;
    // For the v3 API and the ext API, which fail separately.
    let failures_in_a_row = &[Cell::new(0), Cell::new(0)];
    let Plan { entries, states, errors, .. } = plan;
    for stage in Stage::ALL {
        let failed = entries.iter().zip(&*states).filter(|(_, state)| **state == State::Failed);
        let failed_ids: HashSet<_> = failed.map(|(entry, _)| entry.record.id.as_str()).collect();
        let mut work = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            if states[index] != State::Pending || Stage::of(entry, &credential_ids) != stage {
                continue;
            }
            let first_token_id = entry.login().map(|login| login.first_token_id);
            if action == Action::Delete && first_token_id.is_some_and(|id| failed_ids.contains(id))
            {
                // This token must stay, so that the next run finds the first token again.
                states[index] = State::Failed;
                progress.advance(1);
            } else {
                work.push((index, &entry.record));
            }
        }
        let attempt = async |(index, token): (usize, &TokenRecord)| {
            let failures = &failures_in_a_row[usize::from(token.is_ext())];
            if failures.get() >= MAX_FAILURES_IN_A_ROW {
                return (index, None);
            }
            let result = apply(action, &target.cluster, &token.id).await;
            failures.set(if result.is_ok() { 0 } else { failures.get() + 1 });
            (index, Some(result))
        };
        let mut results = stream::iter(work).map(&attempt).buffer_unordered(CONCURRENT_REQUESTS);
        while let Some((index, result)) = results.next().await {
            states[index] = match result {
                Some(Ok(Outcome::Changed)) => State::Done,
                Some(Ok(Outcome::Gone)) => State::Gone,
                Some(Ok(Outcome::StillUnusable(error)) | Err(error)) => {
                    errors.add(error);
                    State::Failed
                }
                None => State::Failed,
            };
            progress.advance(1);
        }
    }
}

/// What the server confirmed about one token.
enum Outcome {
    Changed,
    /// The token that was to be disabled no longer exists.
    Gone,
    /// The token that was to be enabled does not work, although the server does.
    StillUnusable(Error),
}

async fn apply(action: Action, cluster: &LocalCluster, id: &str) -> Result<Outcome> {
    let unusable = |reason: &str| {
        let error = Error::permanent(format!("{id} will not work again: {reason}"));
        Outcome::StillUnusable(error.hint("its user needs a new token"))
    };
    Ok(match action {
        Action::Delete => cluster.delete_token(id).await.map(|()| Outcome::Changed)?,
        Action::Disable => match cluster.set_token_enabled(id, false).await? {
            Some(_) => Outcome::Changed,
            None => Outcome::Gone,
        },
        Action::Enable => match cluster.set_token_enabled(id, true).await? {
            Some(token) if token.expired => unusable("it has expired"),
            Some(_) => Outcome::Changed,
            None => unusable("it has been deleted"),
        },
    })
}
