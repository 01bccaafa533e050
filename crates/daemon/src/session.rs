//! One client's requests, and the turn that it may hold.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::{Decision, JobId, Outcome, Turn, Unsaved};
use kubecred_protocol::{
    Answer, Ask, Asker, Basis, Call, DaemonStatus, Delivery, Kind, Label, LoggedOut, Memory,
    Moment, Problem, Secret, Status, StoreKind, printable, variables,
};
use kubecred_sources::{Placed, Work};
use serde::Serialize;
use serde_json::Value;

use crate::Mode;
use crate::agent::Agent;
use crate::credential::{Obtained, Wish, render};

const WORTH_KEEPING: Duration = Duration::from_secs(2);

pub struct Session {
    agent: Arc<Agent>,
    /// The login, or with a job's id the lease, that this client is making.
    turn: Option<(Wish, Option<JobId>)>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Done {
    Nothing,
    Answer(Answer),
    Unkept(Option<Secret>),
    Memory(Memory),
    Value(Value),
    LoggedOut(Vec<LoggedOut>),
    Count(usize),
    Status(Status),
    Daemon(DaemonStatus),
}

impl Session {
    pub fn new(agent: Arc<Agent>) -> Self {
        Self { agent, turn: None }
    }

    pub fn holds_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub async fn answer(&mut self, ask: Ask) -> Result<Done, Problem> {
        self.agent.with(|state, now| state.last_request = now);
        if !matches!(ask, Ask::Deliver { .. }) {
            self.end_turn(None);
        }
        Ok(match ask {
            Ask::Credential { call, asker } => Done::Answer(self.credential(&call, asker).await?),
            Ask::BeginLogin(call) => Done::Memory(self.begin_login(&call).await?),
            Ask::Deliver { call, result } => {
                Done::Unkept(Box::pin(self.deliver(&call, *result)).await?)
            }
            Ask::Query { call, question } => {
                Done::Value(Box::pin(self.query(&call, question)).await?)
            }
            Ask::Logout { selection, force, call } => Done::LoggedOut(
                Box::pin(self.agent.log_out(&selection, force, call.as_ref())).await,
            ),
            Ask::DropLeases(selection) => {
                Done::Count(self.agent.with(|state, _| state.lifecycle.drop_leases(&selection)))
            }
            Ask::Status => Done::Status(self.agent.status()),
            Ask::Daemon => Done::Daemon(self.agent.daemon_status()),
            Ask::Stop if self.agent.mode == Mode::Job => {
                return Err(Problem::lasting(
                    "this daemon belongs to `kubecred run`, and stops with its job",
                ));
            }
            Ask::Stop => {
                self.agent.stop_asked.notify_one();
                Done::Nothing
            }
        })
    }

    async fn credential(&mut self, call: &Call, asker: Asker) -> Result<Answer, Problem> {
        let record = |problem: &Problem| {
            let source = call.arguments[0].expose().to_owned();
            self.agent.record_failure(&Label { source, ..Label::default() }, problem);
        };
        let Some(placed) = Placed::read(call) else {
            // A client may hide what `kubecred` is about to say.
            call.variable(variables::EXEC_INFO)
                .and_then(|_| Placed::complaint(call))
                .inspect(record);
            return Ok(Answer::NotForYou);
        };
        let placed = placed.inspect_err(record)?;
        let wish = self.agent.wish(placed, call, asker).await;
        Ok(match self.agent.obtain(&wish).await? {
            Obtained::Credential { credential, until, renew } => {
                // Without a daemon, a child that waits to renew would hold the store.
                let renew = renew && self.agent.mode != Mode::Alone;
                Answer::Ready { output: render(&wish.placed, credential, until)?, renew }
            }
            Obtained::NotForYou => Answer::NotForYou,
            Obtained::Turn(job, memory) => {
                self.turn = Some((wish, job));
                self.refuse_other_store(call).inspect_err(|it| self.end_turn(Some(it.clone())))?;
                Answer::YourTurn(memory)
            }
        })
    }

    async fn begin_login(&mut self, call: &Call) -> Result<Memory, Problem> {
        self.refuse_other_store(call)?;
        let mut wish = self.agent.wish(Placed::require(call)?, call, Asker::Attended).await;
        let Basis::Personal(key) = wish.want.basis else {
            return Err(Problem::lasting("this credential needs no login").hint("just use it"));
        };
        wish.want.parent = None;
        let (turn, memory) = self.agent.with(|state, _| {
            (state.lifecycle.take_turn(key, &wish.want.label), state.lifecycle.memory(&key))
        });
        // The pending login may be a forgotten prompt, so one that is asked for goes on without.
        self.turn = (turn == Turn::Yours).then_some((wish, None));
        Ok(memory)
    }

    /// Somebody who asks for one store must not find their secret in another.
    fn refuse_other_store(&self, call: &Call) -> Result<(), Problem> {
        let own = self.agent.store.kind();
        match StoreKind::parse(call.variable(variables::STORE))? {
            Some(asked) if asked != own && self.agent.mode == Mode::Daemon => {
                let (asked, own) = (asked.name(), own.name());
                Err(Problem::lasting(format!(
                    "KUBECRED_STORE is {asked}, but the running daemon's store is {own}"
                ))
                .hint("run `kubecred daemon stop` first"))
            }
            _ => Ok(()),
        }
    }

    async fn deliver(
        &mut self,
        call: &Call,
        result: Result<Delivery, Problem>,
    ) -> Result<Option<Secret>, Problem> {
        let delivery = match result {
            Ok(delivery) => delivery,
            Err(problem) => {
                self.end_turn(Some(problem));
                return Ok(None);
            }
        };
        // A login needs no turn, so that one survives its daemon being replaced meanwhile.
        let placed = Placed::require(call);
        let wish = match (&delivery, &self.turn) {
            (Delivery::Login(_), Some((wish, None))) => wish.clone(),
            _ => self.agent.wish(placed?, call, Asker::Attended).await,
        };
        let label = &wish.want.label;
        match (delivery, wish.want.basis, &self.turn) {
            (Delivery::Login(login), Basis::Personal(key), _) => {
                tracing::info!("{label}: logged in with {}", printable(&login.id));
                self.agent.with(|state, now| {
                    state.keep_order(&wish);
                    state.failures.recover_account(label);
                    state.lifecycle.log_in(now, key, label, login);
                });
            }
            (Delivery::Lease(lease), _, Some((held, Some(id))))
                if held.want.key == wish.want.key
                    && lease.expires_at > Moment::now() + WORTH_KEEPING =>
            {
                self.land(*id, Ok(Outcome::Lease(lease, None)));
            }
            // The plugin's account changed while it ran, or its credential is all but over. The
            // caller gets what it would have got without kubecred.
            (Delivery::Lease(lease), ..) => {
                self.end_turn(None);
                let (min_ttl, end) = (wish.want.min_ttl, lease.expires_at);
                let will_do = min_ttl.is_zero() || end >= Moment::now() + min_ttl;
                let until = end.min(Moment::now() + min_ttl.max(WORTH_KEEPING)).whole_second();
                return will_do.then(|| render(&wish.placed, lease.credential, until)).transpose();
            }
            (Delivery::Login(_), ..) => {
                return Err(Problem::lasting("this credential has no login"));
            }
        }
        self.turn = None;
        self.agent.progress.notify_waiters();
        // The login works even if this fails, and `status` says that it did.
        let _ = self.agent.save(Unsaved::Logins).await;
        Ok(None)
    }

    fn land(&self, id: JobId, result: Result<Outcome, Problem>) {
        self.agent.with(|state, now| {
            let job = state.lifecycle.jobs_under_way().find(|job| job.id == id).cloned();
            job.inspect(|job| state.land(now, job, result));
        });
    }

    /// Ends a turn that gave nothing. With no problem, the client has gone.
    fn end_turn(&mut self, problem: Option<Problem>) {
        let Some((Wish { want, .. }, job)) = self.turn.take() else { return };
        match (job, problem, want.basis.key()) {
            (Some(id), Some(problem), _) => self.land(id, Err(problem)),
            (Some(id), None, _) => self.agent.with(|state, now| state.lifecycle.abandon(now, id)),
            (None, problem, Some(key)) => {
                if let Some(problem) = &problem {
                    self.agent.record_failure(&want.label, problem);
                }
                self.agent.with(|state, now| {
                    state.lifecycle.give_up_turn(now, key, want.parent, problem);
                });
            }
            (None, _, None) => {}
        }
        self.agent.progress.notify_waiters();
    }

    async fn query(&self, call: &Call, question: Value) -> Result<Value, Problem> {
        let wish = self.agent.wish(Placed::require(call)?, call, Asker::Unattended).await;
        let key = wish.want.basis.key();
        let held = self.agent.until(|state, now| {
            state.keep_order(&wish);
            Ok(match state.lifecycle.use_login(now, &wish.want) {
                Err(Decision::Wait(until)) => return Err(until),
                Err(Decision::LoginNeeded(reason)) => Err(state.login_needed(&wish, reason)),
                Err(Decision::Fail(problem)) => Err(problem),
                _ => Ok(key.and_then(|key| state.lifecycle.login(&key))),
            })
        });
        let (login, chain) = held.await?.unzip();
        let order = Some(wish.placed.order.clone());
        let work =
            Work { order, login, chain: chain.unwrap_or_default(), ..self.agent.blank_work() };
        let (source, used) = (wish.placed.source, work.login.clone());
        let answer =
            self.agent.background.spawn(async move { source.query(&work, question).await });
        match (answer.await.map_err(|it| Problem::lasting(it.to_string()))?, key.zip(used)) {
            (Err(Problem { kind: Kind::LoginEnded, message, .. }), Some((key, used))) => {
                Err(self.agent.with(|state, now| {
                    state.lifecycle.refuse(now, key, &used, message.clone());
                    state.login_needed(&wish, Some(message))
                }))
            }
            (answer, _) => answer,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end_turn(None);
    }
}
