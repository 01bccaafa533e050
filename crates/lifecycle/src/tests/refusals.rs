//! A login that the server refuses, for a while or for good.

use kubecred_protocol::{Capabilities, ErrorKind, Label, LoginKey, RollingLimits, Selection};

use super::harness::{Harness, LOGIN, START, login, restarted, seconds};
use crate::{Decision, TaskKind};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// From now on the server answers 401, and one call has found that out.
fn refused(mut harness: Harness) -> Harness {
    harness.failure = Some(ErrorKind::LoginEnded);
    assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))));
    harness.log.clear();
    harness
}

fn rotating_key(life: u64) -> Harness {
    let daily = RollingLimits { interval: Some(seconds(DAY)), ..RollingLimits::default() };
    Harness::rolling(life, daily)
}

#[test]
fn a_call_gets_a_token_within_five_seconds_of_the_refusals_end() {
    for (refused_for, restarts) in [(1, false), (600, true), (20 * DAY, false), (20 * DAY, true)] {
        let first = login("first", START, Some(START + seconds(30 * DAY)), None);
        let mut harness = refused(Harness::with_login(HOUR, first));
        harness.run_for(refused_for);
        assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))));
        if restarts {
            harness.restart();
        }
        harness.failure = None;
        harness.run_for(5);
        harness.get();
        assert_eq!(harness.active_login().unwrap(), "first");
        assert!(harness.revoked_logins().is_empty());
    }
}

#[test]
fn the_token_is_tried_before_a_person_is_asked_to_log_in() {
    let mut harness = refused(Harness::new(HOUR));
    harness.failure = None;
    harness.run_for(1);
    harness.caller.capabilities = Capabilities::EXEC;
    assert!(matches!(harness.call(), Decision::HandOver));
    harness.caller.capabilities = Capabilities::command(true);
    harness.get();
}

#[test]
fn an_outage_after_a_refusal_is_reported_as_an_outage() {
    let mut harness = refused(Harness::new(HOUR));
    harness.failure = Some(ErrorKind::Transient);
    harness.run_for(5);
    assert_eq!(harness.error().kind, ErrorKind::Transient);
    harness.failure = None;
    harness.run_for(5);
    harness.get();
}

#[test]
fn a_client_in_a_loop_causes_twelve_requests_a_minute() {
    let mut harness = refused(Harness::new(HOUR));
    for _ in 0..6001 {
        assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))));
        harness.now = harness.now + seconds(1) / 100;
    }
    assert_eq!(harness.log.len(), 12);
}

#[test]
fn with_no_call_the_login_comes_back_in_the_background() {
    let mut harness = refused(Harness::new(HOUR));
    harness.lifecycle.note_missing_login(LOGIN, &Label::default());
    harness.failure = None;
    harness.run_for(15);
    assert_eq!(harness.active_login().unwrap(), "first");
    harness.lifecycle.note_missing_login(LOGIN, &Label::default());
    assert_eq!(harness.lifecycle.take_notices().len(), 2, "the next refusal is announced again");
}

#[test]
fn a_deleted_token_is_tried_a_few_times_and_then_only_at_a_call() {
    let mut harness = refused(Harness::new(HOUR));
    harness.run_for(60);
    assert_eq!(harness.log.len(), 2);
    harness.run_for(DAY);
    assert_eq!((harness.log.len(), harness.lifecycle.next_deadline()), (9, None));
}

#[test]
fn a_rotating_key_survives_days_of_refusals_with_no_call() {
    let mut harness = rotating_key(7 * DAY);
    harness.failure = Some(ErrorKind::LoginEnded);
    harness.run_for(7 * DAY - 600);
    assert!(harness.active_login().is_none() && harness.lifecycle.view().has_rolling_login());
    assert!(harness.log.len() < 6 * 24 * 3, "{}", harness.log.len());
    harness.failure = None;
    harness.run_for(600);
    assert_eq!(harness.revoked_logins(), ["first"], "the overdue rotation is made at once");
    harness.run_for(30 * DAY);
    harness.get();
}

#[test]
fn a_refusal_after_the_tokens_expiry_ends_the_login() {
    let mut harness = refused(rotating_key(HOUR));
    harness.run_for(DAY);
    assert!(harness.lifecycle.view().previous_login(&LOGIN).is_none());
    assert_eq!(harness.lifecycle.next_deadline(), None);
    assert!(harness.log.len() < 50, "{}", harness.log.len());
}

#[test]
fn a_session_that_ran_out_during_the_refusal_is_revoked_and_not_served() {
    let session = RollingLimits { until: Some(START + seconds(HOUR)), ..RollingLimits::default() };
    let mut harness = refused(Harness::rolling(DAY, session));
    harness.run_for(HOUR);
    harness.failure = None;
    harness.run_for(5);
    assert!(matches!(harness.call(), Decision::LoginNeeded(Some(why)) if why.contains("limit")));
    assert_eq!(harness.revoked_logins(), ["first"]);
}

#[test]
fn a_login_that_cannot_be_verified_stays_refused_and_a_logout_revokes_it() {
    let first = login("first", START, Some(START + seconds(DAY)), None);
    let mut harness = refused(Harness::with_login(HOUR, first));
    harness.can_verify = false;
    harness.failure = None;
    harness.run_for(60);
    harness.set_clock_back(60);
    harness.run_for(HOUR);
    assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))));
    assert_eq!(harness.lifecycle.next_deadline(), None);
    harness.lifecycle.log_out(harness.now, &Selection::default(), None);
    harness.answer_all();
    assert_eq!(harness.revoked_logins(), ["first"]);
}

#[test]
fn a_job_logs_in_again_and_revokes_its_refused_token() {
    let mut harness = Harness::without_login(HOUR);
    harness.spec.login = Some(LoginKey::Unattended(LOGIN));
    harness.get();
    let first = harness.active_login().unwrap();
    harness.jump(29);
    harness.failure = Some(ErrorKind::LoginEnded);
    let check = harness.only_task();
    harness.answer(&check);
    harness.failure = None;
    harness.get();
    assert_eq!(harness.revoked_logins(), [first]);
    assert_eq!(harness.times(|kind| matches!(kind, TaskKind::LogIn)).len(), 2);
}

#[test]
fn a_login_that_the_last_release_stored_as_refused_or_lapsed_works_again() {
    for is_lapsed in [false, true] {
        let mut harness = refused(Harness::new(HOUR));
        let mut stored = serde_json::to_value(harness.lifecycle.snapshot(START)).unwrap();
        let entry = &mut stored["logins"][0][1];
        entry["standing"]["ended"].as_object_mut().unwrap().remove("cause").unwrap();
        entry["clock"] = serde_json::json!({"is_lapsed": is_lapsed, "needs_issue_time": is_lapsed});
        harness.lifecycle = restarted(START, &serde_json::from_value(stored).unwrap());
        // Only a refusal needs the server's word to be undone.
        harness.can_verify = !is_lapsed;
        harness.failure = None;
        harness.get();
    }
}
