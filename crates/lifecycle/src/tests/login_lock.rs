//! Which caller may prompt for a login.

use kubecred_protocol::{Error, ErrorKind, Label, Selection, Timestamp};

use super::harness::{Harness, LOGIN, START, caller, login, seconds};
use crate::{Caller, LockResponse};

fn request_lock_since(harness: &mut Harness, parent: u32, arrived_at: Timestamp) -> LockResponse {
    let caller = Caller { parent_pid: Some(parent), ..caller(arrived_at) };
    harness.lifecycle.request_login_lock(harness.now, LOGIN, &Label::default(), &caller)
}

/// A new call, a moment later.
fn request_lock(harness: &mut Harness, parent: u32) -> LockResponse {
    harness.now = harness.now + seconds(1) / 50;
    request_lock_since(harness, parent, harness.now)
}

fn release_lock(harness: &mut Harness, parent: u32, kind: Option<ErrorKind>) {
    let error = kind.map(|kind| Error::new(kind, "no login"));
    harness.lifecycle.release_login_lock(harness.now, LOGIN, Some(parent), error);
}

fn locked() -> Harness {
    let mut harness = Harness::without_login(3600);
    assert_eq!(request_lock(&mut harness, 0), LockResponse::Acquired);
    harness
}

#[test]
fn one_login_is_pending_at_a_time() {
    let mut harness = locked();
    assert!((1..500).all(|parent| request_lock(&mut harness, parent) == LockResponse::Busy));
    assert!(!harness.lifecycle.try_lock_login(LOGIN, &Label::default()));
    harness.log_in(login("first", harness.now, None, None));
    assert!(!harness.lifecycle.view().is_login_pending(&LOGIN));
}

#[test]
fn a_logout_does_not_let_a_second_prompt_in() {
    let mut harness = Harness::new(3600);
    assert!(harness.lifecycle.try_lock_login(LOGIN, &Label::default()));
    harness.lifecycle.log_out(harness.now, &Selection::default(), None);
    assert_eq!(request_lock(&mut harness, 1), LockResponse::Busy);
}

#[test]
fn a_waiting_caller_takes_over_after_a_disconnect() {
    let mut harness = locked();
    release_lock(&mut harness, 0, None);
    assert_eq!(request_lock_since(&mut harness, 0, START), LockResponse::Acquired);
    assert_eq!(request_lock_since(&mut harness, 2, START), LockResponse::Busy);
}

#[test]
fn those_who_waited_share_a_failure_and_the_next_command_may_try_again() {
    let mut harness = locked();
    release_lock(&mut harness, 0, Some(ErrorKind::PasswordRejected));
    assert!(matches!(request_lock_since(&mut harness, 1, START), LockResponse::Refused(Some(_))));
    assert_eq!(request_lock(&mut harness, 2), LockResponse::Acquired);
}

#[test]
fn a_client_whose_user_declined_is_not_prompted_again_for_ten_minutes() {
    let mut harness = locked();
    release_lock(&mut harness, 0, None);
    harness.jump(599);
    assert_eq!(request_lock(&mut harness, 0), LockResponse::Refused(None));
    harness.jump(1);
    assert_eq!(request_lock(&mut harness, 0), LockResponse::Acquired);
}

#[test]
fn five_hundred_calls_after_an_abandoned_login_start_at_most_one_more() {
    for (ending, more) in [(None, 1), (Some(ErrorKind::LoginNeeded), 0)] {
        let mut harness = locked();
        release_lock(&mut harness, 0, ending);
        let started = (1..=500).filter(|parent| {
            let is_started = request_lock(&mut harness, *parent) == LockResponse::Acquired;
            is_started.then(|| release_lock(&mut harness, *parent, ending)).is_some()
        });
        assert_eq!(started.count(), more);
        assert!(harness.lifecycle.try_lock_login(LOGIN, &Label::default()));
    }
}

#[test]
fn pauses_grow_and_are_forgotten_by_the_next_day() {
    let mut harness = locked();
    for (parent, pause) in (0..).zip([30, 60, 120, 240, 480, 900, 900]) {
        release_lock(&mut harness, parent, Some(ErrorKind::LoginNeeded));
        harness.jump(pause - 1);
        assert_eq!(request_lock(&mut harness, parent + 1), LockResponse::Refused(None));
        harness.jump(1);
        assert_eq!(request_lock(&mut harness, parent + 1), LockResponse::Acquired);
    }
    release_lock(&mut harness, 7, None);
    harness.jump(24 * 3600);
    assert_eq!(request_lock(&mut harness, 8), LockResponse::Acquired);
    release_lock(&mut harness, 8, None);
    assert_eq!(request_lock(&mut harness, 9), LockResponse::Acquired);
}
