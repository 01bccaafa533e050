//! Noticing revocations.

use kubecred_protocol::{ErrorKind, Validity};

use super::harness::{Harness, seconds};
use crate::{Decision, TaskKind, TaskOutput};

fn is_check(kind: &TaskKind) -> bool {
    matches!(kind, TaskKind::Check(_))
}

#[test]
fn a_lease_in_use_is_checked_every_half_minute() {
    let mut harness = Harness::new(3600);
    for _ in 0..300 {
        harness.get();
        harness.run_for(1);
    }
    let checks = harness.times(is_check);
    assert_eq!(checks.len(), 10);
    assert!(checks.windows(2).all(|pair| pair[1].since(pair[0]) <= seconds(30)));
}

#[test]
fn a_stale_lease_is_checked_first_for_at_most_a_second() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.run_for(600);
    assert!(
        matches!(harness.start_call(), Decision::Wait(Some(until)) if until == harness.now + seconds(1))
    );
    assert!(is_check(&harness.only_task().kind));
    harness.jump(1);
    assert!(matches!(harness.decide(), Decision::Serve { .. }));
}

#[test]
fn only_a_definite_refusal_evicts() {
    let mut harness = Harness::new(3600);
    let (first, _) = harness.get();
    for failure in [ErrorKind::Transient, ErrorKind::Permanent, ErrorKind::Throttled(1)] {
        harness.failure = Some(failure);
        harness.run_for(300);
        assert_eq!(harness.get().0, first);
    }
    harness.run_for(300);
    (harness.failure, harness.revoked_leases) = (None, vec![first.clone()]);
    assert_ne!(harness.get().0, first);
}

#[test]
fn an_expired_lease_is_replaced_without_a_check() {
    let mut harness = Harness::new(60);
    harness.get();
    harness.now = harness.now + seconds(100);
    harness.start_call();
    assert!(matches!(harness.only_task().kind, TaskKind::Issue { .. }));
}

#[test]
fn repeats_by_one_parent_start_one_check_in_five_seconds_and_never_wait() {
    let mut harness = Harness::new(3600);
    harness.caller.parent_pid = Some(42);
    harness.get();
    for _ in 0..20 {
        harness.run_for(1);
        assert!((0..10).all(|_| matches!(harness.start_call(), Decision::Serve { .. })));
    }
    harness.answer_all();
    assert_eq!(harness.times(is_check).len(), 4);
}

#[test]
fn calls_by_different_parents_are_no_reason_to_check() {
    let mut harness = Harness::new(3600);
    for parent in 0..20 {
        harness.caller.parent_pid = Some(parent);
        harness.get();
        harness.run_for(1);
    }
    assert_eq!(harness.times(is_check), []);
}

#[test]
fn a_revoked_lease_is_replaced_in_the_background_within_35_seconds() {
    let mut harness = Harness::new(3600);
    let (first, _) = harness.get();
    harness.revoked_leases.push(first.clone());
    harness.run_for(35);
    assert!(matches!(harness.start_call(), Decision::Serve { lease, .. } if lease.id != first));
}

#[test]
fn an_outdated_lease_is_replaced_at_once() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.jump(29);
    let check = harness.only_task();
    harness.lifecycle.complete(
        harness.now,
        check.id,
        Ok(TaskOutput::Checked(Validity::NeedsRenewal)),
    );
    assert!(matches!(harness.only_task().kind, TaskKind::Issue { .. }));
}

#[test]
fn a_refused_login_is_not_served_and_loses_its_leases() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.failure = Some(ErrorKind::LoginEnded);
    harness.run_for(35);
    assert!(
        matches!(harness.call(), Decision::LoginNeeded(Some(why)) if why == "the server says no")
    );
    assert!(
        harness.active_login().is_none() && harness.lifecycle.view().lease_statuses().is_empty()
    );
}

#[test]
fn a_token_that_the_user_deleted_is_replaced_at_once() {
    let mut harness = Harness::new(3600);
    let (first, _) = harness.get();
    harness.lifecycle.drop_tokens(harness.now, std::slice::from_ref(&first));
    assert_eq!(harness.answer_all(), 1);
    assert!(matches!(harness.start_call(), Decision::Serve { lease, .. } if lease.id != first));
}
