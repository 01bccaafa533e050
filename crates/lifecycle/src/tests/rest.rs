//! Doing nothing, and saying things once.

use kubecred_protocol::{Basis, Label, Selection};

use super::rig::{LOGIN, Rig, START, key, login, seconds};
use crate::{Notice, Unsaved};

#[test]
fn an_unused_lease_is_renewed_once_and_then_lapses() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.pass(3600);
    assert_eq!((rig.leases.len(), rig.lifecycle.next_deadline()), (2, None));
    let requests = rig.log.len();
    rig.skip(3600);
    rig.answer_all();
    assert_eq!(rig.log.len(), requests);
    assert!(!rig.lifecycle.knows(&key(0)));
}

#[test]
fn a_restored_lease_rests_until_it_is_asked_for() {
    let mut rig = Rig::new(3600);
    let (first, _) = rig.get();
    rig.restart();
    assert!(rig.lifecycle.next_job().is_none() && rig.lifecycle.next_deadline().is_none());
    assert_eq!(rig.get().0, first);
}

#[test]
fn dropped_leases_leave_no_deadline() {
    let mut rig = Rig::new(3600);
    rig.get();
    assert_eq!(rig.lifecycle.drop_leases(&Selection::default()), 1);
    assert_eq!(rig.lifecycle.next_deadline(), None);
}

#[test]
fn a_warm_call_needs_no_saving() {
    let mut rig = Rig::new(3600);
    rig.get();
    rig.lifecycle.snapshot(rig.now);
    rig.get();
    assert_eq!(rig.lifecycle.unsaved(), Unsaved::Times);
}

#[test]
fn a_jobs_login_is_forgotten_when_the_job_is_long_over() {
    let mut rig = Rig::without_login(60);
    rig.want.basis = Basis::Supplied(LOGIN);
    rig.get();
    rig.pass(600);
    rig.skip(3600);
    assert!(!rig.lifecycle.knows(&LOGIN));
}

#[test]
fn the_end_of_a_login_in_use_is_announced_once() {
    let at = START + seconds(3600);
    let mut rig = Rig::with_login(600, login("first", START, Some(at), None));
    let mut notices = Vec::new();
    for minute in 0..59 {
        rig.get();
        rig.pass(60);
        notices.extend(rig.lifecycle.take_notices().into_iter().map(|notice| (minute, notice)));
        rig.restart();
    }
    assert_eq!(notices, [(49, Notice::LoginEnding { key: LOGIN, label: Label::default(), at })]);
}

#[test]
fn a_missing_login_is_announced_once_until_somebody_logs_in() {
    let mut rig = Rig::without_login(3600);
    let misses = |rig: &mut Rig| {
        (0..500).for_each(|_| rig.lifecycle.miss_login(LOGIN, &Label::default()));
        rig.lifecycle.take_notices().len()
    };
    assert_eq!(misses(&mut rig), 1);
    rig.restart();
    assert_eq!(misses(&mut rig), 0);
    rig.log_in(login("first", START, None, None));
    assert_eq!(misses(&mut rig), 1);
}
