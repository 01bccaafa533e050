//! Leases that a caller gets by running a wrapped plugin.

use kubecred_protocol::{Capabilities, Error, IssuedIn};

use super::harness::{Harness, caller, issued, lease, seconds};
use crate::{Caller, Decision, RenewalDecision, TaskId};

fn without_token() -> Harness {
    let mut harness = Harness::without_login(600);
    (harness.spec.issued_in, harness.spec.can_check) = (IssuedIn::Caller, false);
    harness
}

fn with_token() -> Harness {
    let mut harness = without_token();
    let task_id = plugin_task(&harness.start_call());
    complete_with(&mut harness, task_id, "first");
    harness
}

#[track_caller]
fn plugin_task(decision: &Decision) -> TaskId {
    let Decision::RunPlugin(task_id) = decision else { panic!("no plugin to run: {decision:?}") };
    *task_id
}

fn complete_with(harness: &mut Harness, task_id: TaskId, id: &str) {
    let lease = lease(id, harness.now, harness.now + seconds(600));
    harness.lifecycle.complete(harness.now, task_id, Ok(issued(lease, None)));
}

fn decide_in_background(harness: &mut Harness, process: &Caller) -> RenewalDecision {
    harness.lifecycle.decide_background_renewal(harness.now, &harness.spec, process)
}

#[track_caller]
fn background_task(harness: &mut Harness, process: &Caller) -> TaskId {
    match decide_in_background(harness, process) {
        RenewalDecision::RunPlugin(task_id) => task_id,
        other => panic!("no plugin to run: {other:?}"),
    }
}

fn starts_renewal(harness: &mut Harness) -> bool {
    matches!(harness.start_call(), Decision::Serve { start_renewal: true, .. })
}

#[test]
fn one_caller_runs_the_plugin_and_another_takes_over_if_it_disconnects() {
    let mut harness = without_token();
    let task_id = plugin_task(&harness.start_call());
    assert!((0..49).all(|_| matches!(harness.start_call(), Decision::Wait(None))));
    harness.lifecycle.abandon(harness.now, task_id);
    let task_id = plugin_task(&harness.decide());
    complete_with(&mut harness, task_id, "first");
    assert!(matches!(harness.decide(), Decision::Serve { start_renewal: false, .. }));
    harness.run_for(3600);
    assert!(harness.log.is_empty());
}

#[test]
fn a_caller_that_cannot_run_plugins_gets_no_task() {
    let mut harness = without_token();
    harness.caller.capabilities = Capabilities::EXEC;
    assert!(matches!(harness.start_call(), Decision::HandOver));
    assert_eq!(harness.lifecycle.running_tasks().count(), 0);
}

#[test]
fn a_failure_reaches_those_who_waited_but_not_the_next_call() {
    let mut harness = without_token();
    let task_id = plugin_task(&harness.start_call());
    harness.lifecycle.complete(harness.now, task_id, Err(Error::permanent("exit status 1")));
    assert!(matches!(harness.decide(), Decision::Fail(_)));
    harness.now = harness.now + seconds(1) / 100;
    plugin_task(&harness.start_call());
}

#[test]
fn one_background_process_is_started_early_and_renews_on_time() {
    let mut harness = with_token();
    harness.run_for(300);
    assert_eq!((0..50).filter(|_| starts_renewal(&mut harness)).count(), 1);
    let process = caller(harness.now);
    let RenewalDecision::Wait(due) = decide_in_background(&mut harness, &process) else { panic!() };
    assert!((60..=100).contains(&due.since(harness.now).as_secs()));
    harness.now = due;
    let task_id = background_task(&mut harness, &process);
    assert!(matches!(harness.start_call(), Decision::Serve { start_renewal: false, .. }));
    complete_with(&mut harness, task_id, "second");
    assert_eq!(harness.get().0, "second");
    assert!(matches!(decide_in_background(&mut harness, &process), RenewalDecision::NotNeeded));
}

#[test]
fn a_plugin_that_keeps_failing_is_tried_twice_while_its_token_is_still_served() {
    let (mut harness, mut renewals) = (with_token(), 0);
    harness.run_for(400);
    for _ in 0..18 {
        if starts_renewal(&mut harness) {
            renewals += 1;
            let process = caller(harness.now);
            let task_id = background_task(&mut harness, &process);
            harness.lifecycle.complete(harness.now, task_id, Err(Error::transient("timed out")));
        }
        harness.run_for(10);
    }
    assert_eq!(harness.get().0, "first");
    assert_eq!(renewals, 2);
}

#[test]
fn a_background_process_that_outlives_its_daemon_still_runs_the_plugin_itself() {
    let mut harness = with_token();
    harness.run_for(400);
    harness.restart();
    let process = caller(harness.now);
    background_task(&mut harness, &process);
    assert!(harness.lifecycle.poll_task().is_none());
}

fn call_from(harness: &mut Harness, pid: u32) -> Decision {
    harness.spec.repeat_means_refused = true;
    let client = Caller { parent_pid: Some(pid), ..caller(harness.now) };
    harness.lifecycle.record_use(harness.now, &harness.spec, &client);
    harness.lifecycle.decide(harness.now, &harness.spec, &client)
}

#[track_caller]
fn served_id(decision: &Decision) -> &str {
    let Decision::Serve { lease, .. } = decision else { panic!("not served: {decision:?}") };
    &lease.id
}

#[test]
fn a_client_that_calls_again_early_gets_a_new_token_but_not_for_each_retry() {
    let mut harness = with_token();
    for pid in [1, 2] {
        assert_eq!(served_id(&call_from(&mut harness, pid)), "first");
    }
    let task_id = plugin_task(&call_from(&mut harness, 1));
    complete_with(&mut harness, task_id, "second");
    // The other client's 401 was for the first token.
    for pid in [1, 1, 1, 2] {
        assert_eq!(served_id(&call_from(&mut harness, pid)), "second");
    }
    harness.run_for(5);
    plugin_task(&call_from(&mut harness, 1));
}

#[test]
fn a_client_that_calls_again_at_the_printed_expiry_keeps_the_token() {
    let mut harness = without_token();
    let task_id = plugin_task(&harness.start_call());
    let lease = lease("first", harness.now, harness.now + seconds(3600));
    harness.lifecycle.complete(harness.now, task_id, Ok(issued(lease, None)));
    assert_eq!(served_id(&call_from(&mut harness, 1)), "first");
    harness.run_for(600);
    assert_eq!(served_id(&call_from(&mut harness, 1)), "first");
}
