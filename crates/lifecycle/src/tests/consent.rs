//! Guards and approvals.

use kubecred_protocol::desktop::Answer;
use kubecred_protocol::{
    CLUSTER_ID_DETAIL, CLUSTER_NAME_DETAIL, Details, Scope, Selection, Timestamp,
};

use super::harness::{Harness, LOGIN, key, login, restarted, seconds};
use crate::ApprovalDecision::{Approved, Ask, Refused, Wait};
use crate::{ApprovalDecision, Lifecycle};

const MINUTE: u64 = 60;

fn at(time: u64) -> Timestamp {
    Timestamp(1_000_000_000) + seconds(time)
}

fn decide(lifecycle: &mut Lifecycle, time: u64) -> ApprovalDecision {
    lifecycle.consent().approvals().decide(at(time), key(1), false)
}

fn answer(lifecycle: &mut Lifecycle, time: u64, answer: Answer) {
    assert_eq!(decide(lifecycle, time), Ask);
    lifecycle.consent().approvals().finish_question(at(time), key(1), Some(answer));
}

fn token(id: &str, name: &str, scope: Scope) -> Details {
    let mut details = Details::from([
        (CLUSTER_ID_DETAIL.into(), id.into()),
        (CLUSTER_NAME_DETAIL.into(), name.into()),
    ]);
    scope.add_to(&mut details);
    details
}

fn guarded_for(pattern: &str) -> Lifecycle {
    let mut lifecycle = Lifecycle::new(0);
    lifecycle.consent().set_guard(key(0), vec![pattern.into()]);
    lifecycle
}

fn is_guarded(lifecycle: &mut Lifecycle, details: &Details) -> bool {
    lifecycle.consent().is_guarded(key(0), &[], Some(details))
}

#[test]
fn an_approval_lasts_until_fifteen_minutes_after_its_last_call() {
    let mut lifecycle = Lifecycle::new(0);
    answer(&mut lifecycle, 0, Answer::Allowed);
    assert_eq!(lifecycle.consent().approvals().decide(at(0), key(2), false), Ask);
    for call in 1..=100 {
        assert_eq!(decide(&mut lifecycle, call * 14 * MINUTE), Approved);
    }
    assert_eq!(decide(&mut lifecycle, 1415 * MINUTE), Ask);
}

#[test]
fn callers_wait_for_one_question_and_one_takes_over_if_it_is_abandoned() {
    let mut lifecycle = Lifecycle::new(0);
    assert_eq!([0, 0, 99].map(|time| decide(&mut lifecycle, time)), [Ask, Wait, Wait]);
    assert_eq!(lifecycle.consent().approvals().decide(at(99), key(2), false), Ask);
    lifecycle.consent().approvals().finish_question(at(100), key(1), None);
    assert_eq!([100, 100].map(|time| decide(&mut lifecycle, time)), [Ask, Wait]);
}

#[test]
fn a_refusal_stands_for_a_pause_that_doubles_up_to_fifteen_minutes() {
    for refusal in [Answer::Denied, Answer::TimedOut] {
        let (mut lifecycle, mut time) = (Lifecycle::new(0), 0);
        for pause in [30, 60, 120, 240, 480, 900, 900] {
            answer(&mut lifecycle, time, refusal);
            time += pause;
            assert_eq!(decide(&mut lifecycle, time - 1), Refused(refusal));
        }
        time += 60 * MINUTE;
        answer(&mut lifecycle, time, refusal);
        assert_eq!(decide(&mut lifecycle, time + 30), Ask);
    }
}

#[test]
fn approve_asks_during_a_pause() {
    let mut lifecycle = Lifecycle::new(0);
    answer(&mut lifecycle, 0, Answer::Denied);
    assert_eq!(lifecycle.consent().approvals().decide(at(1), key(1), true), Ask);
    lifecycle.consent().approvals().finish_question(at(2), key(1), Some(Answer::Allowed));
    assert_eq!(decide(&mut lifecycle, 3), Approved);
}

#[test]
fn a_clock_that_is_set_back_lengthens_neither_an_approval_nor_a_pause() {
    for (given, lasts) in [(Answer::Allowed, 15 * MINUTE), (Answer::Denied, 30)] {
        let mut lifecycle = Lifecycle::new(0);
        answer(&mut lifecycle, 120 * MINUTE, given);
        lifecycle.set_clock_back(at(0), seconds(120 * MINUTE));
        assert_eq!(decide(&mut lifecycle, lasts), Ask);
    }
}

#[test]
fn a_pattern_guards_clusters_by_name_or_id_and_every_token_that_could_reach_them() {
    let mut lifecycle = guarded_for("Prod-*");
    assert!(is_guarded(&mut lifecycle, &token("c-1", "prod-eu", Scope::Holds)));
    assert!(!is_guarded(&mut lifecycle, &token("c-2", "dev", Scope::Holds)));
    assert!(is_guarded(&mut guarded_for("c-2"), &token("c-2", "dev", Scope::Holds)));
    for scope in [Scope::Unscoped, Scope::KubeconfigTokens, Scope::NotEnforced, Scope::Unknown] {
        assert!(is_guarded(&mut lifecycle, &token("c-2", "dev", scope)), "{scope:?}");
    }
    let mut nameless = token("c-2", "dev", Scope::Holds);
    nameless.remove(CLUSTER_NAME_DETAIL);
    assert!(is_guarded(&mut lifecycle, &nameless));
    assert!(!lifecycle.consent().is_guarded(key(5), &[], None));
}

#[test]
fn a_renamed_cluster_stays_guarded_while_its_pattern_stays() {
    let (before, after) = (token("c-1", "prod-eu", Scope::Holds), token("c-1", "eu", Scope::Holds));
    let mut lifecycle = guarded_for("prod-*");
    assert!(is_guarded(&mut lifecycle, &before));
    let mut lifecycle = restarted(at(0), &lifecycle.snapshot(at(0)));
    assert!(is_guarded(&mut lifecycle, &after));
    lifecycle.consent().set_guard(key(0), vec!["staging".into()]);
    assert!(!is_guarded(&mut lifecycle, &after));
}

#[test]
fn the_policys_patterns_apply_only_while_it_has_them() {
    let (mut lifecycle, prod) = (Lifecycle::new(0), token("c-1", "prod", Scope::Holds));
    assert!(lifecycle.consent().is_guarded(key(0), &["prod"], Some(&prod)));
    assert!(!is_guarded(&mut lifecycle, &prod));
}

#[test]
fn a_guard_outlasts_its_login() {
    let mut harness = Harness::new(3600);
    harness.lifecycle.consent().set_guard(LOGIN, vec!["*".into()]);
    harness.lifecycle.log_out(harness.now, &Selection::default(), None);
    harness.run_for(90 * 24 * 60 * MINUTE);
    harness.restart();
    harness.log_in(login("second", harness.now, None, None));
    assert_eq!(harness.lifecycle.view().login_statuses()[0].confirm, Some(vec!["*".into()]));
}

#[test]
fn a_lock_withdraws_approvals_guards_every_login_and_survives_a_restart() {
    let (mut lifecycle, dev) = (Lifecycle::new(0), token("c-2", "dev", Scope::Holds));
    answer(&mut lifecycle, 0, Answer::Allowed);
    lifecycle.consent().lock();
    assert_eq!(decide(&mut lifecycle, 1), Ask);
    let mut lifecycle = restarted(at(1), &lifecycle.snapshot(at(1)));
    assert!(is_guarded(&mut lifecycle, &dev));
    lifecycle.consent().unlock();
    assert!(!is_guarded(&mut lifecycle, &dev));
}

#[test]
fn approvals_pass_through_the_store_only_from_one_command_to_the_next() {
    for (writes, reads) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut first = Lifecycle::new(0);
        first.stores_approvals = writes;
        answer(&mut first, 0, Answer::Allowed);
        let mut second = Lifecycle::new(0);
        second.stores_approvals = reads;
        second.restore(at(1), first.snapshot(at(0)));
        assert_eq!(decide(&mut second, 1), if writes && reads { Approved } else { Ask });
    }
}
