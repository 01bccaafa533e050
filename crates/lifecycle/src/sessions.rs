//! Logins beginning and ending.

use std::sync::Arc;

use kubecred_protocol::{Key, Label, Login, Memory, Moment, Problem, Selection};

use crate::backoff::Backoff;
use crate::lease::LeaseEntry;
use crate::login::{Chore, LoginEntry, Standing, new_chain};
use crate::schedule::Subject;
use crate::timing::PROBATION;
use crate::{JobId, Lifecycle, Notice, Retirement, Unsaved};

/// Far more accounts than anybody has. Mistyped ones would otherwise be stored for ever.
const MISSED_KEPT: usize = 1000;

/// A login that was logged out, with the job that will revoke it, if anything can be revoked.
#[derive(Debug)]
pub struct Farewell {
    pub label: Label,
    pub job: Option<JobId>,
}

impl Lifecycle {
    /// Takes a login that a person has made.
    pub fn log_in(&mut self, now: Moment, key: Key, label: &Label, login: Login) {
        let fresh = || LoginEntry::new(now, label, false, &mut self.random);
        let entry = self.logins.entry(key).or_insert_with(fresh);
        let same_person = entry.character() == Some((&login.identity, &login.trust));
        let other_user = entry.character().is_some_and(|(identity, _)| identity != login.identity);
        (entry.last_used, entry.saved_use, entry.warned, entry.flight) = (now, now, false, None);
        self.habits.insert(key, login.details.clone());
        self.missed.remove(&key);
        self.prompts.remove(&key);
        let dropped = if same_person { Vec::new() } else { self.drop_leases_of(key) };
        // The new login could never revoke another user's leases, so that user is logged out now.
        let why = if other_user { Retirement::LoggedOut(dropped) } else { Retirement::Superseded };
        self.replace_token(now, key, login, why);
        if other_user && let Some(entry) = self.logins.get_mut(&key) {
            entry.chain = new_chain(&mut self.random);
        }
        self.tend(now, Subject::Login(key));
        let mut kept = Vec::new();
        for (lease_key, lease) in self.leases.iter_mut().filter(|(_, it)| it.login == Some(key)) {
            (lease.backoff, lease.live.predates_login) = (None, true);
            kept.push(Subject::Lease(*lease_key));
        }
        for subject in kept {
            self.tend(now, subject);
        }
    }

    /// Stops serving the selected logins and leases at once, and starts revoking them. `only`
    /// narrows the selection to one login, as jobs share a label.
    pub fn log_out(
        &mut self,
        now: Moment,
        selection: &Selection,
        only: Option<Key>,
    ) -> Vec<Farewell> {
        let picks = |key: Option<Key>, label: &Label| {
            selection.matches(label) && (only.is_none() || only == key)
        };
        // Earlier logouts that could not reach the server are tried again now.
        let mut farewells = Vec::new();
        for (id, chore) in self.chores.iter_mut().filter(|(_, it)| picks(Some(it.key), &it.label)) {
            chore.backoff = None;
            if matches!(chore.retirement, Retirement::LoggedOut(_)) {
                farewells.push(Farewell { label: chore.label.clone(), job: Some(*id) });
            }
        }
        let chosen = self.logins.extract_if(.., |key, entry| picks(Some(*key), &entry.label));
        for (key, entry) in chosen.collect::<Vec<_>>() {
            let leases = Retirement::LoggedOut(self.drop_leases_of(key));
            let job = entry.revocable().map(|login| {
                let (label, chain) = (entry.label.clone(), entry.chain.clone());
                self.add_chore(now, key, label, chain, login.clone(), leases)
            });
            farewells.push(Farewell { label: entry.label, job });
            if !self.is_login_pending(&key) {
                self.prompts.remove(&key);
            }
            self.tend(now, Subject::Login(key));
        }
        let unowned = self.remove_leases(|entry| picks(entry.login, &entry.label));
        let unowned = unowned.into_iter().filter(|entry| entry.token.is_some());
        farewells.extend(unowned.map(|it| Farewell { label: (*it.label).clone(), job: None }));
        for id in self.chores.keys().copied().collect::<Vec<_>>() {
            self.tend(now, Subject::Chore(id));
        }
        self.changed(Unsaved::Logins);
        farewells
    }

    /// Whether a revocation is still to be done.
    pub fn is_revoking(&self, job: JobId) -> bool {
        self.chores.contains_key(&job)
    }

    /// Gives up on revoking.
    pub fn forget_revocations(&mut self, selection: &Selection) {
        self.remove_chores(|chore| selection.matches(&chore.label));
        self.changed(Unsaved::Logins);
    }

    /// Forgets leases without revoking them, and says how many.
    pub fn drop_leases(&mut self, selection: &Selection) -> usize {
        self.changed(Unsaved::Logins);
        let dropped = self.remove_leases(|entry| selection.matches(&entry.label));
        dropped.iter().filter(|entry| entry.token.is_some()).count()
    }

    /// Ends a login whose token the server has refused outside any job.
    pub fn refuse(&mut self, now: Moment, key: Key, used: &Arc<Login>, reason: String) {
        if self.logins.get(&key).is_some_and(|entry| entry.holds(used)) {
            self.end_login(now, key, reason, false);
        }
    }

    /// Notes that a login was needed with nobody to ask.
    pub fn miss_login(&mut self, key: Key, label: &Label) {
        if !self.missed.contains(&key) {
            if self.missed.len() >= MISSED_KEPT {
                self.missed.pop_first();
            }
            self.missed.insert(key);
            self.notices.push(Notice::LoginNeeded { key, label: label.clone() });
            self.changed(Unsaved::Times);
        }
    }

    /// The held login and its chain.
    pub fn login(&self, key: &Key) -> Option<(Arc<Login>, String)> {
        let entry = self.logins.get(key)?;
        Some((entry.held()?.clone(), entry.chain.clone()))
    }

    pub fn memory(&self, key: &Key) -> Memory {
        let character = self.logins.get(key).and_then(LoginEntry::character);
        Memory {
            details: self.habits.get(key).cloned().unwrap_or_default(),
            trust: character.map(|(_, trust)| trust.to_owned()),
        }
    }

    pub(crate) fn replace_token(&mut self, now: Moment, key: Key, login: Login, why: Retirement) {
        let Some(entry) = self.logins.get_mut(&key) else { return };
        let before = entry.revocable().filter(|held| held.id != login.id).cloned();
        let id = login.id.clone();
        entry.hold(now, login, &mut self.random);
        let (label, chain) = (entry.label.clone(), entry.chain.clone());
        // A key that is given again must not be deleted for having been given up before.
        self.remove_chores(|chore| {
            let is_logout = matches!(chore.retirement, Retirement::LoggedOut(_));
            chore.key == key && chore.login.id == id && !is_logout
        });
        self.changed(Unsaved::Logins);
        if let Some(before) = before {
            self.add_chore(now, key, label, chain, before, why);
        }
    }

    /// With `retire`, the token may still work and is given up at the server.
    pub(crate) fn end_login(&mut self, now: Moment, key: Key, reason: String, retire: bool) {
        let Some(entry) = self.logins.get_mut(&key) else { return };
        let Some(login) = entry.held().cloned() else { return };
        let (identity, trust) = (login.identity.clone(), login.trust.clone());
        let refused = (!retire && !entry.supplied).then(|| login.clone());
        entry.standing = Standing::Ended { reason: reason.clone(), identity, trust, refused };
        entry.flight = None;
        // A supplied login is made again on demand, which must not turn into a loop.
        if entry.unproven_since.take().is_some_and(|since| now < since + PROBATION) {
            let problem = Problem::lasting(reason);
            Backoff::extend(&mut entry.backoff, now, problem, None, &mut self.random);
        }
        let (label, chain) = (entry.label.clone(), entry.chain.clone());
        self.drop_leases_of(key);
        self.changed(Unsaved::Logins);
        if retire {
            self.add_chore(now, key, label, chain, login, Retirement::Superseded);
        }
    }

    pub(crate) fn add_chore(
        &mut self,
        now: Moment,
        key: Key,
        label: Label,
        chain: String,
        login: Arc<Login>,
        retirement: Retirement,
    ) -> JobId {
        let id = self.next_id();
        let chore = Chore { key, label, chain, login, retirement, backoff: None, flight: None };
        self.chores.insert(id, chore);
        self.changed(Unsaved::Logins);
        self.tend(now, Subject::Chore(id));
        id
    }

    /// Returns the ids of the dropped tokens.
    pub(crate) fn drop_leases_of(&mut self, login: Key) -> Vec<String> {
        let dropped = self.remove_leases(|entry| entry.login == Some(login));
        dropped.into_iter().filter_map(|entry| Some(entry.token?.lease.id.clone())).collect()
    }

    fn remove_leases(&mut self, picks: impl Fn(&LeaseEntry) -> bool) -> Vec<LeaseEntry> {
        let removed = self.leases.extract_if(.., |_, entry| picks(entry));
        let removed = removed.inspect(|(key, _)| self.timers.clear(Subject::Lease(*key)));
        removed.map(|(_, entry)| entry).collect()
    }

    fn remove_chores(&mut self, picks: impl Fn(&Chore) -> bool) {
        for (id, _) in self.chores.extract_if(.., |_, chore| picks(chore)) {
            self.timers.clear(Subject::Chore(id));
        }
    }
}
