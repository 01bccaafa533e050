//! A lifecycle on a clock that tests move, and a server that answers at once.

use std::time::Duration;

use kubecred_protocol::{
    BatchValidity, Capabilities, Credential, Details, Error, ErrorKind, Issued, IssuedIn, Key,
    Label, Lease, LeaseSpec, Login, LoginKey, Result, Revocation, RollingLimits, Timestamp,
    Validity,
};

use crate::{Caller, Decision, Lifecycle, Snapshot, Task, TaskKind, TaskOutput};

pub const START: Timestamp = Timestamp(1_800_000_000_400);
pub const LOGIN: Key = Key([255; 32]);

pub struct Harness {
    pub lifecycle: Lifecycle,
    pub now: Timestamp,
    /// What each call asks for.
    pub spec: LeaseSpec,
    pub caller: Caller,
    /// The longest life that the server grants, in seconds.
    pub life: u64,
    /// The server's answer to everything, while it is failing.
    pub failure: Option<ErrorKind>,
    pub revoked_leases: Vec<String>,
    pub is_batch_costly: bool,
    /// Whether the source can verify a login.
    pub can_verify: bool,
    /// How many seconds the local clock is ahead of the server's.
    clock_error: i64,
    /// Each login, with the clock's error when it was made. Without it, the server gives no date.
    pub logins: Vec<(Login, i64)>,
    /// Every task that the server has answered.
    pub log: Vec<(Timestamp, Task)>,
    /// Every lease that the server has made.
    pub leases: Vec<Lease>,
}

impl Harness {
    pub fn without_login(life: u64) -> Self {
        Self {
            lifecycle: Lifecycle::new(7),
            now: START,
            spec: LeaseSpec { login: None, ..spec() },
            caller: caller(START),
            life,
            failure: None,
            revoked_leases: Vec::new(),
            is_batch_costly: false,
            can_verify: true,
            clock_error: 0,
            logins: Vec::new(),
            log: Vec::new(),
            leases: Vec::new(),
        }
    }

    /// Logged in with a key that never expires.
    pub fn new(life: u64) -> Self {
        Self::with_login(life, login("first", START, None, None))
    }

    pub fn rolling(life: u64, limits: RollingLimits) -> Self {
        Self::with_login(life, login("first", START, Some(START + seconds(life)), Some(limits)))
    }

    pub fn with_login(life: u64, login: Login) -> Self {
        let mut harness = Self { spec: spec(), ..Self::without_login(life) };
        harness.log_in(login);
        harness
    }

    pub fn log_in(&mut self, login: Login) {
        self.logins.push((login.clone(), self.clock_error));
        self.lifecycle.log_in(self.now, LOGIN, &Label::default(), login);
    }

    pub fn active_login(&self) -> Option<String> {
        self.lifecycle.view().login(&LOGIN).map(|(login, _)| login.id.clone())
    }

    /// A new call's first decision. Tasks are left for the test to answer.
    pub fn start_call(&mut self) -> Decision {
        self.caller.arrived_at = self.now;
        self.lifecycle.record_use(self.now, &self.spec, &self.caller);
        self.decide()
    }

    pub fn decide(&mut self) -> Decision {
        self.lifecycle.decide(self.now, &self.spec, &self.caller)
    }

    /// A whole call, with its tasks answered.
    pub fn call(&mut self) -> Decision {
        let mut decision = self.start_call();
        for _ in 0..10 {
            let answered = self.answer_all();
            if !matches!(decision, Decision::Wait(_)) || answered == 0 {
                return decision;
            }
            decision = self.decide();
        }
        panic!("the call never ends");
    }

    /// The id and printed expiry that a whole call gets.
    #[track_caller]
    pub fn get(&mut self) -> (String, Timestamp) {
        match self.call() {
            Decision::Serve { lease, expires_at, .. } => (lease.id.clone(), expires_at),
            other => panic!("not served: {other:?}"),
        }
    }

    #[track_caller]
    pub fn error(&mut self) -> Error {
        match self.call() {
            Decision::Fail(error) => error,
            other => panic!("did not fail: {other:?}"),
        }
    }

    /// Lets time pass, with the daemon awake.
    pub fn run_for(&mut self, time: u64) {
        let end = self.now + seconds(time);
        self.answer_all();
        while let Some(deadline) = self.lifecycle.next_deadline().filter(|at| *at <= end) {
            self.now = self.now.max(deadline);
            self.lifecycle.handle_timeout(self.now);
            self.answer_all();
        }
        self.now = end;
    }

    /// Moves the clock and starts what is due, but answers nothing.
    pub fn jump(&mut self, time: u64) {
        self.now = self.now + seconds(time);
        self.lifecycle.handle_timeout(self.now);
    }

    pub fn set_clock_back(&mut self, time: u64) {
        self.step_clock(-time.cast_signed(), false);
    }

    /// Changes the local clock by `step` seconds, under a daemon that runs or is stopped meanwhile.
    pub fn step_clock(&mut self, step: i64, is_stopped: bool) {
        let snapshot = is_stopped.then(|| self.lifecycle.snapshot(self.now));
        (self.now.0, self.clock_error) = (self.now.0 + step * 1000, self.clock_error + step);
        match snapshot {
            Some(snapshot) => self.lifecycle = restarted(self.now, &snapshot),
            None if step > 0 => self.lifecycle.note_clock_jump(),
            None => self.lifecycle.set_clock_back(self.now, seconds(step.unsigned_abs())),
        }
    }

    pub fn restart(&mut self) {
        self.lifecycle = restarted(self.now, &self.lifecycle.snapshot(self.now));
    }

    /// The one task that is waiting.
    #[track_caller]
    pub fn only_task(&mut self) -> Task {
        let task = self.lifecycle.poll_task().expect("a task");
        assert!(self.lifecycle.poll_task().is_none(), "more than one task");
        task
    }

    pub fn answer_all(&mut self) -> usize {
        let before = self.log.len();
        while let Some(task) = self.lifecycle.poll_task() {
            self.answer(&task);
        }
        self.log.len() - before
    }

    pub fn answer(&mut self, task: &Task) {
        let result = self.result(task);
        self.lifecycle.complete(self.now, task.id, result);
    }

    pub fn result(&mut self, task: &Task) -> Result<TaskOutput> {
        self.log.push((self.now, task.clone()));
        if matches!(task.kind, TaskKind::VerifyLogin) && !self.can_verify {
            return Ok(TaskOutput::CannotVerify);
        }
        self.failure.map_or(Ok(()), |kind| Err(Error::new(kind, "the server says no")))?;
        let (id, issued_at) = (format!("token-{}", self.log.len()), self.now);
        let end = Timestamp::earliest(Some(self.now + seconds(self.life)), task.login_ends_at);
        Ok(match &task.kind {
            TaskKind::LogIn => {
                TaskOutput::Login(login(&id, START - seconds(9999), None, None).into())
            }
            TaskKind::RenewLogin => {
                let renewal = task.login.as_ref().unwrap().renewal;
                let login = login(&id, issued_at, end, renewal);
                self.logins.push((login.clone(), self.clock_error));
                TaskOutput::Login(login.into())
            }
            TaskKind::VerifyLogin => TaskOutput::Verified(self.date(task.login.as_ref().unwrap())?),
            TaskKind::Issue { .. } => {
                let lease = lease(&id, issued_at, end.unwrap());
                self.leases.push(lease.clone());
                issued(lease, None)
            }
            TaskKind::Check(lease) => TaskOutput::Checked(self.validity(lease)),
            TaskKind::CheckBatch(leases) => TaskOutput::CheckedBatch(BatchValidity {
                validities: leases.iter().map(|(_, lease)| self.validity(lease)).collect(),
                was_costly: self.is_batch_costly,
            }),
            TaskKind::Revoke(_) => TaskOutput::Revoked(Revocation::Revoked(1)),
        })
    }

    fn date(&self, asked: &Login) -> Result<Option<Timestamp>> {
        let Some((login, error)) = self.logins.iter().find(|(it, _)| it.id == asked.id) else {
            return Ok(None);
        };
        let local = |time: Timestamp| Timestamp(time.0 + (self.clock_error - error) * 1000);
        if login.expires_at.is_some_and(|expiry| local(expiry) <= self.now) {
            return Err(Error::new(ErrorKind::LoginEnded, "it has expired"));
        }
        Ok(Some(local(login.issued_at)))
    }

    fn validity(&self, lease: &Lease) -> Validity {
        if self.revoked_leases.contains(&lease.id) { Validity::Revoked } else { Validity::Valid }
    }

    /// When the server answered the matching tasks.
    pub fn times(&self, filter: impl Fn(&TaskKind) -> bool) -> Vec<Timestamp> {
        self.log.iter().filter(|(_, task)| filter(&task.kind)).map(|(at, _)| *at).collect()
    }

    /// The login tokens that were revoked.
    pub fn revoked_logins(&self) -> Vec<&str> {
        let tasks = self.log.iter().filter(|(_, task)| matches!(task.kind, TaskKind::Revoke(_)));
        tasks.map(|(_, task)| task.login.as_ref().unwrap().id.as_str()).collect()
    }
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn key(number: usize) -> Key {
    let mut bytes = [0; 32];
    bytes[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
    Key(bytes)
}

pub fn spec() -> LeaseSpec {
    LeaseSpec {
        key: key(0),
        label: Label::default(),
        login: Some(LoginKey::Interactive(LOGIN)),
        issued_in: IssuedIn::Daemon,
        can_check: true,
        can_check_batch: false,
        short_printed_expiry: false,
        repeat_means_refused: false,
        is_memory_only: false,
        required_trust: None,
        min_ttl: Duration::ZERO,
        exported: None,
    }
}

pub fn caller(arrived_at: Timestamp) -> Caller {
    Caller { capabilities: Capabilities::command(false), parent_pid: None, arrived_at }
}

pub fn lease(id: &str, issued_at: Timestamp, expires_at: Timestamp) -> Lease {
    let credential = Credential::bearer(id.into());
    Lease { credential, id: id.into(), issued_at, expires_at, details: Details::new(), note: None }
}

pub fn login(
    id: &str,
    issued_at: Timestamp,
    expires_at: Option<Timestamp>,
    renewal: Option<RollingLimits>,
) -> Login {
    Login {
        source_data: id.into(),
        id: id.into(),
        identity: "alice".into(),
        trust: "system".into(),
        issued_at,
        expires_at,
        renewal,
        replacement: None,
        details: Details::new(),
        note: None,
    }
}

pub fn issued(lease: Lease, renewed_login: Option<Login>) -> TaskOutput {
    TaskOutput::Issued(Box::new(Issued { lease: Ok(lease), renewed_login }))
}

/// A new lifecycle that has read `snapshot` from a store.
pub fn restarted(now: Timestamp, snapshot: &Snapshot) -> Lifecycle {
    let stored = serde_json::to_string(snapshot).unwrap();
    let mut lifecycle = Lifecycle::new(now.0.cast_unsigned());
    lifecycle.restore(now, serde_json::from_str(&stored).unwrap());
    lifecycle
}
