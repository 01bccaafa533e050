//! Answering a call for a credential.

use std::sync::Arc;

use async_trait::async_trait;
use kubecred_lifecycle::{Decision, JobId, Turn, Unsaved, Want};
use kubecred_protocol::{Result, 
    Asker, Basis, Invocation, Credential, ExecCredential, Key, ErrorKind, Label, LoginDefaults, Timestamp, Error,
    Secret,
};
use kubecred_sources::{Broker, Output, CredentialRequest};

use crate::agent::{Agent, State};

/// A call, read and ready for the lifecycle.
#[derive(Clone)]
pub struct Wish {
    pub placed: Arc<CredentialRequest>,
    pub want: Want,
}

pub enum Obtained {
    Credential {
        credential: Credential,
        until: Timestamp,
        renew: bool,
    },
    NotForYou,
    /// The caller holds the login's turn, or with a job's id, the lease's.
    Turn(Option<JobId>, LoginDefaults),
}

impl Agent {
    pub async fn wish(self: &Arc<Self>, placed: CredentialRequest, invocation: &Invocation, asker: Asker) -> Wish {
        let (arrived, order) = (Timestamp::now(), &placed.order);
        let (mut key, mut basis) = (order.key, order.basis);
        if order.guessable {
            let slow = self.stretcher.stretch(basis.key().unwrap_or(key)).await;
            key = Key::builder("stretched").part(slow.0).part(key.0).finish();
            basis = match basis {
                Basis::Nothing => Basis::Nothing,
                Basis::Personal(_) => Basis::Personal(slow),
                Basis::Supplied(_) => Basis::Supplied(slow),
            };
        }
        if basis == Basis::Nothing
            && let Some(parent) = &order.parent
        {
            key = Key::builder("descendant").part(key.0).optional_part(self.chain_behind(parent)).finish();
        }
        let want = Want {
            key,
            label: order.label.clone(),
            basis,
            worker: order.worker,
            checkable: order.checkable,
            trust: order.trust.clone(),
            min_ttl: placed.min_ttl,
            asker,
            parent: invocation.parent,
            arrived,
        };
        Wish { placed: Arc::new(placed), want }
    }

    /// The chain of the person's login that a call depends on. It changes with a logout or a new
    /// user, after which what was made with it must not be served.
    fn chain_behind(self: &Arc<Self>, invocation: &Invocation) -> Option<String> {
        let order = CredentialRequest::read(invocation)?.ok()?.order;
        match order.basis {
            Basis::Personal(key) => Some(self.with(|state, _| state.lifecycle.login(&key))?.1),
            Basis::Supplied(_) => None,
            Basis::Nothing => self.chain_behind(order.parent.as_ref()?),
        }
    }

    pub async fn obtain(self: &Arc<Self>, wish: &Wish) -> Result<Obtained> {
        let (want, mut has_arrived) = (&wish.want, false);
        let result = self
            .until(|state, now| {
                state.keep_order(wish);
                if !std::mem::replace(&mut has_arrived, true) {
                    state.lifecycle.arrive(now, want);
                }
                Ok(match state.lifecycle.decide(now, want) {
                    Decision::Serve { lease, until, renew } => Ok(Obtained::Credential {
                        credential: lease.credential.clone(),
                        until,
                        renew,
                    }),
                    Decision::Wait(until) => return Err(until),
                    Decision::NotForYou => Ok(Obtained::NotForYou),
                    Decision::RunPlugin(job) => Ok(Obtained::Turn(Some(job), LoginDefaults::default())),
                    Decision::LoginNeeded(reason) => {
                        state.arrange_login(now, wish, reason).ok_or(None)?
                    }
                    Decision::Fail(error) => Err(error),
                })
            })
            .await;
        match result {
            Err(error) if error.kind == ErrorKind::ParentNeeded && want.asker == Asker::Plugin => {
                Ok(Obtained::NotForYou)
            }
            result => result.inspect_err(|error| self.record_failure(&want.label, error)),
        }
    }

    pub fn record_failure(self: &Arc<Self>, label: &Label, error: &Error) {
        self.with(|state, now| {
            state.failures.record(now, label, error);
            state.lifecycle.keep_unsaved(Unsaved::Times);
        });
    }
}

impl State {
    pub fn keep_order(&mut self, wish: &Wish) {
        for key in [wish.want.key].into_iter().chain(wish.want.basis.key()) {
            self.orders.insert(key, wish.placed.clone());
        }
    }

    /// `None` while somebody else is logging in.
    fn arrange_login(
        &mut self,
        now: Timestamp,
        wish: &Wish,
        reason: Option<String>,
    ) -> Option<Result<Obtained>> {
        let (want, key) = (&wish.want, wish.want.basis.key()?);
        let turn = match want.asker {
            Asker::Plugin | Asker::Resigned | Asker::Background => {
                return Some(Ok(Obtained::NotForYou));
            }
            Asker::Attended => {
                self.lifecycle.ask_turn(now, key, &want.label, want.parent, want.arrived)
            }
            Asker::Unattended => {
                self.lifecycle.miss_login(key, &want.label);
                Turn::Refused(None)
            }
        };
        match turn {
            Turn::Yours => Some(Ok(Obtained::Turn(None, self.lifecycle.memory(&key)))),
            Turn::Wait => None,
            Turn::Refused(error) => {
                Some(Err(error.unwrap_or_else(|| self.login_needed(wish, reason))))
            }
        }
    }

    /// The one message for a missing login, with the command that mends it.
    pub fn login_needed(&self, wish: &Wish, reason: Option<String>) -> Error {
        let (key, server) =
            (wish.want.basis.key().unwrap_or(wish.want.key), &wish.want.label.server);
        let message = match reason {
            _ if self.lifecycle.is_login_pending(&key) => {
                format!("a login to {server} is pending in another terminal")
            }
            Some(reason) => format!("the login to {server} has ended: {reason}"),
            None => format!("not logged in to {server}"),
        };
        let command = wish.placed.login_command(&self.lifecycle.memory(&key));
        Error::new(ErrorKind::LoginNeeded, message).hint(format!("run `{command}`"))
    }
}

/// What the caller prints.
pub fn render(placed: &CredentialRequest, credential: Credential, until: Timestamp) -> Result<Secret> {
    let mut text = match placed.output {
        Output::Token => {
            credential.token.map(|token| token.expose().to_owned()).ok_or_else(|| {
                Error::permanent("this credential is a certificate, not a token")
                    .hint("leave out `-o token`")
            })?
        }
        Output::Json => {
            let until = jiff::Timestamp::from_millisecond(until.0).unwrap_or(jiff::Timestamp::MAX);
            let printed = ExecCredential::new(placed.api_version, credential, until.to_string());
            serde_json::to_string(&printed).expect("credentials are plain data")
        }
    };
    text.push('\n');
    Ok(text.into())
}

/// Serves one source the credential of another.
pub struct AgentBroker(pub Arc<Agent>);

#[async_trait]
impl Broker for AgentBroker {
    async fn credential(&self, invocation: &Invocation) -> Result<Credential> {
        let wish = self.0.wish(CredentialRequest::require(invocation)?, invocation, Asker::Resigned).await;
        match self.0.obtain(&wish).await {
            Ok(Obtained::Credential { credential, .. }) => Ok(credential),
            Ok(_) => Err(Error::new(
                ErrorKind::ParentNeeded,
                format!("it waits for the credential of {}", wish.want.label),
            )
            .hint("the next command that uses it will fetch that")),
            // What ended or rejected the other credential says nothing about this one's login.
            Err(error) if error.is_transient() => Err(error),
            Err(error) => Err(Error { kind: ErrorKind::Permanent, ..error }),
        }
    }
}
