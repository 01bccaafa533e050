//! One flight, and results that arrive late.

use kubecred_protocol::{Basis, Kind, Login, Problem};

use super::rig::{LOGIN, Rig, key, login};
use crate::{Decision, Task};

#[test]
fn a_hundred_misses_make_one_login_and_one_lease() {
    let mut rig = Rig::without_login(3600);
    rig.want.basis = Basis::Supplied(LOGIN);
    for is_login in [true, false] {
        assert!((0..100).all(|_| matches!(rig.ask(), Decision::Wait(None))));
        let job = rig.job();
        assert_eq!(matches!(job.task, Task::Establish), is_login);
        rig.answer(&job);
    }
    assert!((0..100).all(|_| matches!(rig.decide(), Decision::Serve { .. })));
    assert!(rig.lifecycle.next_job().is_none());
}

#[test]
fn a_slow_source_delays_no_other_key() {
    let mut rig = Rig::new(3600);
    rig.ask();
    let _slow = rig.job();
    rig.want.key = key(1);
    assert!(matches!(rig.call(), Decision::Serve { .. }));
}

#[test]
fn a_lease_made_for_somebody_else_is_not_served_after_a_new_login() {
    let mut rig = Rig::new(3600);
    rig.ask();
    let late = rig.job();
    rig.log_in(Login { identity: "bob".into(), ..login("second", rig.now, None, None) });
    let (bobs, _) = rig.get();
    rig.answer(&late);
    assert_eq!(rig.get().0, bobs);
}

#[test]
fn a_late_refusal_of_the_old_login_does_not_end_the_new_one() {
    let mut rig = Rig::new(3600);
    rig.ask();
    let late = rig.job();
    rig.log_in(login("second", rig.now, None, None));
    rig.lifecycle.land(rig.now, late.id, Err(Problem::new(Kind::LoginEnded, "401")));
    rig.get();
    assert_eq!(rig.held().unwrap(), "second");
}

#[test]
fn a_late_verdict_on_the_old_lease_does_not_evict_the_new_one() {
    let mut rig = Rig::new(60);
    let (first, _) = rig.get();
    rig.skip(29);
    let check = rig.job();
    rig.pass(12);
    let (second, _) = rig.get();
    rig.revoked.push(first);
    rig.answer(&check);
    assert_eq!(rig.get().0, second);
}

#[test]
fn a_supplied_login_that_can_make_no_lease_is_not_made_again_and_again() {
    let mut rig = Rig::without_login(3600);
    rig.want.basis = Basis::Supplied(LOGIN);
    rig.ask();
    rig.answer_all();
    rig.decide();
    rig.skip(8);
    rig.failure = Some(Kind::LoginEnded);
    rig.answer_all();
    assert!(matches!(rig.decide(), Decision::Fail(_)));
    assert!(rig.lifecycle.next_job().is_none());
}

#[test]
fn other_trust_settings_cannot_borrow_the_login() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.want.trust = Some("skip-verify".into());
    assert!(rig.problem().message.contains("other TLS trust settings"));
}
