//! What joins the revocation queue, and when it leaves.

use kubecred_protocol::requests::ExportAction;
use kubecred_protocol::{
    Error, ErrorKind, Exported, LoginKey, LoginState, NewRevocation, RevocationAttempt,
    RevocationReason, Selection,
};

use super::harness::{Harness, LOGIN, START, issued, key, lease, login, seconds};
use crate::{Task, TaskKind, TaskOutput};

pub fn attempt(task: &Task) -> &RevocationAttempt {
    let TaskKind::Revoke(attempt) = &task.kind else { panic!("not a revocation: {task:?}") };
    attempt
}

pub fn queued_ids(task: &Task) -> Vec<&str> {
    attempt(task).tokens.iter().map(|token| token.id.as_str()).collect()
}

fn attempts(harness: &Harness) -> Vec<&Task> {
    let tasks = harness.log.iter().map(|(_, task)| task);
    tasks.filter(|task| matches!(task.kind, TaskKind::Revoke(_))).collect()
}

fn log_out(harness: &mut Harness) {
    harness.lifecycle.log_out(harness.now, &Selection::default(), None);
}

fn is_revoking(harness: &Harness) -> bool {
    harness
        .lifecycle
        .view()
        .login_statuses()
        .iter()
        .any(|login| login.state == LoginState::Revoking)
}

fn export() -> (Harness, String) {
    let mut harness = Harness::new(3600);
    harness.spec.exported = Some(Exported::OwnedBy("mine".into()));
    let token = harness.get().0;
    (harness, token)
}

fn update_export(harness: &mut Harness, action: ExportAction) {
    harness.lifecycle.update_export(harness.now, "mine", action);
}

#[test]
fn a_logout_names_replaced_and_dropped_leases_even_after_a_restart() {
    let mut harness = Harness::new(600);
    let replaced = harness.get().0;
    harness.run_for(400);
    let dropped = harness.get().0;
    harness.lifecycle.drop_leases(&Selection::default());
    harness.restart();
    log_out(&mut harness);
    assert_eq!(queued_ids(&harness.only_task()), ["first", &replaced, &dropped]);
}

#[test]
fn no_kind_of_failure_removes_an_entry() {
    for kind in [ErrorKind::Transient, ErrorKind::Permanent, ErrorKind::LoginEnded] {
        let mut harness = Harness::new(3600);
        harness.failure = Some(kind);
        log_out(&mut harness);
        harness.run_for(600);
        assert!(is_revoking(&harness), "{kind:?}");
        harness.failure = None;
        harness.run_for(1800);
        assert!(!is_revoking(&harness), "{kind:?}");
    }
}

#[test]
fn a_refused_entry_lets_the_daemon_rest_and_is_finished_by_the_next_login() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::LoginEnded);
    log_out(&mut harness);
    harness.run_for(24 * 3600);
    assert_eq!(harness.lifecycle.next_deadline(), None);
    assert!(is_revoking(&harness) && attempts(&harness).len() < 10);

    let label = harness.spec.label.clone();
    harness.lifecycle.log_in(harness.now, LOGIN, &label, login("second", harness.now, None, None));
    assert_eq!(attempt(&harness.only_task()).current_login.as_ref().unwrap().id, "second");
}

#[test]
fn one_refusal_after_a_long_outage_does_not_stop_the_attempts() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Transient);
    log_out(&mut harness);
    harness.run_for(3600);
    harness.failure = Some(ErrorKind::LoginEnded);
    harness.run_for(400);
    harness.failure = None;
    harness.run_for(3600);
    assert!(!is_revoking(&harness));
}

#[test]
fn a_clock_that_is_set_past_the_expiry_loses_no_entry() {
    let mut harness = Harness::new(3600);
    let expiry = harness.now + seconds(7200);
    harness.log_in(login("second", harness.now, Some(expiry), None));
    harness.answer_all();
    harness.failure = Some(ErrorKind::Transient);
    log_out(&mut harness);
    harness.run_for(60);
    harness.jump(365 * 86400);
    harness.run_for(86400);
    assert!(is_revoking(&harness));
    assert_eq!(harness.lifecycle.next_deadline(), None);

    harness.failure = None;
    harness.set_clock_back(365 * 86400);
    harness.restart();
    harness.run_for(300);
    assert_eq!(queued_ids(attempts(&harness).last().unwrap()), ["second"]);
    assert!(!is_revoking(&harness));
}

#[test]
fn a_failed_attempt_keeps_only_the_tokens_that_are_left_until_they_expire() {
    let mut harness = Harness::new(600);
    let lease = harness.get().0;
    log_out(&mut harness);
    let task = harness.only_task();
    let left = attempt(&task).tokens[1..].to_vec();
    let output = TaskOutput::NotRevoked(left, Error::transient("down"));
    harness.lifecycle.complete(harness.now, task.id, Ok(output));
    harness.failure = Some(ErrorKind::Transient);
    harness.restart();
    harness.run_for(590);
    assert_eq!(queued_ids(attempts(&harness).last().unwrap()), [lease]);
    assert!(is_revoking(&harness));
    harness.run_for(400);
    assert!(!is_revoking(&harness));
}

#[test]
fn an_export_that_stops_asking_is_ended_and_may_start_again() {
    let (mut harness, token) = export();
    for _ in 0..10 {
        harness.run_for(15);
        update_export(&mut harness, ExportAction::StopRenewals);
    }
    harness.run_for(59);
    assert!(attempts(&harness).is_empty());
    harness.run_for(2);
    assert_eq!(queued_ids(attempts(&harness)[0]), [&token]);
    assert_ne!(harness.get().0, token);
}

#[test]
fn an_export_gets_time_to_ask_after_a_restart_or_a_suspend() {
    for is_restart in [true, false] {
        let (mut harness, token) = export();
        harness.now = harness.now + seconds(600);
        if is_restart {
            harness.restart();
        } else {
            harness.lifecycle.note_clock_jump();
        }
        harness.run_for(50);
        assert!(attempts(&harness).is_empty());
        harness.run_for(20);
        assert_eq!(queued_ids(attempts(&harness)[0]), [&token]);
    }
}

#[test]
fn the_tokens_that_an_export_keeps_are_revoked_only_by_a_logout() {
    let (mut harness, token) = export();
    update_export(&mut harness, ExportAction::Keep);
    harness.restart();
    harness.run_for(600);
    log_out(&mut harness);
    assert_eq!(queued_ids(&harness.only_task()), ["first", &token]);
    assert!(attempts(&harness).is_empty());
}

#[test]
fn a_token_that_arrives_after_its_export_ended_is_revoked() {
    let mut harness = Harness::new(3600);
    harness.spec.exported = Some(Exported::OwnedBy("mine".into()));
    harness.start_call();
    let late = harness.only_task();
    update_export(&mut harness, ExportAction::Revoke);
    harness.answer(&late);
    assert_eq!(queued_ids(&harness.only_task()), [&harness.leases[0].id]);
}

#[test]
fn a_logout_takes_over_the_tokens_of_an_export_that_could_not_be_revoked() {
    let (mut harness, token) = export();
    harness.failure = Some(ErrorKind::Transient);
    update_export(&mut harness, ExportAction::Revoke);
    harness.answer_all();
    log_out(&mut harness);
    assert_eq!(queued_ids(&harness.only_task()), ["first", &token]);
}

#[test]
fn a_job_login_made_with_an_exported_token_ends_with_the_export() {
    let (mut harness, token) = export();
    harness.spec.key = key(1);
    harness.spec.login = Some(LoginKey::Unattended(key(2)));
    harness.spec.exported = None;
    harness.start_call();
    let task = harness.only_task();
    let job_login = Box::new(login(&token, START, None, None));
    harness.lifecycle.complete(START, task.id, Ok(TaskOutput::Login(job_login)));
    harness.decide();
    let task = harness.only_task();
    let output = issued(lease("of-job", START, START + seconds(600)), None);
    harness.lifecycle.complete(START, task.id, Ok(output));

    update_export(&mut harness, ExportAction::Revoke);
    assert_eq!(queued_ids(&harness.only_task()), [&token, "of-job"]);
    assert!(
        !harness.lifecycle.view().contains(&key(1)) && !harness.lifecycle.view().contains(&key(2))
    );
    assert_eq!(harness.active_login().as_deref(), Some("first"));
}

#[test]
fn lost_replies_share_one_search() {
    let mut harness = Harness::new(3600);
    harness.failure = Some(ErrorKind::Transient);
    for mark in ["a", "b"] {
        let reason = RevocationReason::RepliesLost(vec![mark.into()]);
        let login = login("first", START, None, None);
        let new = NewRevocation { login, reason, tokens: Vec::new() };
        harness.lifecycle.revoke(harness.now, LOGIN, &harness.spec.label.clone(), new);
        harness.answer_all();
    }
    harness.failure = None;
    harness.run_for(600);
    let both = RevocationReason::RepliesLost(vec!["a".into(), "b".into()]);
    assert_eq!(attempts(&harness).len(), 2);
    assert_eq!(attempt(attempts(&harness)[1]).reason, both);
}
