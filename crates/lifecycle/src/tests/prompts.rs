//! Who may ask the person to log in.

use kubecred_protocol::{Kind, Label, Moment, Problem, Selection};

use super::rig::{LOGIN, Rig, START, login, seconds};
use crate::Turn;

fn ask_since(rig: &mut Rig, parent: u32, arrived: Moment) -> Turn {
    rig.lifecycle.ask_turn(rig.now, LOGIN, &Label::default(), Some(parent), arrived)
}

/// A new call, a moment later.
fn ask(rig: &mut Rig, parent: u32) -> Turn {
    rig.now = rig.now + seconds(1) / 50;
    ask_since(rig, parent, rig.now)
}

fn give_up(rig: &mut Rig, parent: u32, kind: Option<Kind>) {
    let problem = kind.map(|kind| Problem::new(kind, "no login"));
    rig.lifecycle.give_up_turn(rig.now, LOGIN, Some(parent), problem);
}

fn prompting() -> Rig {
    let mut rig = Rig::without_login(3600);
    assert_eq!(ask(&mut rig, 0), Turn::Yours);
    rig
}

#[test]
fn one_login_is_pending_at_a_time() {
    let mut rig = prompting();
    assert!((1..500).all(|parent| ask(&mut rig, parent) == Turn::Wait));
    assert_eq!(rig.lifecycle.take_turn(LOGIN, &Label::default()), Turn::Wait);
    rig.log_in(login("first", rig.now, None, None));
    assert!(!rig.lifecycle.is_login_pending(&LOGIN));
}

#[test]
fn a_logout_does_not_let_a_second_prompt_in() {
    let mut rig = Rig::new(3600);
    assert_eq!(rig.lifecycle.take_turn(LOGIN, &Label::default()), Turn::Yours);
    rig.lifecycle.log_out(rig.now, &Selection::default(), None);
    assert_eq!(ask(&mut rig, 1), Turn::Wait);
}

#[test]
fn a_waiting_caller_takes_over_after_a_hang_up() {
    let mut rig = prompting();
    give_up(&mut rig, 0, None);
    assert_eq!(ask_since(&mut rig, 0, START), Turn::Yours);
    assert_eq!(ask_since(&mut rig, 2, START), Turn::Wait);
}

#[test]
fn those_who_waited_share_a_failure_and_the_next_command_may_try_again() {
    let mut rig = prompting();
    give_up(&mut rig, 0, Some(Kind::PasswordRejected));
    assert!(matches!(ask_since(&mut rig, 1, START), Turn::Refused(Some(_))));
    assert_eq!(ask(&mut rig, 2), Turn::Yours);
}

#[test]
fn a_client_whose_person_said_no_is_not_prompted_again_for_ten_minutes() {
    let mut rig = prompting();
    give_up(&mut rig, 0, None);
    rig.skip(599);
    assert_eq!(ask(&mut rig, 0), Turn::Refused(None));
    rig.skip(1);
    assert_eq!(ask(&mut rig, 0), Turn::Yours);
}

#[test]
fn five_hundred_calls_after_an_abandoned_login_start_at_most_one_more() {
    for (ending, more) in [(None, 1), (Some(Kind::LoginNeeded), 0)] {
        let mut rig = prompting();
        give_up(&mut rig, 0, ending);
        let started = (1..=500).filter(|parent| {
            let is_started = ask(&mut rig, *parent) == Turn::Yours;
            is_started.then(|| give_up(&mut rig, *parent, ending)).is_some()
        });
        assert_eq!(started.count(), more);
        assert_eq!(rig.lifecycle.take_turn(LOGIN, &Label::default()), Turn::Yours);
    }
}

#[test]
fn pauses_grow_and_are_forgotten_by_the_next_day() {
    let mut rig = prompting();
    for (parent, pause) in (0..).zip([30, 60, 120, 240, 480, 900, 900]) {
        give_up(&mut rig, parent, Some(Kind::LoginNeeded));
        rig.skip(pause - 1);
        assert_eq!(ask(&mut rig, parent + 1), Turn::Refused(None));
        rig.skip(1);
        assert_eq!(ask(&mut rig, parent + 1), Turn::Yours);
    }
    give_up(&mut rig, 7, None);
    rig.skip(24 * 3600);
    assert_eq!(ask(&mut rig, 8), Turn::Yours);
    give_up(&mut rig, 8, None);
    assert_eq!(ask(&mut rig, 9), Turn::Yours);
}
