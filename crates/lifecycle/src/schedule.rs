//! Deadlines, and starting the work that falls due.

use std::collections::{BTreeSet, HashMap};

use kubecred_protocol::{Key, Moment};

use crate::backoff::Backoff;
use crate::job::Flight;
use crate::timing::CHECK_WAIT;
use crate::{Job, JobId, Lifecycle, Notice, Task, Unsaved, Worker};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Login(Key),
    Lease(Key),
    Chore(JobId),
}

/// When each subject next needs looking at.
#[derive(Default)]
pub struct Timers {
    /// Work, which is worth waking up for.
    work: Queue,
    /// Tidying, which waits until the driver is awake anyway.
    tidying: Queue,
}

impl Timers {
    pub fn clear(&mut self, subject: Subject) {
        self.work.set(subject, None);
        self.tidying.set(subject, None);
    }
}

#[derive(Default)]
struct Queue {
    by_time: BTreeSet<(Moment, Subject)>,
    by_subject: HashMap<Subject, Moment>,
}

impl Queue {
    fn set(&mut self, subject: Subject, time: Option<Moment>) {
        let before = match time {
            Some(time) => self.by_subject.insert(subject, time),
            None => self.by_subject.remove(&subject),
        };
        if before != time {
            before.map(|before| self.by_time.remove(&(before, subject)));
            self.by_time.extend(time.map(|time| (time, subject)));
        }
    }

    fn due(&self, now: Moment) -> impl Iterator<Item = Subject> {
        self.by_time.iter().take_while(move |(time, _)| *time <= now).map(|(_, subject)| *subject)
    }
}

/// The next work and the next tidying of a subject.
type Plan = (Option<Moment>, Option<Moment>);

impl Lifecycle {
    /// Starts whatever has fallen due.
    pub fn advance(&mut self, now: Moment) {
        let due = self.timers.work.due(now).chain(self.timers.tidying.due(now));
        for subject in due.collect::<BTreeSet<_>>() {
            self.tend(now, subject);
        }
    }

    /// When to call [`Self::advance`]. `None` means that there is nothing to wake up for.
    pub fn next_deadline(&self) -> Option<Moment> {
        self.timers.work.by_time.first().map(|(time, _)| *time)
    }

    /// Whether a login would be lost if the driver overslept.
    pub fn has_rolling_login(&self) -> bool {
        self.logins.values().any(|entry| entry.roll_due().is_some())
    }

    pub fn jobs_under_way(&self) -> impl Iterator<Item = &Job> {
        self.flights.values().map(|flight| &flight.job)
    }

    /// Does what is due for one subject, and sets its timers.
    pub(crate) fn tend(&mut self, now: Moment, subject: Subject) {
        let (work, tidying) = match subject {
            Subject::Login(key) => self.tend_login(now, key),
            Subject::Lease(key) => self.tend_lease(now, key),
            Subject::Chore(id) => self.tend_chore(now, id),
        }
        .unwrap_or_default();
        self.timers.work.set(subject, work);
        self.timers.tidying.set(subject, tidying);
    }

    fn tend_login(&mut self, now: Moment, key: Key) -> Option<Plan> {
        let is_due = |time: Option<Moment>| time.is_some_and(|time| time <= now);
        let entry = self.logins.get(&key)?;
        // A roll under way may yet save a token that has run out, but not a chain that has.
        if is_due(entry.ends_at()) || is_due(entry.stops_at()) && entry.flight.is_none() {
            let reason = match () {
                () if is_due(entry.hard_end()) => "it reached its time limit",
                () if is_due(entry.ends_at()) => "it went unused for too long",
                () => "its token expired before it could be renewed",
            };
            self.end_login(now, key, reason.into(), true);
        }
        let entry = self.logins.get(&key)?;
        if is_due(entry.forgotten_at()) && entry.flight.is_none() && !self.has_leases(now, key) {
            self.logins.remove(&key);
            self.changed(Unsaved::Leases);
            return None;
        }
        if is_due(entry.roll_due()) {
            self.start_for_login(now, key, Task::Roll);
        }
        let entry = self.logins.get_mut(&key)?;
        if let (true, Some(at)) = (is_due(entry.warning_due()), entry.hard_end()) {
            entry.warned = true;
            self.notices.push(Notice::LoginEnding { key, label: entry.label.clone(), at });
            self.unsaved = self.unsaved.max(Unsaved::Leases);
        }
        // A token that outlives its chain must be deleted on time.
        let outlived = entry.ends_at().filter(|end| {
            entry.held().is_some_and(|login| login.expires_at.is_none_or(|expiry| expiry > *end))
        });
        let work = [entry.roll_due(), entry.warning_due(), outlived].into_iter().flatten().min();
        Some((work, Moment::earliest(entry.stops_at(), entry.forgotten_at())))
    }

    fn tend_lease(&mut self, now: Moment, key: Key) -> Option<Plan> {
        let login_key = self.leases.get(&key)?.login;
        if let Some(login_key) = login_key {
            self.tend(now, Subject::Login(login_key));
        }
        let quiet_until = self.quiet_for_lease(key);
        let login_end = login_key.and_then(|key| self.logins.get(&key)?.ends_at());
        let entry = self.leases.get_mut(&key)?;
        entry.token.take_if(|token| token.promised_until <= now);
        if entry.token.is_none() && entry.live.issuing.is_none() && entry.lapses_at() < now {
            self.leases.remove(&key);
            self.changed(Unsaved::Times);
            return None;
        }
        let renewal = entry.renewal_due(quiet_until, login_end);
        // After a suspend, a check that fell due long ago is no longer wanted.
        let check = entry.check_due(quiet_until).filter(|_| entry.is_active(now));
        let tidying = Some(entry.lapses_at());
        if renewal.is_some_and(|due| due <= now) {
            self.start_issue(now, key);
        }
        if check.is_some_and(|due| due <= now) {
            self.start_check(now, key, false);
        }
        Some(([renewal, check].into_iter().flatten().filter(|due| *due > now).min(), tidying))
    }

    fn tend_chore(&mut self, now: Moment, id: JobId) -> Option<Plan> {
        let chore = self.chores.get(&id)?;
        let in_use = |flight: &Flight| flight.login_key == Some(chore.key);
        if chore.flight.is_some() || self.flights.range(..id).any(|(_, flight)| in_use(flight)) {
            return None;
        }
        if chore.login.expires_at.is_some_and(|expiry| expiry <= now) {
            self.chores.remove(&id);
            self.changed(Unsaved::Leases);
            return None;
        }
        let due = Backoff::retry_at(chore.backoff.as_ref()).max(self.quiet_until(Some(chore.key)));
        if now < due {
            return Some((Some(due), None));
        }
        let key = chore.key;
        let job = Job {
            id,
            key,
            label: chore.label.clone(),
            task: Task::Retire(chore.retirement.clone()),
            is_callers: false,
            login: Some(chore.login.clone()),
            chain: chore.chain.clone(),
            not_after: None,
        };
        self.chores.get_mut(&id)?.flight = Some(id);
        self.launch(Flight::new(now, job, Some(key)), Worker::Daemon);
        None
    }

    pub(crate) fn start_for_login(&mut self, now: Moment, key: Key, task: Task) {
        let flight = self.flight(now, key, Some(key), task);
        if let Some(entry) = self.logins.get_mut(&key) {
            entry.flight = Some(flight.job.id);
        }
        self.launch(flight, Worker::Daemon);
    }

    pub(crate) fn start_issue(&mut self, now: Moment, key: Key) -> JobId {
        let entry = &self.leases[&key];
        let task = Task::Issue(entry.token.as_ref().map(|token| token.promised_until));
        let flight = self.flight(now, key, entry.login, task);
        let (id, live) = (flight.job.id, &mut self.leases.get_mut(&key).expect("just read").live);
        live.issuing = Some((id, now));
        let worker = live.worker.unwrap_or(Worker::Daemon);
        self.launch(flight, worker);
        id
    }

    /// With `awaited`, callers wait a moment for the verdict.
    pub(crate) fn start_check(&mut self, now: Moment, key: Key, awaited: bool) {
        let Some(entry) = self.leases.get_mut(&key) else { return };
        let Some(token) = &mut entry.token else { return };
        token.checked_at = now;
        let (task, login_key) = (Task::Check(token.lease.clone()), entry.login);
        let flight = self.flight(now, key, login_key, task);
        let until = if awaited { now + CHECK_WAIT } else { now };
        self.leases.entry(key).and_modify(|it| it.live.checking = Some((flight.job.id, until)));
        self.launch(flight, Worker::Daemon);
    }

    fn flight(&mut self, now: Moment, key: Key, login_key: Option<Key>, task: Task) -> Flight {
        let id = self.next_id();
        let login = login_key.and_then(|key| self.logins.get(&key));
        let of_lease = self.leases.get(&key).map(|entry| &*entry.label);
        let job = Job {
            id,
            key,
            label: of_lease.or(login.map(|entry| &entry.label)).cloned().unwrap_or_default(),
            task,
            is_callers: false,
            login: login.and_then(|entry| entry.held().cloned()),
            chain: login.map(|entry| entry.chain.clone()).unwrap_or_default(),
            not_after: login.and_then(crate::LoginEntry::ends_at),
        };
        Flight::new(now, job, login_key)
    }

    fn launch(&mut self, mut flight: Flight, worker: Worker) {
        flight.job.is_callers = worker == Worker::Caller;
        if worker == Worker::Daemon {
            self.jobs.push_back(flight.job.clone());
        }
        self.flights.insert(flight.job.id, flight);
    }

    pub(crate) fn quiet_until(&self, login: Option<Key>) -> Moment {
        let entry = login.and_then(|key| self.logins.get(&key));
        entry.map_or(Moment::default(), |entry| entry.quiet_until)
    }

    pub(crate) fn quiet_for_lease(&self, key: Key) -> Moment {
        let entry = self.leases.get(&key);
        entry.map_or(Moment::default(), |it| it.quiet_until.max(self.quiet_until(it.login)))
    }

    fn has_leases(&self, now: Moment, login: Key) -> bool {
        let own = self.leases.values().filter(|entry| entry.login == Some(login));
        own.filter_map(|entry| entry.token.as_ref()).any(|token| now < token.promised_until)
    }
}
