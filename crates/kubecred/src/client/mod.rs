//! The command's way to whoever owns the store: the daemon, or this very process.

mod obtain;
mod rancher;
mod start;

use std::env;

use kubecred_daemon::{Alone, Ownership, copy_store, logs, nudge_owner};
use kubecred_protocol::{Ask, Connection, Places, Problem, Unanswered, variables};
use serde::de::DeserializeOwned;

pub use obtain::credential;
pub use rancher::{RancherLogin, Target};
pub use start::{start, stop};

/// Each try mends one thing: a missing, stopped or outdated daemon.
const TRIES: usize = 6;

/// Without a daemon this holds the store's lock, so it should not be kept while idle.
pub struct Link {
    places: Places,
    /// The connection of the last request, which may hold a turn.
    connection: Option<Connection>,
    alone: Option<Alone>,
}

/// Makes one request.
pub fn ask<T: DeserializeOwned>(ask: Ask) -> Result<T, Problem> {
    Link::new().ask(ask)
}

/// Where the daemon is, if there is one: in the usual places, or the temporary ones that stand in
/// for a home that cannot be written.
pub fn existing_places() -> Places {
    let usual = Places::find();
    let is_moved = usual.temporary().root().exists() && Ownership::prepare(&usual).is_err();
    if is_moved { usual.temporary() } else { usual }
}

/// Places that exist and can be written.
pub fn prepared_places() -> Result<Places, Problem> {
    let usual = Places::find();
    let Err(problem) = Ownership::prepare(&usual) else { return Ok(usual) };
    let temporary = usual.temporary();
    // Somebody else's folder where ours should be is for the user to look into.
    if problem.kind != kubecred_protocol::Kind::Passing {
        return Err(problem);
    }
    kubecred_protocol::sys::private_folder(temporary.root()).map_err(|_| problem.clone())?;
    Ownership::prepare(&temporary).map_err(|_| problem)?;
    copy_store(&usual, &temporary);
    Ok(temporary)
}

/// Whether `KUBECRED_DAEMON` forbids starting a daemon.
pub fn daemon_is_off() -> Result<bool, Problem> {
    match env::var(variables::DAEMON).unwrap_or_default().trim().to_lowercase().as_str() {
        "off" | "0" | "false" | "no" => Ok(true),
        "" | "on" | "1" | "true" | "yes" | "auto" => Ok(false),
        other => Err(Problem::lasting(format!("KUBECRED_DAEMON is `{other}`"))
            .hint("set it to off, or unset it")),
    }
}

impl Link {
    pub fn new() -> Self {
        Self { places: Places::find(), connection: None, alone: None }
    }

    pub fn ask<T: DeserializeOwned>(&mut self, ask: Ask) -> Result<T, Problem> {
        let mut turn = self.connection.take().filter(|_| matches!(ask, Ask::Deliver { .. }));
        let mut last = Unanswered::Absent;
        for _ in 0..TRIES {
            if let Some(alone) = &mut self.alone {
                return alone.exchange(ask);
            }
            let connection = turn.take().map_or_else(|| Connection::open(&self.places), Ok);
            last = match connection.and_then(|mut it| Ok((it.exchange(&ask)?, it))) {
                Ok((result, connection)) => {
                    self.connection = Some(connection);
                    return result;
                }
                Err(unanswered) => unanswered,
            };
            self.mend(&last)?;
        }
        Err(explain(&last, &self.places))
    }

    fn mend(&mut self, unanswered: &Unanswered) -> Result<(), Problem> {
        match unanswered {
            Unanswered::Silent => drop(nudge_owner(&self.places)),
            _ if Places::is_in_job() => {
                return Err(Problem::lasting(
                    "the daemon of this `kubecred run` job is gone or too old",
                )
                .hint("start the job again; outside a job, unset KUBECRED_JOB"));
            }
            Unanswered::Outdated => stop(&self.places, true).map(drop)?,
            Unanswered::Absent | Unanswered::Unusable(_) => self.find_owner(unanswered)?,
        }
        Ok(())
    }

    fn find_owner(&mut self, unanswered: &Unanswered) -> Result<(), Problem> {
        let is_off = daemon_is_off()?;
        let places = match prepared_places() {
            Ok(places) => places,
            Err(problem) if is_off && problem.is_passing() => {
                self.alone = Some(Alone::open(&self.places, None)?);
                return Ok(());
            }
            Err(problem) => return Err(problem),
        };
        if matches!(unanswered, Unanswered::Unusable(_)) && places == self.places {
            return Err(explain(unanswered, &places));
        }
        self.places = places;
        if !is_off {
            return start(&self.places);
        }
        // A daemon that is running all the same owns the store, so it is asked.
        if let Ownership::Ours(lock) = Ownership::settle(&self.places)? {
            logs::start(&self.places, false)?;
            self.alone = Some(Alone::open(&self.places, Some(lock))?);
        }
        Ok(())
    }
}

pub fn explain(unanswered: &Unanswered, places: &Places) -> Problem {
    let socket = places.socket();
    match unanswered {
        Unanswered::Unusable(error) => {
            Problem::lasting(format!("cannot use the socket {}: {error}", socket.display()))
                .hint("remove it, or set KUBECRED_HOME to a folder that only you can write")
        }
        Unanswered::Silent => {
            let process =
                nudge_owner(places).map(|id| format!(" (process {id})")).unwrap_or_default();
            Problem::passing(format!("the daemon{process} does not answer"))
                .hint("end that process; the next call starts another, and your logins are kept")
        }
        Unanswered::Outdated => Problem::lasting("an older daemon keeps being started")
            .hint("upgrade or remove the older copy of kubecred"),
        Unanswered::Absent => Problem::passing("the daemon went away without answering")
            .hint("see `kubecred daemon logs`, or run `kubecred daemon run` to watch it"),
    }
}
