//! One task at a time for each key, and results that arrive late.

use kubecred_protocol::{Error, ErrorKind, Login, LoginKey};

use super::harness::{Harness, LOGIN, key, login};
use crate::{Decision, TaskKind};

#[test]
fn a_hundred_cold_calls_make_one_login_and_one_lease() {
    let mut harness = Harness::without_login(3600);
    harness.spec.login = Some(LoginKey::Unattended(LOGIN));
    for is_login in [true, false] {
        assert!((0..100).all(|_| matches!(harness.start_call(), Decision::Wait(None))));
        let task = harness.only_task();
        assert_eq!(matches!(task.kind, TaskKind::LogIn), is_login);
        harness.answer(&task);
    }
    assert!((0..100).all(|_| matches!(harness.decide(), Decision::Serve { .. })));
    assert!(harness.lifecycle.poll_task().is_none());
}

#[test]
fn a_slow_source_delays_no_other_key() {
    let mut harness = Harness::new(3600);
    harness.start_call();
    let _slow = harness.only_task();
    harness.spec.key = key(1);
    assert!(matches!(harness.call(), Decision::Serve { .. }));
}

#[test]
fn a_lease_made_for_somebody_else_is_not_served_after_a_new_login() {
    let mut harness = Harness::new(3600);
    harness.start_call();
    let late = harness.only_task();
    harness.log_in(Login { identity: "bob".into(), ..login("second", harness.now, None, None) });
    let (bobs, _) = harness.get();
    harness.answer(&late);
    assert_eq!(harness.get().0, bobs);
}

#[test]
fn a_late_refusal_of_the_old_login_does_not_end_the_new_one() {
    let mut harness = Harness::new(3600);
    harness.start_call();
    let late = harness.only_task();
    harness.log_in(login("second", harness.now, None, None));
    harness.lifecycle.complete(harness.now, late.id, Err(Error::new(ErrorKind::LoginEnded, "401")));
    harness.get();
    assert_eq!(harness.active_login().unwrap(), "second");
}

#[test]
fn a_late_check_of_the_old_lease_does_not_evict_the_new_one() {
    let mut harness = Harness::new(60);
    let (first, _) = harness.get();
    harness.jump(29);
    let check = harness.only_task();
    harness.run_for(12);
    let (second, _) = harness.get();
    harness.revoked_leases.push(first);
    harness.answer(&check);
    assert_eq!(harness.get().0, second);
}

#[test]
fn an_unattended_login_that_can_make_no_lease_is_not_made_again_and_again() {
    let mut harness = Harness::without_login(3600);
    harness.spec.login = Some(LoginKey::Unattended(LOGIN));
    harness.start_call();
    harness.answer_all();
    harness.decide();
    harness.jump(8);
    harness.failure = Some(ErrorKind::LoginEnded);
    harness.answer_all();
    assert!(matches!(harness.decide(), Decision::Fail(_)));
    assert!(harness.lifecycle.poll_task().is_none());
}

#[test]
fn other_trust_settings_cannot_use_the_login() {
    let mut harness = Harness::new(3600);
    harness.get();
    harness.spec.required_trust = Some("skip-verify".into());
    assert!(harness.error().message.contains("other TLS trust settings"));
}
