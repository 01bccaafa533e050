//! What a restart keeps. The serialised names in this file are part of the store's format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Details, Error, ErrorKind, Key, Label, Login, Timestamp};
use serde::{Deserialize, Serialize};

use crate::approvals::Approvals;
use crate::backoff::Backoff;
use crate::guards::Guards;
use crate::issued_tokens::IssuedTokens;
use crate::lease_entry::LeaseEntry;
use crate::login_entry::{
    ActiveLogin, ClockDoubt, EndedLogin, LapseCause, LapsedLogin, LoginEntry, LoginPhase,
};
use crate::revocations::PendingRevocation;
use crate::view::View;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub taken_at: Timestamp,
    pub(crate) logins: Vec<(Key, StoredLogin)>,
    pub leases: Vec<(Key, Arc<LeaseEntry>)>,
    #[serde(rename = "chores")]
    pub(crate) revocations: Vec<PendingRevocation>,
    #[serde(default, skip_serializing_if = "IssuedTokens::is_empty")]
    pub(crate) issued: IssuedTokens,
    #[serde(rename = "habits")]
    pub(crate) last_login_details: BTreeMap<Key, Details>,
    #[serde(rename = "missed")]
    pub(crate) reported_missing: BTreeSet<Key>,
    #[serde(default, skip_serializing_if = "Guards::is_empty")]
    pub(crate) guards: Guards,
    #[serde(default, skip_serializing_if = "Approvals::is_empty")]
    pub(crate) approvals: Approvals,
}

impl Snapshot {
    pub(crate) fn new(now: Timestamp, view: View, issued: &IssuedTokens) -> Self {
        let View { logins, leases, prompts, guards } = view;
        let storable = leases
            .iter()
            .filter(|(_, lease)| !lease.is_supplied_secret(logins.get(lease.login_key)));
        Self {
            taken_at: now,
            logins: logins.iter().map(|(key, entry)| (key, entry.into())).collect(),
            leases: storable.map(|(key, entry)| (key, entry.clone())).collect(),
            revocations: logins.revocations.iter().map(|(_, pending)| pending.clone()).collect(),
            issued: issued.clone(),
            last_login_details: logins.last_details.clone(),
            reported_missing: prompts.reported_missing.clone(),
            guards: guards.clone(),
            approvals: Approvals::default(),
        }
    }

    /// Version 0.1.0 kept no record of issued tokens. Makes one from the tokens that it served.
    pub(crate) fn add_missing_record(&mut self) {
        if !self.issued.is_empty() {
            return;
        }
        let login_ids = self.login_ids();
        for (_, entry) in &self.leases {
            if let (Some(login_key), Some(token)) = (entry.login_key, &entry.token)
                && login_ids.get(&login_key).is_some_and(|id| *id != token.lease.id)
            {
                self.issued.record(login_key, &token.lease, entry.owning_export.clone());
            }
        }
    }

    /// Lets `update` change each active or lapsed login.
    pub fn update_logins(&mut self, mut update: impl FnMut(&Label, &mut Login)) {
        for (_, stored) in &mut self.logins {
            if let StoredPhase::Held { login, .. }
            | StoredPhase::Ended { lapsed_login: Some(login), .. } = &mut stored.phase
            {
                update(&stored.label, Arc::make_mut(login));
            }
        }
    }

    /// The id of each login whose token it holds, by the login's key.
    pub fn login_ids(&self) -> BTreeMap<Key, String> {
        let entries =
            self.logins.iter().map(|(key, stored)| (*key, LoginEntry::from(stored.clone())));
        entries.filter_map(|(key, entry)| Some((key, entry.held()?.id.clone()))).collect()
    }
}

/// The stored form of a [`LoginEntry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredLogin {
    label: Label,
    #[serde(rename = "supplied")]
    is_unattended: bool,
    #[serde(rename = "chain")]
    chain_id: String,
    #[serde(rename = "standing")]
    phase: StoredPhase,
    last_used: Timestamp,
    backoff: Option<Backoff>,
    #[serde(rename = "quiet_until")]
    throttled_until: Timestamp,
    warned: bool,
    #[serde(default)]
    clock: StoredClockDoubt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPhase {
    Absent,
    Held {
        login: Arc<Login>,
        #[serde(rename = "roll_at")]
        renew_at: Timestamp,
    },
    Ended {
        reason: String,
        identity: String,
        trust: String,
        #[serde(rename = "refused")]
        lapsed_login: Option<Arc<Login>>,
        /// Version 0.1.0 stored no cause.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<LapseCause>,
    },
    Rejected(Error),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredClockDoubt {
    needs_issue_time: bool,
    /// How version 0.1.0 stored [`LapseCause::LocalClock`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_lapsed: bool,
    set_back: Duration,
    set_back_from: Option<Timestamp>,
}

impl From<&LoginEntry> for StoredLogin {
    fn from(entry: &LoginEntry) -> Self {
        let phase = match &entry.phase {
            LoginPhase::NotLoggedIn => StoredPhase::Absent,
            LoginPhase::Active(ActiveLogin { login, renew_at }) => {
                StoredPhase::Held { login: login.clone(), renew_at: *renew_at }
            }
            LoginPhase::Lapsed(LapsedLogin { login, reason, cause }) => StoredPhase::Ended {
                reason: reason.clone(),
                identity: login.identity.clone(),
                trust: login.trust.clone(),
                lapsed_login: Some(login.clone()),
                cause: Some(cause.clone()),
            },
            LoginPhase::Ended(EndedLogin { reason, identity, trust }) => StoredPhase::Ended {
                reason: reason.clone(),
                identity: identity.clone(),
                trust: trust.clone(),
                lapsed_login: None,
                cause: None,
            },
            LoginPhase::PasswordRejected(error) => StoredPhase::Rejected(error.clone()),
        };
        let ClockDoubt { needs_issue_time, set_back, set_back_from, .. } = entry.clock;
        Self {
            label: entry.label.clone(),
            is_unattended: entry.is_unattended,
            chain_id: entry.chain_id.clone(),
            phase,
            last_used: entry.last_used,
            backoff: entry.backoff.clone(),
            throttled_until: entry.throttled_until,
            warned: entry.warned,
            clock: StoredClockDoubt { needs_issue_time, is_lapsed: false, set_back, set_back_from },
        }
    }
}

impl From<StoredLogin> for LoginEntry {
    fn from(stored: StoredLogin) -> Self {
        let StoredClockDoubt { needs_issue_time, is_lapsed, set_back, set_back_from } =
            stored.clock;
        let phase = match stored.phase {
            StoredPhase::Absent => LoginPhase::NotLoggedIn,
            StoredPhase::Held { login, renew_at } => {
                LoginPhase::Active(ActiveLogin { login, renew_at })
            }
            StoredPhase::Ended { reason, lapsed_login: Some(login), cause, .. } => {
                let cause = match cause {
                    Some(cause) => cause,
                    None if is_lapsed => LapseCause::LocalClock,
                    None => LapseCause::Refused(Backoff {
                        error: Error::new(ErrorKind::LoginEnded, &reason),
                        failures: 1,
                        failed_at: Timestamp::default(),
                        retry_at: Timestamp::default(),
                    }),
                };
                LoginPhase::Lapsed(LapsedLogin { login, reason, cause })
            }
            StoredPhase::Ended { reason, identity, trust, lapsed_login: None, .. } => {
                LoginPhase::Ended(EndedLogin { reason, identity, trust })
            }
            StoredPhase::Rejected(error) => LoginPhase::PasswordRejected(error),
        };
        Self {
            label: stored.label,
            is_unattended: stored.is_unattended,
            chain_id: stored.chain_id,
            phase,
            last_used: stored.last_used,
            saved_last_used: stored.last_used,
            task: None,
            backoff: stored.backoff,
            throttled_until: stored.throttled_until,
            warned: stored.warned,
            clock: ClockDoubt {
                needs_issue_time,
                set_back,
                set_back_from,
                no_jump_since_verified: false,
            },
            without_lease_since: None,
        }
    }
}
