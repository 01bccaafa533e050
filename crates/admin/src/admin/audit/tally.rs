//! Counting the tokens as they are listed. No token is kept: memory grows by a few counters for
//! each user, and by a hash for each kubecred login and each static token in use.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use kubecred_api::rancher::{TokenKind, TokenRecord};

use crate::admin::last_use::{Use, UsePeriod};
use crate::admin::lifetimes::{Lifetimes, lasts_over};
use crate::admin::logins::is_static;
use crate::admin::users::Users;

/// Programs are handed leases, so a lease with a longer life is a long-lived token by another name.
pub const LONG_LEASE: Duration = Duration::from_hours(24);

pub struct Tally {
    pub total: usize,
    pub unhashed: usize,
    pub by_user: HashMap<String, UserTally>,
    pub period: UsePeriod,
    hasher: RandomState,
}

/// One user's tokens. System tokens are left out, because `admin revoke` spares them.
#[derive(Default)]
pub struct UserTally {
    /// Ext tokens that name an owning object. They count as nothing else.
    pub with_owner: usize,
    pub stored: usize,
    pub leases: usize,
    pub long_leases: usize,
    pub never_expiring: usize,
    pub outliving_maximum: usize,
    pub unused: usize,
    pub with_unrecorded_use: usize,
    pub while_inactive: usize,
    /// The working static tokens that were used within the period, or have no recorded use.
    static_tokens: Vec<StaticToken>,
    /// Hashes of the ids of the tokens that kubecred logins began with.
    first_tokens: HashSet<u64>,
}

struct StaticToken {
    id_hash: u64,
    kind: TokenKind,
    has_recorded_use: bool,
}

impl Tally {
    pub fn new(period: UsePeriod) -> Self {
        Self { total: 0, unhashed: 0, by_user: HashMap::new(), period, hasher: RandomState::new() }
    }

    pub fn add(&mut self, mut token: TokenRecord, users: &Users, lifetimes: &Lifetimes) {
        users.classify(&mut token);
        self.period.observe(&token);
        self.total += 1;
        self.unhashed += usize::from(!token.is_hashed && !token.expired);
        let user = self.by_user.entry(token.user.clone()).or_default();
        if token.kind == TokenKind::System {
            return;
        }
        if token.has_owner {
            user.with_owner += 1;
            return;
        }
        user.stored += 1;
        user.leases += usize::from(token.kind == TokenKind::KubecredLease);
        let is_inactive = users.inactivity(&token).is_some();
        user.while_inactive += usize::from(is_inactive);
        user.first_tokens.extend(token.origin().map(|it| self.hasher.hash_one(it.first_token_id)));
        if !token.is_live() {
            return;
        }
        user.never_expiring += usize::from(token.ttl.is_none());
        user.outliving_maximum += usize::from(lifetimes.is_outlived_by(&token));
        let recent_use = self.period.use_of(&token);
        user.unused += usize::from(recent_use == Use::Unused);
        user.with_unrecorded_use += usize::from(recent_use == Use::Unrecorded);
        if token.kind == TokenKind::KubecredLease && lasts_over(&token, LONG_LEASE) {
            user.long_leases += 1;
        }
        let has_recorded_use = token.last_used.is_some();
        // Every server that has ext tokens records their use.
        let may_be_in_use =
            if has_recorded_use { recent_use == Use::Recent } else { !token.is_ext() };
        if is_static(&token) && may_be_in_use && !is_inactive {
            let id_hash = self.hasher.hash_one(token.id.as_str());
            user.static_tokens.push(StaticToken { id_hash, kind: token.kind, has_recorded_use });
        }
    }
}

impl UserTally {
    /// The kinds of the static tokens that are in use or, if the server records no use, that may be.
    /// A token that a kubecred login began with is left out, because its user has moved.
    pub fn used_outside_kubecred(&self, period: &UsePeriod) -> impl Iterator<Item = TokenKind> {
        let is_recorded = period.is_recorded_at_all();
        self.static_tokens
            .iter()
            .filter(move |token| token.has_recorded_use || !is_recorded)
            .filter(|token| !self.first_tokens.contains(&token.id_hash))
            .map(|token| token.kind)
    }
}
