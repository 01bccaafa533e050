//! Riding out failures.

use kubecred_protocol::{Basis, Kind};

use super::rig::{LOGIN, Rig, key, seconds};
use crate::{Decision, Task, Unsaved};

#[test]
fn a_valid_lease_is_served_to_its_end_and_service_resumes_with_the_server() {
    let mut rig = Rig::new(600);
    let (first, printed) = rig.get();
    rig.failure = Some(Kind::Passing);
    while rig.now < printed {
        assert_eq!(rig.get().0, first);
        rig.pass(1);
    }
    assert_eq!(rig.problem().kind, Kind::Passing);
    rig.failure = None;
    rig.pass(5);
    assert_ne!(rig.get().0, first);
}

#[test]
fn failed_renewals_back_off_with_jitter() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.failure = Some(Kind::Passing);
    rig.pass(3600);
    let tries = rig.times(|task| matches!(task, Task::Issue(Some(_))));
    let gaps: Vec<_> = tries.windows(2).map(|pair| pair[1].since(pair[0])).collect();
    let longest = [1, 2, 4, 8, 16, 32, 64].map(seconds);
    assert!(longest.iter().zip(&gaps).all(|(it, gap)| (*it * 3 / 4..=*it).contains(gap)));
    assert_ne!(gaps[..7], longest);
    assert!(tries.len() < 40, "{}", tries.len());
}

#[test]
fn callers_in_a_loop_do_not_hammer_a_failing_server() {
    let mut rig = Rig::new(3600);
    rig.failure = Some(Kind::Passing);
    for _ in 0..6000 {
        rig.problem();
        rig.now = rig.now + seconds(1) / 100;
    }
    assert!((12..=16).contains(&rig.log.len()), "{}", rig.log.len());
}

#[test]
fn retry_after_holds_for_every_lease_of_the_login() {
    let mut rig = Rig::new(3600);
    rig.failure = Some(Kind::Throttled(60));
    rig.problem();
    (rig.failure, rig.want.key) = (None, key(1));
    rig.pass(20);
    assert!(matches!(rig.problem().kind, Kind::Throttled(40..=41)));
    rig.pass(35);
    assert!(matches!(rig.ask(), Decision::Wait(Some(until)) if until == rig.now + seconds(5)));
    rig.pass(5);
    assert_eq!(rig.log.len(), 1);
    rig.get();
}

#[test]
fn retry_after_holds_for_the_checks_of_a_lease_with_no_login() {
    let mut rig = Rig::without_login(3600);
    rig.get();
    rig.failure = Some(Kind::Throttled(300));
    for _ in 0..300 {
        rig.pass(1);
        rig.get();
    }
    assert_eq!(rig.times(|task| matches!(task, Task::Check(_))).len(), 1);
}

#[test]
fn a_rejected_password_is_sent_once_even_across_restarts() {
    let mut rig = Rig::without_login(3600);
    (rig.want.basis, rig.failure) = (Basis::Supplied(LOGIN), Some(Kind::PasswordRejected));
    rig.problem();
    assert_eq!(rig.lifecycle.unsaved(), Unsaved::Logins);
    for _ in 0..60 {
        rig.pass(24 * 3600);
        rig.restart();
        assert_eq!(rig.problem().kind, Kind::PasswordRejected);
    }
    assert_eq!(rig.log.len(), 1);
    (rig.want.basis, rig.failure) = (Basis::Supplied(key(9)), None);
    rig.get();
}
