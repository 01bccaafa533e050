//! Leases that callers make.

use kubecred_protocol::{Asker, Problem, Worker};

use super::rig::{Rig, lease, seconds};
use crate::{Decision, JobId, Outcome, Want};

fn cold() -> Rig {
    let mut rig = Rig::without_login(600);
    (rig.want.worker, rig.want.checkable) = (Worker::Caller, false);
    rig
}

fn warm() -> Rig {
    let mut rig = cold();
    let flight = work(&rig.ask());
    deliver(&mut rig, flight, "first");
    rig
}

#[track_caller]
fn work(decision: &Decision) -> JobId {
    let Decision::Work(flight) = decision else { panic!("no work: {decision:?}") };
    *flight
}

fn deliver(rig: &mut Rig, flight: JobId, id: &str) {
    let lease = lease(id, rig.now, rig.now + seconds(600));
    rig.lifecycle.land(rig.now, flight, Ok(Outcome::Lease(lease, None)));
}

fn child(rig: &Rig) -> Want {
    Want { asker: Asker::Background, arrived: rig.now, ..rig.want.clone() }
}

fn starts_child(rig: &mut Rig) -> bool {
    matches!(rig.ask(), Decision::Serve { renew: true, .. })
}

#[test]
fn one_caller_works_and_another_takes_over_if_it_hangs_up() {
    let mut rig = cold();
    let flight = work(&rig.ask());
    assert!((0..49).all(|_| matches!(rig.ask(), Decision::Wait(None))));
    rig.lifecycle.abandon(rig.now, flight);
    let flight = work(&rig.decide());
    deliver(&mut rig, flight, "first");
    assert!(matches!(rig.decide(), Decision::Serve { renew: false, .. }));
    rig.pass(3600);
    assert!(rig.log.is_empty());
}

#[test]
fn the_thin_plugin_is_never_given_work() {
    let mut rig = cold();
    rig.want.asker = Asker::Plugin;
    assert!(matches!(rig.ask(), Decision::NotForYou));
    assert_eq!(rig.lifecycle.jobs_under_way().count(), 0);
}

#[test]
fn a_failure_reaches_those_who_waited_but_not_the_next_call() {
    let mut rig = cold();
    let flight = work(&rig.ask());
    rig.lifecycle.land(rig.now, flight, Err(Problem::lasting("exit status 1")));
    assert!(matches!(rig.decide(), Decision::Fail(_)));
    rig.now = rig.now + seconds(1) / 100;
    work(&rig.ask());
}

#[test]
fn one_child_is_started_early_and_renews_on_time() {
    let mut rig = warm();
    rig.pass(300);
    assert_eq!((0..50).filter(|_| starts_child(&mut rig)).count(), 1);
    let child = child(&rig);
    let Decision::Wait(Some(due)) = rig.lifecycle.decide(rig.now, &child) else { panic!() };
    assert!((60..=100).contains(&due.since(rig.now).as_secs()));
    rig.now = due;
    let flight = work(&rig.lifecycle.decide(due, &child));
    assert!(matches!(rig.ask(), Decision::Serve { renew: false, .. }));
    deliver(&mut rig, flight, "second");
    assert_eq!(rig.get().0, "second");
    assert!(matches!(rig.lifecycle.decide(due, &child), Decision::NotForYou));
}

#[test]
fn a_plugin_that_keeps_failing_is_tried_twice_while_its_token_is_still_served() {
    let (mut rig, mut children) = (warm(), 0);
    rig.pass(400);
    for _ in 0..18 {
        if starts_child(&mut rig) {
            children += 1;
            let flight = work(&rig.lifecycle.decide(rig.now, &child(&rig)));
            rig.lifecycle.land(rig.now, flight, Err(Problem::passing("timed out")));
        }
        rig.pass(10);
    }
    assert_eq!(rig.get().0, "first");
    assert_eq!(children, 2);
}

#[test]
fn a_child_that_outlives_its_daemon_does_the_work_alone() {
    let mut rig = warm();
    rig.pass(400);
    rig.restart();
    work(&rig.lifecycle.decide(rig.now, &child(&rig)));
    assert!(rig.lifecycle.next_job().is_none());
}
