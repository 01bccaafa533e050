//! Serving and retrying while a server fails.

use kubecred_protocol::{ErrorKind, LoginKey};

use super::harness::{Harness, LOGIN, key, seconds};
use crate::{Decision, Operation, Unsaved};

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
    let tries = harness
        .times(|operation| matches!(operation, Operation::Issue { old_lease_until: Some(_) }));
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
    assert_eq!(harness.times(|operation| matches!(operation, Operation::Check(_))).len(), 1);
}

#[test]
fn a_rejected_password_is_sent_once_even_across_restarts() {
    let mut harness = Harness::without_login(3600);
    (harness.spec.login, harness.failure) =
        (Some(LoginKey::Unattended(LOGIN)), Some(ErrorKind::PasswordRejected));
    harness.error();
    assert_eq!(harness.lifecycle.unsaved(), Unsaved::Logins);
    for _ in 0..60 {
        harness.run_for(24 * 3600);
        harness.restart();
        assert_eq!(harness.error().kind, ErrorKind::PasswordRejected);
    }
    assert_eq!(harness.log.len(), 1);
    (harness.spec.login, harness.failure) = (Some(LoginKey::Unattended(key(9))), None);
    harness.get();
}
