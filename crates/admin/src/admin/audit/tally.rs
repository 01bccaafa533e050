//! Counting the tokens as they are listed. No token is kept: memory grows by a few counters for
//! each user, and by eight bytes for each kubecred login and each kubeconfig token in use.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use kubecred_api::rancher::{TokenKind, TokenRecord};

use crate::admin::last_use::{Use, UsePeriod};
use crate::admin::lifetimes::Lifetimes;
use crate::admin::users::Users;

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
    pub never_expiring: usize,
    pub outliving_maximum: usize,
    pub unused: usize,
    pub with_unrecorded_use: usize,
    pub while_inactive: usize,
    /// Hashes of the ids of working kubeconfig tokens that were used within the period.
    used_kubeconfigs: Vec<u64>,
    /// The same for those with no recorded use.
    unrecorded_kubeconfigs: Vec<u64>,
    /// Hashes of the ids of the tokens that kubecred logins began with.
    first_tokens: HashSet<u64>,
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
        if token.kind == TokenKind::Kubeconfig && !is_inactive {
            let hash = self.hasher.hash_one(token.id.as_str());
            match (token.last_used, recent_use) {
                (None, _) => user.unrecorded_kubeconfigs.push(hash),
                (Some(_), Use::Recent) => user.used_kubeconfigs.push(hash),
                (Some(_), _) => {}
            }
        }
    }
}

impl UserTally {
    /// The downloaded kubeconfig tokens that are in use or, if the server records no use, that may
    /// be. A kubecred login's first token is of the same kind, but its user has already moved.
    pub fn downloaded_kubeconfigs(&self, is_use_recorded: bool) -> usize {
        let hashes =
            if is_use_recorded { &self.used_kubeconfigs } else { &self.unrecorded_kubeconfigs };
        hashes.iter().filter(|hash| !self.first_tokens.contains(hash)).count()
    }
}
