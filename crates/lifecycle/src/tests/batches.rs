//! Leases that share their login's checks, and the running clients that hold them.

use kubecred_protocol::{ErrorKind, Timestamp};

use super::harness::{Harness, key, seconds};
use crate::TaskKind;

const CLUSTERS: usize = 40;

fn with_clusters() -> Harness {
    let mut harness = Harness::new(3600);
    (harness.spec.can_check_batch, harness.spec.short_printed_expiry) = (true, true);
    poll(&mut harness, None);
    harness.log.clear();
    harness
}

/// Calls for every cluster, and returns the tokens.
fn poll(harness: &mut Harness, parent_pid: Option<u32>) -> Vec<String> {
    (0..CLUSTERS).map(|cluster| call(harness, cluster, parent_pid).0).collect()
}

fn call(harness: &mut Harness, cluster: usize, parent_pid: Option<u32>) -> (String, Timestamp) {
    (harness.spec.key, harness.caller.parent_pid) = (key(cluster), parent_pid);
    harness.get()
}

fn poll_for(harness: &mut Harness, time: u64, parent_pid: Option<u32>) {
    for _ in 0..time {
        poll(harness, parent_pid);
        harness.run_for(1);
    }
}

fn batches(harness: &Harness) -> usize {
    harness.times(|kind| matches!(kind, TaskKind::CheckBatch(_))).len()
}

#[test]
fn a_short_printed_expiry_still_covers_the_min_ttl() {
    let mut harness = with_clusters();
    assert_eq!(harness.get().1.since(harness.now).as_secs(), 2);
    harness.spec.min_ttl = seconds(900);
    assert_eq!(harness.get().1.since(harness.now).as_secs(), 901);
}

#[test]
fn polling_forty_clusters_costs_twenty_requests_a_minute_and_ten_afterwards() {
    for (parent_pid, is_costly) in [(None, false), (Some(7), false), (Some(7), true)] {
        let mut harness = with_clusters();
        harness.is_batch_costly = is_costly;
        for _ in 0..5 {
            poll_for(&mut harness, 60, parent_pid);
            assert!((2..=20).contains(&harness.log.len()), "{}", harness.log.len());
            assert!(!is_costly || batches(&harness) <= 3);
            harness.log.clear();
        }
        harness.run_for(1200);
        assert!(harness.log.len() <= 10, "{}", harness.log.len());
    }
}

#[test]
fn a_revoked_lease_among_forty_is_replaced_within_35_seconds() {
    for (parent_pid, is_costly) in [(None, false), (Some(7), true)] {
        let mut harness = with_clusters();
        harness.is_batch_costly = is_costly;
        for cluster in 0..CLUSTERS {
            let revoked = poll(&mut harness, parent_pid).swap_remove(cluster);
            harness.revoked_leases.push(revoked.clone());
            poll_for(&mut harness, 31, parent_pid);
            assert_ne!(poll(&mut harness, parent_pid)[cluster], revoked);
        }
    }
}

#[test]
fn a_running_client_has_a_new_token_within_seven_seconds_while_others_poll() {
    for (poller, is_costly) in [(None, false), (None, true), (Some(7), false)] {
        let mut harness = with_clusters();
        harness.is_batch_costly = is_costly;
        let (mut token, mut expiry) = call(&mut harness, CLUSTERS, Some(42));
        let mut revoked_at = harness.now;
        for second in 1..600 {
            poll_for(&mut harness, 1, poller);
            if harness.now >= expiry {
                (token, expiry) = call(&mut harness, CLUSTERS, Some(42));
            }
            if second % 17 == 0 {
                harness.revoked_leases.push(token.clone());
                revoked_at = harness.now;
            }
            let is_dead = harness.revoked_leases.contains(&token);
            assert!(!is_dead || harness.now < revoked_at + seconds(7), "second {second}");
        }
    }
}

#[test]
fn one_lease_in_use_is_checked_alone() {
    let mut harness = with_clusters();
    harness.run_for(600);
    harness.log.clear();
    for _ in 0..60 {
        call(&mut harness, 0, Some(42));
        harness.run_for(1);
    }
    assert_eq!((harness.log.len(), batches(&harness)), (16, 0));
}

#[test]
fn three_leases_in_use_are_never_listed_and_cost_at_most_twenty_requests_a_minute() {
    for running_clients in 0..=3 {
        let mut harness = with_clusters();
        harness.run_for(600);
        for minute in 0..5 {
            harness.log.clear();
            for _ in 0..60 {
                for cluster in 0..3 {
                    call(&mut harness, cluster, (cluster < running_clients).then_some(42));
                }
                harness.run_for(1);
            }
            assert_eq!(batches(&harness), 0);
            assert!(minute == 0 || harness.log.len() <= 20, "{}", harness.log.len());
        }
    }
}

#[test]
fn four_or_more_leases_cost_one_list_in_half_a_minute_even_if_lists_are_costly() {
    for clusters in [4, 7, 8] {
        let mut harness = with_clusters();
        harness.is_batch_costly = true;
        harness.run_for(60);
        assert!(batches(&harness) > 0, "the lifecycle has learnt what a list costs");
        harness.run_for(120);
        for minute in 0..5 {
            harness.log.clear();
            for _ in 0..58 {
                for cluster in 0..clusters {
                    call(&mut harness, cluster, None);
                }
                harness.run_for(1);
            }
            assert!(minute == 0 || harness.log.len() == 2, "{}", harness.log.len());
        }
    }
}

#[test]
fn a_slow_batch_does_not_hold_up_a_running_clients_checks() {
    let mut harness = with_clusters();
    let mut unanswered_batches = 0;
    for _ in 0..60 {
        for cluster in 0..CLUSTERS {
            harness.spec.key = key(cluster);
            harness.caller.parent_pid = (cluster == 0).then_some(42);
            harness.start_call();
        }
        harness.jump(1);
        while let Some(task) = harness.lifecycle.poll_task() {
            match task.kind {
                TaskKind::CheckBatch(_) => unanswered_batches += 1,
                _ => harness.answer(&task),
            }
        }
    }
    assert_eq!(unanswered_batches, 1);
    let checks = harness.times(|kind| matches!(kind, TaskKind::Check(_)));
    assert_eq!(checks.len(), 15);
    assert!(checks.windows(2).all(|pair| pair[1].since(pair[0]) == seconds(4)));
}

#[test]
fn forty_stale_leases_are_checked_together_before_they_are_served() {
    let mut harness = with_clusters();
    harness.revoked_leases = poll(&mut harness, None).split_off(CLUSTERS - 1);
    harness.now = harness.now + seconds(600);
    assert_ne!(poll(&mut harness, None).last(), harness.revoked_leases.last());
    // Three single checks, one batch for the rest, and the new lease.
    assert_eq!((harness.log.len(), batches(&harness)), (5, 1));
}

#[test]
fn forty_leases_share_one_batch_after_a_restart() {
    let mut harness = with_clusters();
    harness.revoked_leases = poll(&mut harness, None).split_off(CLUSTERS - 1);
    harness.now = harness.now + seconds(60);
    harness.restart();
    call(&mut harness, 0, None);
    assert_eq!(batches(&harness), 0, "without a daemon, each call is the first after a restart");
    assert_ne!(poll(&mut harness, None).last(), harness.revoked_leases.last());
    assert_eq!(batches(&harness), 1);
}

#[test]
fn four_running_clients_share_their_checks_again_after_a_failed_batch() {
    let mut harness = with_clusters();
    harness.run_for(600);
    for (failure, time) in [(None, 10), (Some(ErrorKind::Transient), 10), (None, 120), (None, 20)] {
        harness.failure = failure;
        harness.log.clear();
        for _ in 0..time {
            for cluster in 0..4 {
                call(&mut harness, cluster, Some(42));
            }
            harness.run_for(1);
        }
    }
    assert_eq!(batches(&harness), 5);
}
