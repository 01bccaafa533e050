//! Logging out.

use kubecred_protocol::{ErrorKind, Login, LoginState, RevocationReason, RollingLimits, Selection};

use super::harness::{Harness, START, issued, key, lease, login, seconds};
use super::revocations::{attempt, queued_ids};
use crate::{Decision, TaskId};

fn log_out(harness: &mut Harness) -> TaskId {
    harness.lifecycle.log_out(harness.now, &Selection::default(), None)[0].revocation.unwrap()
}

#[test]
fn serving_stops_at_once_and_revoking_waits_for_running_tasks_and_covers_their_leases() {
    let mut harness = Harness::new(3600);
    let (first, _) = harness.get();
    harness.spec.key = key(1);
    harness.start_call();
    let late = harness.only_task();
    let revocation = log_out(&mut harness);
    assert!(matches!(harness.decide(), Decision::LoginNeeded(None)));
    assert!(harness.lifecycle.poll_task().is_none());
    harness.answer(&late);
    let task = harness.only_task();
    assert_eq!(queued_ids(&task), ["first", &first, &harness.leases[1].id]);
    harness.answer(&task);
    assert!(
        !harness.lifecycle.view().is_revoking(revocation)
            && !harness.lifecycle.view().has_credentials()
    );
    assert_eq!(harness.lifecycle.next_deadline(), None);
}

#[test]
fn a_logout_names_the_leases_that_outlive_an_ended_login() {
    let limits = RollingLimits { until: Some(START + seconds(7200)), ..RollingLimits::default() };
    let mut harness = Harness::rolling(60, limits);
    harness.life = 3600;
    let (lease_id, _) = harness.get();
    harness.failure = Some(ErrorKind::LoginEnded);
    harness.jump(61);
    harness.run_for(60);
    let logged_out = harness.lifecycle.log_out(harness.now, &Selection::default(), None);
    assert_eq!(logged_out[0].revocation, None);
    assert_eq!(logged_out[0].left_to_expire, [lease_id]);
}

#[test]
fn a_logout_during_a_refresh_revokes_the_new_refresh_token() {
    let mut harness = Harness::new(3600);
    harness.start_call();
    let refresh = harness.only_task();
    let revocation = log_out(&mut harness);
    let renewed = Login { source_data: "new".into(), ..login("first", START, None, None) };
    let output = issued(lease("late", START, START + seconds(60)), Some(renewed));
    harness.lifecycle.complete(harness.now, refresh.id, Ok(output));
    let task = harness.only_task();
    assert_eq!(task.id, revocation);
    assert_eq!(attempt(&task).reason, RevocationReason::LoggedOut);
    assert_eq!(task.login.unwrap().source_data.expose(), "new");
}

#[test]
fn revoking_goes_on_through_an_outage_and_a_restart() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Transient);
    log_out(&mut harness);
    harness.run_for(3600);
    harness.restart();
    assert_eq!(harness.lifecycle.view().login_statuses()[0].state, LoginState::Revoking);
    (harness.failure, harness.log) = (None, Vec::new());
    harness.run_for(300);
    assert_eq!(harness.revoked_logins(), ["first"]);
    assert!(harness.lifecycle.view().login_statuses().is_empty());
}

#[test]
fn merging_two_stores_revokes_the_login_that_is_replaced() {
    let mut harness = Harness::new(3600);
    let same = harness.lifecycle.snapshot(START);
    harness.lifecycle.restore(START, same);
    assert_eq!(harness.answer_all(), 0);
    let mut other = Harness::with_login(3600, login("second", START, None, None));
    harness.lifecycle.restore(START, other.lifecycle.snapshot(START));
    harness.answer_all();
    assert_eq!(harness.revoked_logins(), ["first"]);
    assert_eq!(harness.active_login().unwrap(), "second");
}

#[test]
fn cancelling_a_revocation_leaves_nothing_to_do() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Transient);
    let revocation = log_out(&mut harness);
    harness.answer_all();
    harness.lifecycle.cancel_revocations(&Selection::default());
    assert!(!harness.lifecycle.view().is_revoking(revocation));
    assert_eq!(harness.lifecycle.next_deadline(), None);
}
