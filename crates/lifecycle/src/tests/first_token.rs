//! Replacing a login's first token.

use kubecred_protocol::{ErrorKind, Login, Replacement};

use super::harness::{Harness, START, login, seconds};
use crate::{Decision, TaskKind};

const DAY: u64 = 86_400;

fn with_first_token(replacement: Replacement) -> Harness {
    let first = login("first", START, Some(START + seconds(30 * DAY)), None);
    Harness::with_login(30 * DAY, Login { replacement: Some(replacement), ..first })
}

fn attempts(harness: &Harness) -> usize {
    harness.times(|kind| matches!(kind, TaskKind::RenewLogin)).len()
}

#[test]
fn an_idle_login_replaces_its_first_token_after_an_outage_and_then_rests() {
    let mut harness = with_first_token(Replacement::Preferred);
    harness.failure = Some(ErrorKind::Transient);
    harness.run_for(DAY);
    assert_eq!(harness.active_login().unwrap(), "first");
    harness.failure = None;
    harness.run_for(600);
    assert_ne!(harness.active_login().unwrap(), "first");
    assert_eq!(harness.revoked_logins(), ["first"]);
    assert_eq!(harness.lifecycle.next_deadline(), None);
}

#[test]
fn a_login_that_is_sent_again_during_its_replacement_is_replaced_once() {
    let mut harness = with_first_token(Replacement::Preferred);
    let task = harness.only_task();
    harness.log_in(harness.logins[0].0.clone());
    harness.answer(&task);
    harness.run_for(600);
    assert_eq!(attempts(&harness), 1);
    assert_eq!(harness.revoked_logins(), ["first"]);
}

#[test]
fn a_refused_replacement_is_tried_again_only_after_a_use() {
    let mut harness = with_first_token(Replacement::Preferred);
    harness.failure = Some(ErrorKind::Permanent);
    harness.run_for(DAY);
    assert_eq!(attempts(&harness), 1);
    harness.failure = None;
    harness.get();
    assert_eq!(attempts(&harness), 2);
    assert_eq!(harness.revoked_logins(), ["first"]);
}

#[test]
fn a_clock_that_was_set_forward_does_not_shorten_a_stored_login() {
    let mut harness = with_first_token(Replacement::Preferred);
    harness.step_clock((29 * DAY).cast_signed(), true);
    harness.run_for(60);
    let (new, _) = harness.logins.last().unwrap();
    assert_ne!(new.id, "first");
    assert!(new.expires_at.unwrap() > harness.now + seconds(29 * DAY));
}

#[test]
fn a_token_that_lasts_too_long_issues_no_lease_and_is_revoked_if_it_cannot_be_replaced() {
    let mut harness = with_first_token(Replacement::Required(seconds(600)));
    assert!(matches!(harness.start_call(), Decision::Wait(_)));
    let task = harness.only_task();
    harness.failure = Some(ErrorKind::Transient);
    harness.answer(&task);
    harness.failure = None;
    assert!(matches!(harness.call(), Decision::LoginNeeded(Some(_))));
    assert_eq!(harness.revoked_logins(), ["first"]);
}
