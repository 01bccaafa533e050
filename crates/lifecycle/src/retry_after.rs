//! A server's `Retry-After`, which pauses a whole login, or one lease that has no login.

use kubecred_protocol::{Error, ErrorKind, Key, Timestamp};

use crate::backoff;
use crate::lease_entry::LeaseEntry;
use crate::leases::Leases;
use crate::logins::Logins;
use crate::task::Task;

/// Starts the pause that a task's error asks for, if any. The pause is shortened, in `error` too,
/// so that there is time for another attempt before a token expires.
pub fn start(
    now: Timestamp,
    task: &Task,
    error: &mut Error,
    logins: &mut Logins,
    leases: &mut Leases,
) {
    let ErrorKind::Throttled(seconds) = &mut error.kind else { return };
    if let Some(expiry) = next_expiry(now, task, logins, leases) {
        *seconds = (expiry.since(now) * 3 / 4).as_secs().min(*seconds);
    }
    if let Some(until) = throttled_until(task, logins, leases) {
        *until = backoff::retry_after(now, error).max(*until);
    }
}

/// Ends the pause, because `task` has succeeded during it. Returns the other leases that it covered.
pub fn end(task: &Task, logins: &mut Logins, leases: &mut Leases) -> Vec<Key> {
    if let Some(until) = throttled_until(task, logins, leases) {
        *until = Timestamp::default();
    }
    leases.keys_where(|key, lease| key != task.key && is_covered(task, key, lease))
}

fn throttled_until<'a>(
    task: &Task,
    logins: &'a mut Logins,
    leases: &'a mut Leases,
) -> Option<&'a mut Timestamp> {
    match task.login_key {
        Some(key) => logins.get_mut(key).map(|login| &mut login.throttled_until),
        None => leases.get_mut(task.key).map(|lease| &mut lease.throttled_until),
    }
}

/// The first expiry among the login and the leases in use that the task's pause covers.
fn next_expiry(now: Timestamp, task: &Task, logins: &Logins, leases: &Leases) -> Option<Timestamp> {
    let of_login = logins.get(task.login_key).and_then(|entry| entry.held()?.expires_at);
    let in_use =
        leases.iter().filter(|(key, lease)| is_covered(task, *key, lease) && lease.is_in_use(now));
    let of_leases = in_use.filter_map(|(_, lease)| Some(lease.token.as_ref()?.serve_until()));
    of_leases.chain(of_login).filter(|expiry| now < *expiry).min()
}

fn is_covered(task: &Task, key: Key, lease: &LeaseEntry) -> bool {
    let has_same_login = task.login_key.is_some() && lease.login_key == task.login_key;
    key == task.key || has_same_login
}
