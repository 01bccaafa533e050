//! A clock that is set back.

use kubecred_protocol::{Kind, Rolling, Selection};

use super::rig::{Rig, START, login, seconds};
use crate::{Decision, Outcome};

#[test]
fn a_held_token_does_not_seem_to_last_longer() {
    let mut rig = Rig::new(60);
    let (first, printed) = rig.get();
    rig.set_clock_back(3600);
    assert_eq!(rig.get(), (first, printed - seconds(3600)));
}

#[test]
fn nor_does_a_stored_one() {
    let mut rig = Rig::new(60);
    let (first, printed) = rig.get();
    let snapshot = rig.lifecycle.snapshot(rig.now);
    rig.now = rig.now - seconds(3600);
    rig.lifecycle = super::rig::restarted(rig.now, &snapshot);
    assert_eq!(rig.get(), (first, printed - seconds(3600)));
}

#[test]
fn nor_does_one_under_way_whichever_clock_its_source_read() {
    for read_before in [true, false] {
        let mut rig = Rig::new(60);
        rig.ask();
        let job = rig.job();
        let early = read_before.then(|| rig.result(&job));
        rig.set_clock_back(3600);
        let result = early.unwrap_or_else(|| rig.result(&job));
        rig.lifecycle.land(rig.now, job.id, result);
        assert_eq!(rig.get().1.since(rig.now).as_secs(), 57);
    }
}

#[test]
fn a_roll_under_way_does_not_lengthen_the_session() {
    let until = Some(START + seconds(7200));
    let mut rig = Rig::rolling(60, Rolling { until, ..Rolling::default() });
    rig.skip(40);
    let roll = rig.job();
    rig.set_clock_back(3600);
    rig.answer(&roll);
    let status = &rig.lifecycle.login_statuses()[0];
    assert_eq!(status.ends_at, Some(START + seconds(3600)));
    assert_eq!(status.token_expires_at, Some(rig.now + seconds(60)));
}

#[test]
fn a_refresh_token_that_was_replaced_meanwhile_is_kept() {
    let mut rig = Rig::new(60);
    rig.ask();
    let job = rig.job();
    rig.set_clock_back(3600);
    let Ok(Outcome::Lease(lease, _)) = rig.result(&job) else { panic!("no lease") };
    let successor = Box::new(login("second", rig.now, None, None));
    rig.lifecycle.land(rig.now, job.id, Ok(Outcome::Lease(lease, Some(successor))));
    assert_eq!(rig.held().unwrap(), "second");
}

#[test]
fn a_waiting_caller_still_hears_of_the_failure_that_it_waited_for() {
    let mut rig = Rig::new(60);
    rig.ask();
    rig.set_clock_back(3600);
    rig.failure = Some(Kind::NeedsCaller);
    rig.answer_all();
    assert!(matches!(rig.decide(), Decision::Fail(_)));
}

#[test]
fn a_pending_revocation_is_not_put_off() {
    let mut rig = Rig::new(60);
    rig.failure = Some(Kind::Passing);
    rig.lifecycle.log_out(rig.now, &Selection::default(), None);
    rig.answer_all();
    rig.set_clock_back(3600);
    assert!(rig.lifecycle.next_deadline().unwrap() <= rig.now + seconds(1));
}
