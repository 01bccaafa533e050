//! Noticing revocations.

use kubecred_protocol::{Kind, Verdict};

use super::rig::{Rig, seconds};
use crate::{Decision, Outcome, Task};

fn is_check(task: &Task) -> bool {
    matches!(task, Task::Check(_))
}

#[test]
fn a_lease_in_use_is_checked_every_half_minute() {
    let mut rig = Rig::new(3600);
    for _ in 0..300 {
        rig.get();
        rig.pass(1);
    }
    let checks = rig.times(is_check);
    assert_eq!(checks.len(), 10);
    assert!(checks.windows(2).all(|pair| pair[1].since(pair[0]) <= seconds(30)));
}

#[test]
fn a_stale_lease_is_checked_first_for_at_most_a_second() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.pass(600);
    assert!(matches!(rig.ask(), Decision::Wait(Some(until)) if until == rig.now + seconds(1)));
    assert!(is_check(&rig.job().task));
    rig.skip(1);
    assert!(matches!(rig.decide(), Decision::Serve { .. }));
}

#[test]
fn only_a_definite_refusal_evicts() {
    let mut rig = Rig::new(3600);
    let (first, _) = rig.get();
    for failure in [Kind::Passing, Kind::Lasting, Kind::Throttled(1)] {
        rig.failure = Some(failure);
        rig.pass(300);
        assert_eq!(rig.get().0, first);
    }
    rig.pass(300);
    (rig.failure, rig.revoked) = (None, vec![first.clone()]);
    assert_ne!(rig.get().0, first);
}

#[test]
fn an_expired_lease_is_replaced_without_a_check() {
    let mut rig = Rig::new(60);
    rig.get();
    rig.now = rig.now + seconds(100);
    rig.ask();
    assert!(matches!(rig.job().task, Task::Issue(_)));
}

#[test]
fn repeats_by_one_parent_start_one_check_in_five_seconds_and_never_wait() {
    let mut rig = Rig::new(3600);
    rig.want.parent = Some(42);
    rig.get();
    for _ in 0..20 {
        rig.pass(1);
        assert!((0..10).all(|_| matches!(rig.ask(), Decision::Serve { .. })));
    }
    rig.answer_all();
    assert_eq!(rig.times(is_check).len(), 4);
}

#[test]
fn calls_by_different_parents_are_no_reason_to_check() {
    let mut rig = Rig::new(3600);
    for parent in 0..20 {
        rig.want.parent = Some(parent);
        rig.get();
        rig.pass(1);
    }
    assert_eq!(rig.times(is_check), []);
}

#[test]
fn a_revoked_lease_is_replaced_unasked_within_35_seconds() {
    let mut rig = Rig::new(3600);
    let (first, _) = rig.get();
    rig.revoked.push(first.clone());
    rig.pass(35);
    assert!(matches!(rig.ask(), Decision::Serve { lease, .. } if lease.id != first));
}

#[test]
fn an_outdated_lease_is_replaced_at_once() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.skip(29);
    let check = rig.job();
    rig.lifecycle.land(rig.now, check.id, Ok(Outcome::Verdict(Verdict::Outdated)));
    assert!(matches!(rig.job().task, Task::Issue(_)));
}

#[test]
fn a_revoked_login_ends_and_takes_its_leases_with_it() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.failure = Some(Kind::LoginEnded);
    rig.pass(35);
    assert!(matches!(rig.ask(), Decision::LoginNeeded(Some(why)) if why == "the server says no"));
    assert!(!rig.lifecycle.holds_anything());
    assert_eq!(rig.lifecycle.next_deadline(), None);
}
