//! Deleting the tokens of an entry in the revocation queue.
//!
//! Tokens are deleted by id. Rancher's list only finds extra ones: a token whose reply was lost, or
//! one that another process made with an exported token.

use std::collections::HashSet;

use async_trait::async_trait;
use kubecred_api::http::retry_transient;
use kubecred_api::rancher::{Bearer, Deleted, RancherClient, TokenRecord};
use kubecred_protocol::{
    Error, ErrorKind, Result, Revocation, RevocationAttempt, RevocationReason, Timestamp,
    TokenToRevoke,
};
use tokio::sync::Mutex;

use super::stored_login::StoredRancherLogin;
use crate::{RevokeLogin, TaskContext};

/// If Rancher refuses this many leases too, it is refusing their user.
const MAX_LEASES_TRIED: usize = 3;

/// The text that marks an export's token. In the description it follows the login's first token id.
pub fn export_mark(export_id: &str) -> String {
    format!(", export {export_id}")
}

pub struct RancherRevoker;

#[async_trait]
impl RevokeLogin for RancherRevoker {
    async fn revoke(
        &self,
        context: &TaskContext,
        attempt: &mut RevocationAttempt,
    ) -> Result<Revocation> {
        let stored = StoredRancherLogin::decode(context)?;
        // kubecred creates no tokens with a scoped API key.
        if stored.only_cluster.is_some() {
            return Ok(Revocation::Revoked(0));
        }
        let login = context.login()?;
        // An API key that the user supplied is deleted only when `--rotate` has replaced it.
        let is_rotated =
            attempt.reason == RevocationReason::Renewed && stored.rotation_ttl.is_some();
        if !stored.created_by_kubecred && !is_rotated {
            attempt.tokens.retain(|token| token.id != login.id);
        }
        if let Some(id) = &stored.undeleted_token_id
            && attempt.reason.ends_login()
        {
            add_token(&mut attempt.tokens, TokenToRevoke::new(id, login.expires_at));
        }
        let unscoped_leases =
            attempt.tokens.iter().filter(|token| token.secret.is_some()).cloned().collect();
        let is_unused =
            attempt.reason == RevocationReason::Discarded || login.replacement.is_some();
        let discards_login = is_unused && attempt.tokens.iter().any(|token| token.id == login.id);
        let mut deletion = Deletion { stored, context, attempt, unscoped_leases, count: 0 };
        if !context.is_job_daemon && !discards_login {
            return deletion.run().await;
        }
        // A job's daemon exits with the job, so it cannot try again later. Any job that logs in with
        // a password discards a login, and its machine may not last either.
        let deletion = Mutex::new(deletion);
        retry_transient(|| async { deletion.lock().await.run().await }).await
    }
}

struct Deletion<'a> {
    stored: StoredRancherLogin,
    context: &'a TaskContext,
    attempt: &'a mut RevocationAttempt,
    /// The entry's unscoped leases. If they were exported, other tokens may have been made with them.
    unscoped_leases: Vec<TokenToRevoke>,
    /// How many tokens Rancher has deleted.
    count: usize,
}

impl Deletion<'_> {
    /// Tries each bearer until one finishes the entry. An outage would stop the others too.
    async fn run(&mut self) -> Result<Revocation> {
        let anonymous = self.stored.anonymous_client(self.context)?;
        let mut errors = Vec::new();
        for bearer in self.bearers() {
            match self.run_as(&anonymous.with_bearer(&bearer)).await {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => errors.push(error),
                finished => return finished,
            }
        }
        if self.attempt.tokens.is_empty() && !self.needs_search() {
            return Ok(Revocation::Revoked(self.count));
        }
        // A bearer that Rancher accepted has the more useful error.
        errors.sort_by_key(|error| error.kind == ErrorKind::LoginEnded);
        Err(errors.into_iter().next().unwrap_or_else(StoredRancherLogin::missing_job_key))
    }

    /// The tokens that may be able to authenticate, the likeliest first.
    fn bearers(&self) -> Vec<Bearer> {
        let own = self.stored.bearer_or_job_key(self.context);
        let current = self.attempt.current_login.as_deref().and_then(StoredRancherLogin::of);
        let current = current.and_then(|stored| stored.bearer);
        // An entry that does not end its login may have a token that has since been replaced.
        let logins = if self.attempt.reason.ends_login() { [own, current] } else { [current, own] };
        let secrets = self.unscoped_leases.iter().rev().filter_map(|token| token.secret.as_ref());
        let leases = secrets.filter_map(|secret| Bearer::parse(secret.expose()).ok());
        let mut bearers: Vec<_> = logins.into_iter().flatten().collect();
        bearers.dedup();
        bearers.extend(leases.take(MAX_LEASES_TRIED));
        bearers
    }

    /// The client's own token goes last, because it authenticates the other requests.
    async fn run_as(&mut self, client: &RancherClient) -> Result<Revocation> {
        let (mut deleted, search) = self.delete_and_search(client).await;
        let search_error = match search {
            Ok((extras, partial)) => {
                if deleted.is_ok() {
                    deleted = self.delete_others(client, extras).await;
                }
                partial
            }
            Err(error)
                if error.kind == ErrorKind::LoginEnded && !self.attempt.tokens.is_empty() =>
            {
                return Err(error);
            }
            Err(error) => Some(error),
        };
        if let Err(error) = &deleted
            && !self.can_finish_without(client, error)
        {
            return Err(error.clone());
        }
        if let Some(error) = &search_error
            && self.needs_search()
        {
            // The next attempt finds the tokens that were made with these by their ids.
            for lease in &self.unscoped_leases {
                add_token(&mut self.attempt.tokens, lease.clone());
            }
            return Err(error.clone().context("cannot look for further tokens"));
        }
        if self.attempt.tokens.iter().any(|token| token.id == client.bearer_id()) {
            self.count += usize::from(client.delete_bearer_token().await?);
            self.attempt.tokens.retain(|token| token.id != client.bearer_id());
        }
        deleted?;
        Ok(match search_error {
            None => Revocation::Revoked(self.count),
            Some(error) => {
                let remainder = format!(
                    "Rancher did not list every token ({}), so any that kubecred has no record of \
                     are left to expire.",
                    error.message
                );
                Revocation::Partial { count: self.count, remainder }
            }
        })
    }

    /// Whether the client's own token may go, although `error` has left other tokens. That is so if
    /// it could never delete them, or if they can delete themselves.
    fn can_finish_without(&self, client: &RancherClient, error: &Error) -> bool {
        let mut left = self.attempt.tokens.iter().filter(|token| token.id != client.bearer_id());
        left.all(|token| {
            client.uses_other_token_api(&token.id)
                && (error.kind == ErrorKind::Permanent || token.secret.is_some())
        })
    }

    /// Whether somebody may hold an extra token, or the search is the entry's whole purpose.
    fn needs_search(&self) -> bool {
        match self.attempt.reason {
            RevocationReason::ExportEnded(_) => !self.unscoped_leases.is_empty(),
            RevocationReason::RepliesLost(_) => true,
            _ => false,
        }
    }

    async fn delete_and_search(&mut self, client: &RancherClient) -> (Result<()>, Result<Found>) {
        let search = Search {
            client,
            context: self.context,
            reason: self.attempt.reason.clone(),
            known: self.attempt.tokens.iter().map(|token| token.id.clone()).collect(),
        };
        if self.needs_search() {
            // Until an exported token is deleted, more tokens can be made with it.
            let deleted = self.delete_others(client, Vec::new()).await;
            return (deleted, search.run().await);
        }
        tokio::join!(self.delete_others(client, Vec::new()), search.run())
    }

    /// Deletes `extras`, and the entry's tokens other than the client's own. Each of Rancher's two
    /// token APIs can fail or refuse while the other works, so each stops at its own first error.
    async fn delete_others(
        &mut self,
        client: &RancherClient,
        extras: Vec<TokenToRevoke>,
    ) -> Result<()> {
        self.attempt.tokens.extend(extras);
        let ids = self.attempt.tokens.iter().map(|token| token.id.clone());
        let ids = ids.filter(|id| id != client.bearer_id());
        let (of_other_api, of_own_api) = ids.partition(|id| client.uses_other_token_api(id));
        let results =
            tokio::join!(client.delete_tokens(of_own_api), client.delete_tokens(of_other_api));
        let mut outcome = Ok(());
        for Deleted { gone, count, result } in <[_; 2]>::from(results) {
            self.attempt.tokens.retain(|token| !gone.contains(&token.id));
            self.count += count;
            outcome = outcome.and(result);
        }
        outcome
    }
}

/// The extra tokens, and the error of a token API that could not be listed.
type Found = (Vec<TokenToRevoke>, Option<Error>);

/// A search of Rancher's list for tokens that belong to an entry, but are not in it.
struct Search<'a> {
    client: &'a RancherClient,
    context: &'a TaskContext,
    reason: RevocationReason,
    known: HashSet<String>,
}

impl Search<'_> {
    async fn run(self) -> Result<Found> {
        let (mut listed, ext_error) = self.list().await?;
        match &self.reason {
            RevocationReason::LoggedOut => {
                listed.retain(|token| token.belongs_to_chain(&self.context.chain_id));
            }
            RevocationReason::ExportEnded(id) => {
                let mark = export_mark(id) + ",";
                listed.retain(|token| {
                    token.origin().is_some_and(|origin| {
                        token.description.contains(&mark)
                            || self.known.contains(origin.first_token_id)
                    })
                });
            }
            RevocationReason::RepliesLost(marks) => {
                listed.retain(|token| marks.contains(&token.description));
            }
            RevocationReason::Renewed
            | RevocationReason::Superseded
            | RevocationReason::Discarded => {}
        }
        let login_id = &self.context.login()?.id;
        let extras =
            listed.iter().filter(|token| !self.known.contains(&token.id) && token.id != *login_id);
        let to_revoke = |token: &TokenRecord| {
            let expires_at = token.expires().map(|time| Timestamp(time.as_millisecond()));
            TokenToRevoke::new(&token.id, expires_at)
        };
        Ok((extras.map(to_revoke).collect(), ext_error))
    }

    async fn list(&self) -> Result<(Vec<TokenRecord>, Option<Error>)> {
        let user = &self.context.login()?.identity;
        let is_one_api_enough = match self.reason {
            RevocationReason::RepliesLost(_) => true,
            // Only an earlier login or an ext bearer can have made ext tokens.
            RevocationReason::LoggedOut => {
                self.context.is_job_daemon && !self.client.has_ext_bearer()
            }
            RevocationReason::ExportEnded(_) => !self.client.has_ext_bearer(),
            RevocationReason::Renewed
            | RevocationReason::Superseded
            | RevocationReason::Discarded => return Ok((Vec::new(), None)),
        };
        if is_one_api_enough {
            return Ok((self.client.list_tokens_of_own_api(user).await?, None));
        }
        self.client.list_tokens(user).await
    }
}

fn add_token(tokens: &mut Vec<TokenToRevoke>, token: TokenToRevoke) {
    if !tokens.iter().any(|queued| queued.id == token.id) {
        tokens.push(token);
    }
}
