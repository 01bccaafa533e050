//! Logins that replace their own token.

use kubecred_protocol::{Kind, Rolling};

use super::rig::{Rig, START, login, seconds};
use crate::{Decision, Retirement, Task, Unsaved};

fn session(life: u64) -> Rolling {
    Rolling { until: Some(START + seconds(life)), ..Rolling::default() }
}

fn reason(rig: &mut Rig) -> String {
    match rig.ask() {
        Decision::LoginNeeded(Some(reason)) => reason,
        other => panic!("the login has not ended: {other:?}"),
    }
}

#[test]
fn a_chain_rolls_unasked_and_stops_with_the_session() {
    let mut rig = Rig::rolling(60, session(3600));
    rig.pass(3580);
    rig.get();
    let rolls = rig.times(|task| matches!(task, Task::Roll)).len();
    assert!((85..=100).contains(&rolls), "{rolls}");
    assert_eq!(rig.retired().len(), rolls);
    rig.pass(20);
    assert_eq!(reason(&mut rig), "it reached its time limit");
    assert_eq!(rig.lifecycle.next_deadline(), None);
}

#[test]
fn use_moves_the_idle_limit_and_rolling_does_not() {
    let mut rig = Rig::rolling(60, Rolling { idle: Some(seconds(600)), ..session(36000) });
    for _ in 0..5 {
        rig.pass(590);
        rig.get();
    }
    rig.pass(600);
    assert_eq!(reason(&mut rig), "it went unused for too long");
}

#[test]
fn sleeping_past_the_tokens_expiry_needs_a_new_login() {
    let mut rig = Rig::rolling(60, session(3600));
    rig.skip(61);
    assert!(rig.lifecycle.next_job().is_none());
    assert_eq!(reason(&mut rig), "its token expired before it could be renewed");
}

#[test]
fn a_token_that_would_outlive_its_chain_is_deleted_on_time() {
    let mut rig = Rig::rolling(7200, session(3600));
    rig.pass(7200);
    assert_eq!(rig.times(|task| matches!(task, Task::Retire(_))), [START + seconds(3600)]);
}

#[test]
fn a_rotating_key_rolls_on_schedule_even_after_a_restart() {
    let every = Rolling { every: Some(seconds(24 * 3600)), ..Rolling::default() };
    let mut rig = Rig::with_login(90 * 24 * 3600, login("first", START, None, Some(every)));
    for day in 1..=30 {
        rig.restart();
        rig.pass(24 * 3600);
        assert_eq!(rig.retired().len(), day);
    }
    assert!(!rig.retired().contains(&rig.held().unwrap().as_str()));
}

#[test]
fn a_predecessor_is_retired_only_after_its_flights_have_landed() {
    let mut rig = Rig::rolling(60, session(3600));
    rig.ask();
    let issue = rig.job();
    rig.lifecycle.snapshot(rig.now);
    rig.pass(40);
    assert_ne!(rig.held().unwrap(), "first");
    assert_eq!((rig.retired(), rig.lifecycle.unsaved()), (vec![], Unsaved::Logins));
    rig.answer(&issue);
    assert!(matches!(rig.job().task, Task::Retire(Retirement::Rolled)));
}

#[test]
fn a_roll_that_lands_after_the_login_was_replaced_is_given_up() {
    let mut rig = Rig::rolling(60, session(3600));
    rig.skip(40);
    let roll = rig.job();
    rig.log_in(login("second", rig.now, None, None));
    rig.answer(&roll);
    rig.answer_all();
    let mut retired = rig.retired();
    retired.sort_unstable();
    assert_eq!((rig.held().unwrap().as_str(), retired), ("second", vec!["first", "token-1"]));
}

#[test]
fn a_roll_that_lands_after_the_session_does_not_revive_it() {
    let mut rig = Rig::rolling(60, session(100));
    rig.skip(40);
    let mut roll = rig.job();
    rig.now = START + seconds(101);
    roll.not_after = None;
    rig.answer(&roll);
    rig.answer_all();
    assert_eq!((rig.held(), rig.retired()), (None, vec!["token-1"]));
}

#[test]
fn a_key_that_is_given_again_is_no_longer_due_for_deletion() {
    let mut rig = Rig::new(3600);
    rig.failure = Some(Kind::Passing);
    rig.log_in(login("second", rig.now, None, None));
    rig.answer_all();
    (rig.failure, rig.log) = (None, Vec::new());
    rig.log_in(login("first", rig.now, None, None));
    rig.pass(600);
    assert_eq!(rig.retired(), ["second"]);
}
