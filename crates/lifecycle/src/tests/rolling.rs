//! Rolling logins, which replace their token before it expires.

use kubecred_protocol::{ErrorKind, RevocationReason, RollingLimits};

use super::harness::{Harness, START, login, seconds};
use crate::{Decision, SaveUrgency, TaskKind};

fn session(life: u64) -> RollingLimits {
    RollingLimits { until: Some(START + seconds(life)), ..RollingLimits::default() }
}

fn reason(harness: &mut Harness) -> String {
    match harness.call() {
        Decision::LoginNeeded(Some(reason)) => reason,
        other => panic!("the login has not ended: {other:?}"),
    }
}

#[test]
fn a_login_is_renewed_in_the_background_and_stops_with_the_session() {
    let mut harness = Harness::rolling(60, session(3600));
    harness.run_for(3580);
    harness.get();
    let renewals = harness.times(|kind| matches!(kind, TaskKind::RenewLogin)).len();
    assert!((85..=100).contains(&renewals), "{renewals}");
    assert_eq!(harness.revoked_logins().len(), renewals);
    harness.run_for(20);
    assert_eq!(reason(&mut harness), "it reached its time limit");
    assert_eq!(harness.lifecycle.next_deadline(), None);
}

#[test]
fn use_moves_the_idle_limit_and_renewal_does_not() {
    let mut harness =
        Harness::rolling(60, RollingLimits { idle_limit: Some(seconds(600)), ..session(36000) });
    for _ in 0..5 {
        harness.run_for(590);
        harness.get();
    }
    harness.run_for(600);
    assert_eq!(reason(&mut harness), "it went unused for too long");
}

#[test]
fn sleeping_past_the_tokens_expiry_needs_a_new_login() {
    let mut harness = Harness::rolling(60, session(3600));
    harness.jump(61);
    assert_eq!(reason(&mut harness), "its token expired before it could be renewed");
    assert!(harness.log.iter().all(|(_, task)| matches!(task.kind, TaskKind::VerifyLogin)));
}

#[test]
fn a_token_that_would_outlive_its_login_is_deleted_on_time() {
    let mut harness = Harness::rolling(7200, session(3600));
    harness.run_for(7200);
    assert_eq!(harness.times(|kind| matches!(kind, TaskKind::Revoke(_))), [START + seconds(3600)]);
}

#[test]
fn a_rotating_key_is_replaced_on_schedule_even_after_a_restart() {
    let every = RollingLimits { interval: Some(seconds(24 * 3600)), ..RollingLimits::default() };
    let mut harness = Harness::with_login(90 * 24 * 3600, login("first", START, None, Some(every)));
    for day in 1..=30 {
        harness.restart();
        harness.run_for(24 * 3600);
        assert_eq!(harness.revoked_logins().len(), day);
    }
    assert!(!harness.revoked_logins().contains(&harness.active_login().unwrap().as_str()));
}

#[test]
fn a_predecessor_is_revoked_only_after_the_tasks_that_use_it() {
    let mut harness = Harness::rolling(60, session(3600));
    harness.start_call();
    let issue = harness.only_task();
    harness.lifecycle.snapshot(harness.now);
    harness.run_for(40);
    assert_ne!(harness.active_login().unwrap(), "first");
    assert_eq!((harness.revoked_logins(), harness.lifecycle.unsaved()), (vec![], SaveUrgency::Now));
    harness.answer(&issue);
    assert_eq!(super::revocations::attempt(&harness.only_task()).reason, RevocationReason::Renewed);
}

#[test]
fn a_renewal_that_completes_after_the_login_was_replaced_is_revoked() {
    let mut harness = Harness::rolling(60, session(3600));
    harness.jump(40);
    let renewal = harness.only_task();
    harness.log_in(login("second", harness.now, None, None));
    harness.answer(&renewal);
    harness.answer_all();
    let mut revoked_logins = harness.revoked_logins();
    revoked_logins.sort_unstable();
    assert_eq!(
        (harness.active_login().unwrap().as_str(), revoked_logins),
        ("second", vec!["first", "token-1"])
    );
}

#[test]
fn a_renewal_that_completes_after_the_session_does_not_revive_it() {
    let mut harness = Harness::rolling(60, session(100));
    harness.jump(40);
    let mut renewal = harness.only_task();
    harness.now = START + seconds(101);
    renewal.login_ends_at = None;
    harness.answer(&renewal);
    harness.answer_all();
    assert_eq!(
        (harness.active_login(), harness.revoked_logins()),
        (None, vec!["first", "token-1"])
    );
}

#[test]
fn a_key_that_is_used_to_log_in_again_is_no_longer_due_for_deletion() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Transient);
    harness.log_in(login("second", harness.now, None, None));
    harness.answer_all();
    (harness.failure, harness.log) = (None, Vec::new());
    harness.log_in(login("first", harness.now, None, None));
    harness.run_for(600);
    assert_eq!(harness.revoked_logins(), ["second"]);
}
