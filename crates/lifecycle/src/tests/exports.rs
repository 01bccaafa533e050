//! Leases that an export copies to files.

use kubecred_protocol::requests::ExportAction;
use kubecred_protocol::{Error, ErrorKind, Exported, IssuedIn};

use super::harness::{Harness, issued, key, lease, seconds};
use crate::{Decision, TaskKind};

fn export(life: u64) -> Harness {
    let mut harness = Harness::new(life);
    harness.spec.exported = Some(Exported::OwnedBy("mine".into()));
    harness
}

fn failure(harness: &mut Harness) -> Option<ErrorKind> {
    harness.get();
    harness.lifecycle.view().exported_lease(&harness.spec).unwrap().failure.map(|error| error.kind)
}

#[test]
fn a_token_is_replaced_while_it_has_over_a_minute_left() {
    for life in [69, 90, 120, 180, 3600] {
        let mut harness = export(life);
        for _ in 0..life * 3 {
            let id = harness.get().0;
            let served = harness.leases.iter().find(|lease| lease.id == id).unwrap();
            assert!(served.expires_at > harness.now + seconds(62), "with a life of {life}s");
            harness.run_for(1);
        }
        assert!(!harness.lifecycle.view().exported_lease(&harness.spec).unwrap().is_too_short);
    }
}

#[test]
fn a_token_that_is_too_short_for_that_is_renewed_as_usual() {
    let mut harness = export(60);
    harness.get();
    assert!(harness.lifecycle.view().exported_lease(&harness.spec).unwrap().is_too_short);
    harness.run_for(35);
    assert_eq!(harness.leases.len(), 1);
    harness.run_for(5);
    assert_eq!(harness.leases.len(), 2);
}

#[test]
fn a_certificate_is_replaced_while_it_has_over_five_minutes_left() {
    for (life, is_too_short) in [(300, true), (360, false), (600, false), (3600, false)] {
        let mut harness = Harness::without_login(life);
        (harness.spec.issued_in, harness.spec.can_check) = (IssuedIn::Caller, false);
        harness.spec.exported = Some(Exported::Shared);
        let mut certificate = lease("first", harness.now, harness.now + seconds(life));
        certificate.credential.client_certificate_data = Some("PEM".into());
        let Decision::RunPlugin(task) = harness.start_call() else { panic!("no plugin to run") };
        harness.lifecycle.complete(harness.now, task, Ok(issued(certificate, None)));
        harness.get();
        let exported = harness.lifecycle.view().exported_lease(&harness.spec).unwrap();
        let overlap = exported.lease.expires_at.since(exported.renew_at);
        assert_eq!(exported.is_too_short, is_too_short, "with a life of {life}s");
        assert!(is_too_short || overlap > seconds(300), "with a life of {life}s");
    }
}

#[test]
fn a_revoked_token_is_replaced_within_fifteen_seconds() {
    let mut harness = export(3600);
    let first = harness.get().0;
    harness.revoked_leases.push(first);
    harness.run_for(15);
    assert_eq!(harness.leases.len(), 2);
}

#[test]
fn an_outage_is_reported_with_the_valid_token_until_it_ends() {
    for life in [80, 3600] {
        let mut harness = export(life);
        assert_eq!(failure(&mut harness), None);
        harness.failure = Some(ErrorKind::Transient);
        harness.run_for(15);
        assert_eq!(failure(&mut harness), Some(ErrorKind::Transient));
        harness.failure = None;
        harness.run_for(15);
        assert_eq!(failure(&mut harness), None);
    }
}

#[test]
fn an_export_retries_a_failed_plugin_after_the_backoff() {
    let mut harness = Harness::without_login(600);
    (harness.spec.issued_in, harness.spec.can_check) = (IssuedIn::Caller, false);
    harness.spec.exported = Some(Exported::Shared);
    let run_plugin = |harness: &mut Harness, result| {
        let Decision::RunPlugin(task) = harness.start_call() else { panic!("no plugin to run") };
        harness.lifecycle.complete(harness.now, task, result);
    };
    let first = lease("first", harness.now, harness.now + seconds(600));
    run_plugin(&mut harness, Ok(issued(first, None)));
    harness.run_for(325);
    for _ in 0..5 {
        run_plugin(&mut harness, Err(Error::permanent("it needs a person")));
        assert_eq!(failure(&mut harness), Some(ErrorKind::Permanent));
        harness.run_for(20);
    }
}

#[test]
fn an_ended_export_gets_no_more_tokens_even_after_a_restart() {
    let mut harness = export(600);
    harness.get();
    let own = harness.spec.clone();
    (harness.spec.key, harness.spec.exported) = (key(1), None);
    let other = harness.get().0;
    harness.restart();
    assert_eq!(harness.lifecycle.update_export(harness.now, "mine", ExportAction::Revoke).len(), 1);
    assert!(!harness.lifecycle.view().contains(&own.key));
    assert_eq!(harness.get().0, other);
    harness.spec = own;
    assert_eq!(harness.error().message, "the export has ended");
    assert_eq!(harness.times(|kind| matches!(kind, TaskKind::Issue { .. })).len(), 2);
}
