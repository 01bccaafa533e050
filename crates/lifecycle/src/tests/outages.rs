//! Serving and retrying while a server fails.

use kubecred_protocol::{Capabilities, Error, ErrorKind, Issued, LoginKey, RollingLimits};

use super::harness::{Harness, LOGIN, START, key, login, seconds};
use crate::{Decision, SaveUrgency, TaskKind, TaskOutput};

#[test]
fn a_valid_lease_is_served_to_its_end_and_service_resumes_with_the_server() {
    let mut harness = Harness::new(600);
    let (first, printed) = harness.get();
    harness.failure = Some(ErrorKind::Transient);
    while harness.now < printed {
        assert_eq!(harness.get().0, first);
        harness.run_for(1);
    }
    assert_eq!(harness.error().kind, ErrorKind::Transient);
    harness.failure = None;
    harness.run_for(5);
    assert_ne!(harness.get().0, first);
}

#[test]
fn failed_renewals_back_off_with_jitter() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.failure = Some(ErrorKind::Transient);
    harness.run_for(3600);
    let tries = harness.times(|kind| matches!(kind, TaskKind::Issue { old_lease_until: Some(_) }));
    let gaps: Vec<_> = tries.windows(2).map(|pair| pair[1].since(pair[0])).collect();
    let longest = [1, 2, 4, 8, 16, 32, 64].map(seconds);
    assert!(longest.iter().zip(&gaps).all(|(it, gap)| (*it * 3 / 4..=*it).contains(gap)));
    assert_ne!(gaps[..7], longest);
    assert!(tries.len() < 40, "{}", tries.len());
}

#[test]
fn callers_in_a_loop_do_not_hammer_a_failing_server() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Transient);
    for _ in 0..6000 {
        harness.error();
        harness.now = harness.now + seconds(1) / 100;
    }
    assert!((12..=16).contains(&harness.log.len()), "{}", harness.log.len());
}

#[test]
fn retry_after_holds_for_every_lease_of_the_login() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Throttled(60));
    harness.error();
    (harness.failure, harness.spec.key) = (None, key(1));
    harness.run_for(20);
    assert!(matches!(harness.error().kind, ErrorKind::Throttled(40..=41)));
    harness.run_for(35);
    assert!(
        matches!(harness.start_call(), Decision::Wait(Some(until)) if until == harness.now + seconds(5))
    );
    harness.run_for(5);
    assert_eq!(harness.log.len(), 1);
    harness.get();
}

#[test]
fn retry_after_holds_for_the_checks_of_a_lease_with_no_login() {
    let mut harness = Harness::without_login(3600);
    harness.get();
    harness.failure = Some(ErrorKind::Throttled(300));
    for _ in 0..300 {
        harness.run_for(1);
        harness.get();
    }
    assert_eq!(harness.times(|kind| matches!(kind, TaskKind::Check(_))).len(), 1);
}

#[test]
fn a_rejected_password_is_sent_once_even_across_restarts() {
    let mut harness = Harness::without_login(3600);
    (harness.spec.login, harness.failure) =
        (Some(LoginKey::Unattended(LOGIN)), Some(ErrorKind::PasswordRejected));
    harness.error();
    assert_eq!(harness.lifecycle.unsaved(), SaveUrgency::Now);
    for _ in 0..60 {
        harness.run_for(24 * 3600);
        harness.restart();
        assert_eq!(harness.error().kind, ErrorKind::PasswordRejected);
    }
    assert_eq!(harness.log.len(), 1);
    (harness.spec.login, harness.failure) = (Some(LoginKey::Unattended(key(9))), None);
    harness.get();
}

#[test]
fn a_person_tries_at_once_and_a_success_ends_the_pause() {
    for failure in [ErrorKind::Transient, ErrorKind::Throttled(3600)] {
        let mut harness = Harness::new(3600);
        harness.failure = Some(failure);
        harness.error();
        (harness.failure, harness.now) = (None, harness.now + seconds(1) / 10);
        harness.error();
        harness.caller.capabilities = Capabilities::EXEC;
        assert!(matches!(harness.call(), Decision::HandOver));
        harness.caller.capabilities = Capabilities::command(true);
        harness.get();
        (harness.caller.capabilities, harness.spec.key) = (Capabilities::NONE, key(1));
        harness.get();
    }
}

#[test]
fn loops_on_a_terminal_do_not_hammer_a_failing_server() {
    for (parents, most) in [(1, 22), (6000, 28)] {
        let mut harness = Harness::new(3600);
        harness.failure = Some(ErrorKind::Transient);
        harness.caller.capabilities = Capabilities::command(true);
        for call in 0..6000 {
            harness.caller.parent_pid = Some(call % parents);
            harness.error();
            harness.now = harness.now + seconds(1) / 100;
        }
        assert!(harness.log.len() <= most, "{}", harness.log.len());
    }
}

#[test]
fn retry_after_does_not_outlast_a_rolling_login() {
    let mut harness = Harness::rolling(600, RollingLimits::default());
    harness.failure = Some(ErrorKind::Throttled(3600));
    harness.run_for(400);
    harness.failure = None;
    harness.run_for(3600);
    harness.get();
}

#[test]
fn retry_after_does_not_outlast_a_lease_in_use() {
    let mut harness = Harness::new(600);
    harness.get();
    harness.failure = Some(ErrorKind::Throttled(3600));
    harness.run_for(30);
    harness.failure = None;
    harness.run_for(600);
    harness.get();
}

#[test]
fn a_new_login_ends_a_retry_after() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Throttled(3600));
    harness.error();
    harness.failure = None;
    harness.log_in(login("second", START, None, None));
    harness.get();
}

/// A call whose task replaces the login's token, and then fails with `kind`.
fn fail_after_refresh(kind: ErrorKind) -> Harness {
    let mut harness = Harness::new(3600);
    harness.start_call();
    let renewed_login = Some(login("second", START, None, None));
    let issued = Issued { lease: Err(Error::new(kind, "no")), renewed_login };
    let id = harness.only_task().id;
    harness.lifecycle.complete(harness.now, id, Ok(TaskOutput::Issued(issued.into())));
    harness
}

#[test]
fn a_refusal_after_a_refresh_ends_the_login_and_keeps_its_new_token_to_revoke() {
    let mut harness = fail_after_refresh(ErrorKind::LoginEnded);
    assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))));
    harness.log_in(login("third", START, None, None));
    harness.answer_all();
    assert_eq!(harness.revoked_logins(), ["first", "second"]);
}

#[test]
fn retry_after_counts_after_a_refresh() {
    let mut harness = fail_after_refresh(ErrorKind::Throttled(60));
    harness.spec.key = key(1);
    assert!(matches!(harness.error().kind, ErrorKind::Throttled(_)));
}
