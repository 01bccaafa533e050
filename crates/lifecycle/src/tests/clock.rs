//! A clock that is changed.

use kubecred_protocol::{ErrorKind, RollingLimits, Selection};

use super::harness::{Harness, START, issued, lease, login, seconds};
use crate::Decision;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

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
    let mut harness = Harness::rolling(60, RollingLimits { until, ..RollingLimits::default() });
    harness.jump(40);
    let renewal = harness.only_task();
    harness.set_clock_back(3600);
    harness.answer(&renewal);
    let status = &harness.lifecycle.view().login_statuses()[0];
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

/// Steps of five hours and two days either way, each with the daemon running and stopped.
fn steps() -> impl Iterator<Item = (i64, bool)> {
    [5, -5, 48, -48].into_iter().flat_map(|hours| [(hours * 3600, false), (hours * 3600, true)])
}

/// Steps the clock and corrects it, with the daemon looking at its deadlines each time.
fn step_and_correct(harness: &mut Harness, (step, is_stopped): (i64, bool)) {
    for step in [step, -step] {
        harness.step_clock(step, is_stopped);
        harness.jump(0);
        harness.answer_all();
    }
}

#[test]
fn a_step_and_its_correction_change_no_logins_end() {
    let session =
        RollingLimits { until: Some(START + seconds(16 * HOUR)), ..RollingLimits::default() };
    let logins = [
        (30 * DAY, None),
        (DAY, None),
        (DAY, Some(RollingLimits::default())),
        (6 * HOUR, Some(session)),
    ];
    for (step, (life, renewal)) in steps().flat_map(|step| logins.map(|login| (step, login))) {
        let first = login("first", START, Some(START + seconds(life)), renewal);
        let mut harness = Harness::with_login(life, first);
        let end = harness.lifecycle.view().login_statuses()[0].ends_at;
        step_and_correct(&mut harness, step);
        harness.get();
        assert_eq!(
            harness.lifecycle.view().login_statuses()[0].ends_at,
            end,
            "{step:?} {renewal:?}"
        );
    }
}

#[test]
fn a_login_works_while_the_clock_is_wrong() {
    for (step, is_stopped) in steps() {
        let mut harness = Harness::rolling(DAY, RollingLimits::default());
        harness.step_clock(step, is_stopped);
        harness.get();
        harness.run_for(3 * DAY);
        harness.get();
    }
}

#[test]
fn a_key_survives_a_step_during_an_outage() {
    for step in steps() {
        let mut harness = Harness::rolling(DAY, RollingLimits::default());
        harness.failure = Some(ErrorKind::Transient);
        step_and_correct(&mut harness, step);
        harness.run_for(HOUR);
        harness.failure = None;
        harness.run_for(5);
        harness.get();
    }
}

#[test]
fn a_login_with_no_issue_time_from_its_server_survives_a_step() {
    for step in steps() {
        let first = login("first", START, Some(START + seconds(DAY)), None);
        let mut harness = Harness::with_login(HOUR, first);
        harness.logins.clear();
        step_and_correct(&mut harness, step);
        harness.run_for(23 * HOUR);
        harness.get();
        harness.run_for(HOUR);
        assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))), "{step:?}");
    }
}

#[test]
fn a_server_that_is_gone_is_not_asked_for_ever() {
    let mut harness = Harness::rolling(60, RollingLimits::default());
    harness.failure = Some(ErrorKind::Transient);
    harness.jump(61);
    harness.run_for(DAY);
    assert_eq!((harness.log.len(), harness.lifecycle.next_deadline()), (10, None));
}

#[test]
fn a_step_forward_does_not_cancel_a_revocation() {
    let mut harness = Harness::rolling(DAY, RollingLimits::default());
    harness.failure = Some(ErrorKind::Transient);
    harness.lifecycle.log_out(harness.now, &Selection::default(), None);
    harness.answer_all();
    (harness.failure, harness.log) = (None, Vec::new());
    harness.step_clock(48 * 3600, true);
    harness.run_for(1);
    assert_eq!(harness.revoked_logins(), ["first"]);
}
