//! Making no requests while idle, and sending each notice once.

use kubecred_protocol::{Label, LoginKey, Selection};

use super::harness::{Harness, LOGIN, START, key, login, seconds};
use crate::{Notice, SaveUrgency};

#[test]
fn an_unused_lease_is_renewed_once_and_then_removed() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.run_for(3600);
    assert_eq!((harness.leases.len(), harness.lifecycle.next_deadline()), (2, None));
    let requests = harness.log.len();
    harness.jump(3600);
    harness.answer_all();
    assert_eq!(harness.log.len(), requests);
    assert!(!harness.lifecycle.view().contains(&key(0)));
}

#[test]
fn a_restored_lease_starts_no_task_until_it_is_asked_for() {
    let mut harness = Harness::new(3600);
    let (first, _) = harness.get();
    harness.restart();
    assert!(harness.lifecycle.poll_task().is_none() && harness.lifecycle.next_deadline().is_none());
    assert_eq!(harness.get().0, first);
}

#[test]
fn dropped_leases_leave_no_deadline() {
    let mut harness = Harness::new(3600);
    harness.get();
    assert_eq!(harness.lifecycle.drop_leases(&Selection::default()), 1);
    assert_eq!(harness.lifecycle.next_deadline(), None);
}

#[test]
fn a_warm_call_needs_no_saving() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.lifecycle.snapshot(harness.now);
    harness.get();
    assert_eq!(harness.lifecycle.unsaved(), SaveUrgency::AtExit);
}

#[test]
fn a_jobs_login_is_forgotten_when_the_job_is_long_over() {
    let mut harness = Harness::without_login(60);
    harness.spec.login = Some(LoginKey::Unattended(LOGIN));
    harness.get();
    harness.run_for(600);
    harness.jump(3600);
    assert!(!harness.lifecycle.view().contains(&LOGIN));
}

#[test]
fn the_end_of_a_login_in_use_is_announced_once() {
    let at = START + seconds(3600);
    let mut harness = Harness::with_login(600, login("first", START, Some(at), None));
    let mut notices = Vec::new();
    for minute in 0..59 {
        harness.get();
        harness.run_for(60);
        notices.extend(harness.lifecycle.take_notices().into_iter().map(|notice| (minute, notice)));
        harness.restart();
    }
    assert_eq!(notices, [(49, Notice::LoginEnding { key: LOGIN, label: Label::default(), at })]);
}

#[test]
fn a_missing_login_is_announced_once_until_somebody_logs_in() {
    let mut harness = Harness::without_login(3600);
    let count_notices = |harness: &mut Harness| {
        (0..500).for_each(|_| harness.lifecycle.note_missing_login(LOGIN, &Label::default()));
        harness.lifecycle.take_notices().len()
    };
    assert_eq!(count_notices(&mut harness), 1);
    harness.restart();
    assert_eq!(count_notices(&mut harness), 0);
    harness.log_in(login("first", START, None, None));
    assert_eq!(count_notices(&mut harness), 1);
}
