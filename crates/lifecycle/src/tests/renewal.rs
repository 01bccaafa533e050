//! Renewing leases before they expire, and the expiry that is printed.

use std::collections::BTreeSet;

use super::harness::{Harness, START, key, login, seconds};
use crate::{Decision, TaskKind};

#[test]
fn leases_made_together_renew_apart_before_two_thirds() {
    let mut harness = Harness::new(3600);
    for number in 0..100 {
        harness.spec.key = key(number);
        harness.get();
    }
    harness.run_for(3600);
    let renewals = &harness.times(|kind| matches!(kind, TaskKind::Issue { .. }))[100..];
    assert_eq!(renewals.len(), 100);
    assert!(renewals.iter().all(|at| (2100..=2400).contains(&at.since(START).as_secs())));
    assert!(BTreeSet::from_iter(renewals).len() > 30);
}

#[test]
fn a_minutes_token_is_never_served_with_under_fifteen_seconds() {
    for pause in 1..=130 {
        let mut harness = Harness::new(60);
        for _ in 0..20 {
            let (id, printed) = harness.get();
            let real = harness.leases.iter().find(|lease| lease.id == id).unwrap().expires_at;
            assert!(printed >= harness.now + seconds(15) && printed < real, "every {pause}s");
            harness.run_for(pause);
        }
    }
}

#[test]
fn a_token_in_its_last_second_is_not_served_before_its_renewal_has_had_a_chance() {
    let mut harness = Harness::new(60);
    harness.spec.can_check = false;
    let (first, printed) = harness.get();
    harness.now = printed - seconds(1) / 2;
    assert!(matches!(harness.start_call(), Decision::Wait(Some(until)) if until > harness.now));
    assert_ne!(harness.get().0, first);
}

#[test]
fn a_steady_caller_never_waits() {
    let mut harness = Harness::new(60);
    harness.get();
    for _ in 0..600 {
        harness.run_for(1);
        assert!(matches!(harness.start_call(), Decision::Serve { .. }));
    }
}

#[test]
fn a_slow_renewal_is_awaited_for_three_seconds_and_then_the_old_token_is_served() {
    let mut harness = Harness::new(3600);
    harness.spec.can_check = false;
    let (first, _) = harness.get();
    harness.jump(3000);
    assert!(
        matches!(harness.start_call(), Decision::Wait(Some(until)) if until == harness.now + seconds(3))
    );
    harness.jump(3);
    assert!(matches!(harness.decide(), Decision::Serve { lease, .. } if lease.id == first));
}

#[test]
fn a_lease_that_ends_with_its_login_is_not_renewed() {
    let mut harness =
        Harness::with_login(3600, login("first", START, Some(START + seconds(600)), None));
    for _ in 0..58 {
        harness.get();
        harness.run_for(10);
    }
    assert_eq!(harness.leases.len(), 1);
}

#[test]
fn the_printed_expiry_is_a_whole_second_at_most_ten_minutes_away() {
    assert_eq!(Harness::new(3600).get().1, (START + seconds(600)).floor_to_second());
}

#[test]
fn min_ttl_moves_the_printed_expiry_and_replaces_a_token_that_is_too_old() {
    let mut harness = Harness::new(3600);
    harness.spec.min_ttl = seconds(2400);
    let (first, printed) = harness.get();
    assert!((2400..=2402).contains(&printed.since(harness.now).as_secs()));
    harness.run_for(1500);
    let (second, printed) = harness.get();
    assert!(second != first && printed >= harness.now + seconds(2400));
}

#[test]
fn an_impossible_min_ttl_fails_without_piling_up_tokens() {
    let mut harness = Harness::new(600);
    harness.spec.min_ttl = seconds(900);
    for _ in 0..50 {
        assert!(harness.error().message.contains("a new token is good for only"));
        harness.run_for(1);
    }
    assert_eq!(harness.leases.len(), 1);
}

#[test]
fn logging_in_again_meets_a_min_ttl_that_the_old_login_could_not_meet() {
    let mut harness =
        Harness::with_login(3600, login("first", START, Some(START + seconds(300)), None));
    harness.get();
    harness.run_for(1);
    harness.spec.min_ttl = seconds(900);
    assert!(harness.error().hint.unwrap().starts_with("log in again"));
    harness.log_in(login("second", harness.now, None, None));
    assert!(harness.get().1 >= harness.now + seconds(900));
}

#[test]
fn a_thousand_renewals_leave_at_most_three_live_tokens_for_each_cluster() {
    let mut harness = Harness::new(60);
    let mut served: [Vec<_>; 3] = Default::default();
    while served.iter().any(|ends| ends.len() <= 1000) {
        for (cluster, ends) in served.iter_mut().enumerate() {
            harness.spec.key = key(cluster);
            let Decision::Serve { lease, .. } = harness.call() else { panic!("not served") };
            ends.push(lease.expires_at);
            ends.dedup();
            assert!(ends.iter().rev().take_while(|end| **end > harness.now).count() <= 3);
        }
        let live = harness.leases.iter().rev().take_while(|lease| lease.expires_at > harness.now);
        assert!(live.count() <= 9);
        harness.run_for(11);
    }
    assert!(harness.revoked_logins().is_empty());
}
