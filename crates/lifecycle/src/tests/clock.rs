//! A clock that is set back.

use kubecred_protocol::{ErrorKind, LoginRenewal, Selection};

use super::harness::{Harness, START, issued, lease, login, seconds};
use crate::Decision;

#[test]
fn a_cached_token_does_not_seem_to_last_longer() {
    let mut harness = Harness::new(60);
    let (first, printed) = harness.get();
    harness.set_clock_back(3600);
    assert_eq!(harness.get(), (first, printed - seconds(3600)));
}

#[test]
fn a_stored_token_does_not_seem_to_last_longer() {
    let mut harness = Harness::new(60);
    let (first, printed) = harness.get();
    let snapshot = harness.lifecycle.snapshot(harness.now);
    harness.now = harness.now - seconds(3600);
    harness.lifecycle = super::harness::restarted(harness.now, &snapshot);
    assert_eq!(harness.get(), (first, printed - seconds(3600)));
}

#[test]
fn a_token_being_issued_does_not_seem_to_last_longer_whenever_its_source_read_the_clock() {
    for read_before in [true, false] {
        let mut harness = Harness::new(60);
        harness.start_call();
        let task = harness.only_task();
        let early = read_before.then(|| harness.result(&task));
        harness.set_clock_back(3600);
        let result = early.unwrap_or_else(|| harness.result(&task));
        harness.lifecycle.complete(harness.now, task.id, result);
        assert_eq!(harness.get().1.since(harness.now).as_secs(), 57);
    }
}

#[test]
fn a_login_renewal_under_way_does_not_lengthen_the_session() {
    let until = Some(START + seconds(7200));
    let mut harness = Harness::rolling(60, LoginRenewal { until, ..LoginRenewal::default() });
    harness.jump(40);
    let renewal = harness.only_task();
    harness.set_clock_back(3600);
    harness.answer(&renewal);
    let status = &harness.lifecycle.login_statuses()[0];
    assert_eq!(status.ends_at, Some(START + seconds(3600)));
    assert_eq!(status.token_expires_at, Some(harness.now + seconds(60)));
}

#[test]
fn a_refresh_token_that_was_replaced_meanwhile_is_kept() {
    let mut harness = Harness::new(60);
    harness.start_call();
    let task = harness.only_task();
    harness.set_clock_back(3600);
    let lease = lease("token", harness.now, harness.now + seconds(60));
    let renewed = login("second", harness.now, None, None);
    harness.lifecycle.complete(harness.now, task.id, Ok(issued(lease, Some(renewed))));
    assert_eq!(harness.active_login().unwrap(), "second");
}

#[test]
fn a_waiting_caller_still_hears_of_the_failure_that_it_waited_for() {
    let mut harness = Harness::new(60);
    harness.start_call();
    harness.set_clock_back(3600);
    harness.failure = Some(ErrorKind::ParentNeeded);
    harness.answer_all();
    assert!(matches!(harness.decide(), Decision::Fail(_)));
}

#[test]
fn a_pending_revocation_is_not_put_off() {
    let mut harness = Harness::new(60);
    harness.failure = Some(ErrorKind::Transient);
    harness.lifecycle.log_out(harness.now, &Selection::default(), None);
    harness.answer_all();
    harness.set_clock_back(3600);
    assert!(harness.lifecycle.next_deadline().unwrap() <= harness.now + seconds(1));
}
