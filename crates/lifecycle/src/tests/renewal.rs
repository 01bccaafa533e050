//! Renewing ahead, and telling the truth about expiry.

use std::collections::BTreeSet;

use super::rig::{Rig, START, key, login, seconds};
use crate::{Decision, Task};

#[test]
fn leases_made_together_renew_apart_before_two_thirds() {
    let mut rig = Rig::new(3600);
    for number in 0..100 {
        rig.want.key = key(number);
        rig.get();
    }
    rig.pass(3600);
    let renewals = &rig.times(|task| matches!(task, Task::Issue(_)))[100..];
    assert_eq!(renewals.len(), 100);
    assert!(renewals.iter().all(|at| (2100..=2400).contains(&at.since(START).as_secs())));
    assert!(BTreeSet::from_iter(renewals).len() > 30);
}

#[test]
fn a_minutes_token_is_never_served_with_under_fifteen_seconds() {
    for pause in 1..=130 {
        let mut rig = Rig::new(60);
        for _ in 0..20 {
            let (id, printed) = rig.get();
            let real = rig.leases.iter().find(|lease| lease.id == id).unwrap().expires_at;
            assert!(printed >= rig.now + seconds(15) && printed < real, "every {pause}s");
            rig.pass(pause);
        }
    }
}

#[test]
fn a_token_in_its_last_second_is_not_served_before_its_renewal_has_had_a_chance() {
    let mut rig = Rig::new(60);
    rig.want.checkable = false;
    let (first, printed) = rig.get();
    rig.now = printed - seconds(1) / 2;
    assert!(matches!(rig.ask(), Decision::Wait(Some(until)) if until > rig.now));
    assert_ne!(rig.get().0, first);
}

#[test]
fn a_steady_caller_never_waits() {
    let mut rig = Rig::new(60);
    rig.get();
    for _ in 0..600 {
        rig.pass(1);
        assert!(matches!(rig.ask(), Decision::Serve { .. }));
    }
}

#[test]
fn a_slow_renewal_is_awaited_for_three_seconds_and_then_the_old_token_is_served() {
    let mut rig = Rig::new(3600);
    rig.want.checkable = false;
    let (first, _) = rig.get();
    rig.skip(3000);
    assert!(matches!(rig.ask(), Decision::Wait(Some(until)) if until == rig.now + seconds(3)));
    rig.skip(3);
    assert!(matches!(rig.decide(), Decision::Serve { lease, .. } if lease.id == first));
}

#[test]
fn a_lease_that_ends_with_its_login_is_not_renewed() {
    let mut rig = Rig::with_login(3600, login("first", START, Some(START + seconds(600)), None));
    for _ in 0..58 {
        rig.get();
        rig.pass(10);
    }
    assert_eq!(rig.leases.len(), 1);
}

#[test]
fn the_printed_expiry_is_a_whole_second_at_most_ten_minutes_away() {
    assert_eq!(Rig::new(3600).get().1, (START + seconds(600)).whole_second());
}

#[test]
fn min_ttl_moves_the_printed_expiry_and_replaces_a_token_that_is_too_old() {
    let mut rig = Rig::new(3600);
    rig.want.min_ttl = seconds(2400);
    let (first, printed) = rig.get();
    assert!((2400..=2402).contains(&printed.since(rig.now).as_secs()));
    rig.pass(1500);
    let (second, printed) = rig.get();
    assert!(second != first && printed >= rig.now + seconds(2400));
}

#[test]
fn an_impossible_min_ttl_fails_without_piling_up_tokens() {
    let mut rig = Rig::new(600);
    rig.want.min_ttl = seconds(900);
    for _ in 0..50 {
        assert!(rig.problem().message.contains("a new token is good for only"));
        rig.pass(1);
    }
    assert_eq!(rig.leases.len(), 1);
}

#[test]
fn logging_in_again_mends_a_min_ttl_that_the_old_login_could_not_meet() {
    let mut rig = Rig::with_login(3600, login("first", START, Some(START + seconds(300)), None));
    rig.get();
    rig.pass(1);
    rig.want.min_ttl = seconds(900);
    assert!(rig.problem().hint.unwrap().starts_with("log in again"));
    rig.log_in(login("second", rig.now, None, None));
    assert!(rig.get().1 >= rig.now + seconds(900));
}

#[test]
fn a_thousand_renewals_leave_at_most_three_live_tokens_for_each_cluster() {
    let mut rig = Rig::new(60);
    let mut served: [Vec<_>; 3] = Default::default();
    while served.iter().any(|ends| ends.len() <= 1000) {
        for (cluster, ends) in served.iter_mut().enumerate() {
            rig.want.key = key(cluster);
            let Decision::Serve { lease, .. } = rig.call() else { panic!("not served") };
            ends.push(lease.expires_at);
            ends.dedup();
            assert!(ends.iter().rev().take_while(|end| **end > rig.now).count() <= 3);
        }
        let live = rig.leases.iter().rev().take_while(|lease| lease.expires_at > rig.now);
        assert!(live.count() <= 9);
        rig.pass(11);
    }
    assert!(rig.retired().is_empty());
}
