//! Logging out.

use kubecred_protocol::{Kind, LoginState, Selection};

use super::rig::{Rig, key};
use crate::{Decision, JobId, Retirement, Task};

fn log_out(rig: &mut Rig) -> JobId {
    rig.lifecycle.log_out(rig.now, &Selection::default(), None)[0].job.unwrap()
}

#[test]
fn serving_stops_at_once_and_revoking_waits_for_flights_and_covers_their_leases() {
    let mut rig = Rig::new(3600);
    let (held, _) = rig.get();
    rig.want.key = key(1);
    rig.ask();
    let late = rig.job();
    let revocation = log_out(&mut rig);
    assert!(matches!(rig.decide(), Decision::LoginNeeded(None)));
    assert!(rig.lifecycle.next_job().is_none());
    rig.answer(&late);
    let job = rig.job();
    let both = Retirement::LoggedOut(vec![held, rig.leases[1].id.clone()]);
    assert!(matches!(&job.task, Task::Retire(why) if *why == both));
    rig.answer(&job);
    assert!(!rig.lifecycle.is_revoking(revocation) && !rig.lifecycle.holds_anything());
    assert_eq!(rig.lifecycle.next_deadline(), None);
}

#[test]
fn revoking_goes_on_through_an_outage_and_a_restart() {
    let mut rig = Rig::new(3600);
    rig.failure = Some(Kind::Passing);
    log_out(&mut rig);
    rig.pass(3600);
    rig.restart();
    assert_eq!(rig.lifecycle.login_statuses()[0].state, LoginState::Revoking);
    (rig.failure, rig.log) = (None, Vec::new());
    rig.pass(300);
    assert_eq!(rig.retired(), ["first"]);
    assert!(rig.lifecycle.login_statuses().is_empty());
}

#[test]
fn giving_up_on_revoking_leaves_nothing_to_do() {
    let mut rig = Rig::new(3600);
    rig.failure = Some(Kind::Passing);
    let revocation = log_out(&mut rig);
    rig.answer_all();
    rig.lifecycle.forget_revocations(&Selection::default());
    assert!(!rig.lifecycle.is_revoking(revocation));
    assert_eq!(rig.lifecycle.next_deadline(), None);
}
