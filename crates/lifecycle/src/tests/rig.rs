//! A lifecycle on a clock that tests move, and a server that answers at once.

use std::time::Duration;

use kubecred_protocol::{
    Asker, Basis, Credential, Details, Key, Kind, Label, Lease, Login, Moment, Problem, Rolling,
    Verdict, Worker,
};

use crate::{Decision, Job, Lifecycle, Outcome, Snapshot, Task, Want};

pub const START: Moment = Moment(1_800_000_000_400);
pub const LOGIN: Key = Key([255; 32]);

pub struct Rig {
    pub lifecycle: Lifecycle,
    pub now: Moment,
    /// What [`Self::ask`] asks for.
    pub want: Want,
    /// The longest life that the server grants, in seconds.
    pub life: u64,
    /// The server's answer to everything, while it is failing.
    pub failure: Option<Kind>,
    pub revoked: Vec<String>,
    /// Every job that the server has answered.
    pub log: Vec<(Moment, Job)>,
    /// Every lease that it has made.
    pub leases: Vec<Lease>,
}

impl Rig {
    pub fn without_login(life: u64) -> Self {
        Self {
            lifecycle: Lifecycle::new(7),
            now: START,
            want: Want { basis: Basis::Nothing, ..want(START) },
            life,
            failure: None,
            revoked: Vec::new(),
            log: Vec::new(),
            leases: Vec::new(),
        }
    }

    /// Logged in with a key that never expires.
    pub fn new(life: u64) -> Self {
        Self::with_login(life, login("first", START, None, None))
    }

    pub fn rolling(life: u64, limits: Rolling) -> Self {
        Self::with_login(life, login("first", START, Some(START + seconds(life)), Some(limits)))
    }

    pub fn with_login(life: u64, login: Login) -> Self {
        let mut rig = Self { want: want(START), ..Self::without_login(life) };
        rig.log_in(login);
        rig
    }

    pub fn log_in(&mut self, login: Login) {
        self.lifecycle.log_in(self.now, LOGIN, &Label::default(), login);
    }

    pub fn held(&self) -> Option<String> {
        self.lifecycle.login(&LOGIN).map(|(login, _)| login.id.clone())
    }

    /// A new call's first decision. Jobs are left for the test.
    pub fn ask(&mut self) -> Decision {
        self.want.arrived = self.now;
        self.lifecycle.arrive(self.now, &self.want);
        self.decide()
    }

    pub fn decide(&mut self) -> Decision {
        self.lifecycle.decide(self.now, &self.want)
    }

    /// A whole call, with its jobs answered.
    pub fn call(&mut self) -> Decision {
        let mut decision = self.ask();
        for _ in 0..10 {
            let answered = self.answer_all();
            if !matches!(decision, Decision::Wait(_)) || answered == 0 {
                return decision;
            }
            decision = self.decide();
        }
        panic!("the call goes round in circles");
    }

    /// The id and printed expiry that a whole call gets.
    #[track_caller]
    pub fn get(&mut self) -> (String, Moment) {
        match self.call() {
            Decision::Serve { lease, until, .. } => (lease.id.clone(), until),
            other => panic!("not served: {other:?}"),
        }
    }

    #[track_caller]
    pub fn problem(&mut self) -> Problem {
        match self.call() {
            Decision::Fail(problem) => problem,
            other => panic!("did not fail: {other:?}"),
        }
    }

    /// Lets time pass, with the daemon awake.
    pub fn pass(&mut self, time: u64) {
        let end = self.now + seconds(time);
        self.answer_all();
        while let Some(deadline) = self.lifecycle.next_deadline().filter(|at| *at <= end) {
            self.now = self.now.max(deadline);
            self.lifecycle.advance(self.now);
            self.answer_all();
        }
        self.now = end;
    }

    /// Moves the clock and starts what is due, but answers nothing.
    pub fn skip(&mut self, time: u64) {
        self.now = self.now + seconds(time);
        self.lifecycle.advance(self.now);
    }

    pub fn set_clock_back(&mut self, time: u64) {
        self.now = self.now - seconds(time);
        self.lifecycle.set_clock_back(self.now, seconds(time));
    }

    pub fn restart(&mut self) {
        self.lifecycle = restarted(self.now, &self.lifecycle.snapshot(self.now));
    }

    /// The one job that is waiting.
    #[track_caller]
    pub fn job(&mut self) -> Job {
        let job = self.lifecycle.next_job().expect("a job");
        assert!(self.lifecycle.next_job().is_none(), "more than one job");
        job
    }

    pub fn answer_all(&mut self) -> usize {
        let before = self.log.len();
        while let Some(job) = self.lifecycle.next_job() {
            self.answer(&job);
        }
        self.log.len() - before
    }

    pub fn answer(&mut self, job: &Job) {
        let result = self.result(job);
        self.lifecycle.land(self.now, job.id, result);
    }

    pub fn result(&mut self, job: &Job) -> Result<Outcome, Problem> {
        self.log.push((self.now, job.clone()));
        self.failure.map_or(Ok(()), |kind| Err(Problem::new(kind, "the server says no")))?;
        let (id, issued_at) = (format!("token-{}", self.log.len()), self.now);
        let end = Moment::earliest(Some(self.now + seconds(self.life)), job.not_after);
        Ok(match &job.task {
            Task::Establish => Outcome::Login(login(&id, START - seconds(9999), None, None)),
            Task::Roll => {
                Outcome::Login(login(&id, issued_at, end, job.login.as_ref().unwrap().rolling))
            }
            Task::Issue(_) => {
                let lease = lease(&id, issued_at, end.unwrap());
                self.leases.push(lease.clone());
                Outcome::Lease(lease, None)
            }
            Task::Check(it) if self.revoked.contains(&it.id) => Outcome::Verdict(Verdict::Revoked),
            Task::Check(_) => Outcome::Verdict(Verdict::Good),
            Task::Retire(_) => Outcome::Retired(1),
        })
    }

    /// When the server answered such tasks.
    pub fn times(&self, picks: impl Fn(&Task) -> bool) -> Vec<Moment> {
        self.log.iter().filter(|(_, job)| picks(&job.task)).map(|(at, _)| *at).collect()
    }

    /// The login tokens that were given up.
    pub fn retired(&self) -> Vec<&str> {
        let jobs = self.log.iter().filter(|(_, job)| matches!(job.task, Task::Retire(_)));
        jobs.map(|(_, job)| job.login.as_ref().unwrap().id.as_str()).collect()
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

pub fn want(arrived: Moment) -> Want {
    Want {
        key: key(0),
        label: Label::default(),
        basis: Basis::Personal(LOGIN),
        worker: Worker::Daemon,
        checkable: true,
        trust: None,
        min_ttl: Duration::ZERO,
        asker: Asker::Unattended,
        parent: None,
        arrived,
    }
}

pub fn lease(id: &str, issued_at: Moment, expires_at: Moment) -> Lease {
    let credential = Credential::bearer(id.into());
    Lease { credential, id: id.into(), issued_at, expires_at, details: Details::new(), note: None }
}

pub fn login(
    id: &str,
    issued_at: Moment,
    expires_at: Option<Moment>,
    rolling: Option<Rolling>,
) -> Login {
    Login {
        held: id.into(),
        id: id.into(),
        identity: "alice".into(),
        trust: "system".into(),
        issued_at,
        expires_at,
        rolling,
        details: Details::new(),
        note: None,
    }
}

/// A new lifecycle that has read `snapshot` from a store.
pub fn restarted(now: Moment, snapshot: &Snapshot) -> Lifecycle {
    let stored = serde_json::to_string(snapshot).unwrap();
    let mut lifecycle = Lifecycle::new(now.0.cast_unsigned());
    lifecycle.restore(now, serde_json::from_str(&stored).unwrap());
    lifecycle
}
