//! Refreshing. The issuer ends a grant whose refresh token is used twice.

use std::time::Instant;

use kubecred_testbed::oidc::{read_token, seconds_left};
use kubecred_testbed::{PATIENCE, wait_until};

use super::{BRIEF, HOUR, OFFLINE, Setting, claim};
use crate::support::assert_has;

#[test]
fn a_login_outlasts_its_daemon_and_works_with_none() {
    let Some(mut setting) = Setting::logged_in(BRIEF) else { return };
    let second = setting.next_token(&setting.token());
    setting.person.kubecred(&["daemon", "stop"]).success();
    let third = setting.next_token(&second);
    setting.person.kubecred(&["daemon", "stop"]).success();
    setting.person.set_env("KUBECRED_DAEMON", "off");
    let fifth = setting.next_token(&setting.next_token(&third));
    assert!(seconds_left(&fifth) > 2);
    setting.assert_one_login_and_no_reuse();
    for secret in setting.issuer.seen().secrets {
        assert!(setting.files_with(&secret).iter().all(|name| !name.contains("log")));
    }
}

#[test]
fn a_token_is_replaced_when_its_key_is_withdrawn() {
    let Some(setting) = Setting::logged_in(HOUR) else { return };
    let first = setting.token();
    let key = setting.issuer.rotate_key(false);
    assert_eq!(read_token(&setting.next_token(&first)).0["kid"], key);
    assert_eq!(setting.issuer.seen().refreshes.len(), 1);
}

#[test]
fn a_token_that_fails_its_checks_is_not_served_and_the_login_is_kept() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.set_fault(Some("bad-signature"));
    let first = setting.token();
    wait_until("the first token to end", PATIENCE, || {
        let outcome = setting.call(&[]);
        assert!(outcome.code != 0 || outcome.token() == first);
        outcome.code != 0
    });
    assert_has(&setting.failure_with("the ID token"), "not signed by a key");
    setting.person.kubecred(&["daemon", "stop"]).success();
    setting.issuer.set_fault(None);
    wait_until("a good token", PATIENCE, || setting.call(&[]).code == 0);
    assert!(setting.issuer.seen().refreshes.len() >= 2);
    setting.assert_one_login_and_no_reuse();
}

#[test]
fn no_refresh_token_is_spent_while_the_keys_cannot_be_fetched() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.set_fault(Some("keys-down"));
    setting.failure_with("503");
    assert_eq!(setting.issuer.seen().refreshes.len(), 0);
    setting.issuer.set_fault(None);
    wait_until("a good token", PATIENCE, || setting.call(&[]).code == 0);
    setting.assert_one_login_and_no_reuse();
}

#[test]
fn a_refused_refresh_token_ends_the_login_until_the_next_one() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.end_grants();
    assert_has(&setting.failure_with("refused its refresh token"), "run `kubecred login oidc --");
    setting.call(&[]).failure();
    assert_eq!(setting.issuer.seen().refreshes.len(), 1);
    setting.log_in();
    assert!(seconds_left(&setting.token()) > 2);
}

#[test]
fn a_lost_reply_costs_a_login_and_says_so() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.set_fault(Some("lost-reply"));
    setting.token();
    wait_until("a refresh", PATIENCE, || !setting.issuer.seen().refreshes.is_empty());
    setting.issuer.set_fault(None);
    assert_has(&setting.failure_with("has ended"), "run `kubecred login oidc --");
}

#[test]
fn a_refresh_as_somebody_else_ends_the_login() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.reassign_grants("root");
    wait_until("the login to end", PATIENCE, || {
        let outcome = setting.call(&[]);
        assert!(outcome.code != 0 || claim(&outcome.token(), "sub") == "ann");
        outcome.stderr.contains("for a different user")
    });
}

#[test]
fn a_login_that_cannot_be_renewed_lasts_as_long_as_its_token() {
    for (flags, refreshes) in [(&[][..], 0), (&[OFFLINE], 1)] {
        let Some(setting) = Setting::new(BRIEF, flags) else { return };
        setting.issuer.set_fault(Some("no-id-token"));
        let began = Instant::now();
        assert_eq!(setting.log_in().contains("gave no refresh token"), refreshes == 0);
        // kubecred counts the token's life from its request, which the issuer may handle late.
        let delay = i64::try_from(began.elapsed().as_secs()).unwrap();
        let token = setting.token();
        setting.failure_with("has ended");
        assert!(seconds_left(&token) <= 4 + delay);
        assert_eq!(setting.issuer.seen().refreshes.len(), refreshes);
    }
}

#[test]
fn an_access_token_is_served_renewed_and_revoked_when_asked_for() {
    let Some(setting) = Setting::new(BRIEF, &[OFFLINE, "--oidc-use-access-token"]) else { return };
    setting.log_in();
    let token = setting.next_token(&setting.token());
    assert!(!token.contains('.'), "this issuer's access tokens are opaque");
    assert!(setting.status()["leases"][0]["seconds_left"].as_u64().unwrap() < BRIEF);
    setting.person.kubecred(&["logout"]).success();
    assert_eq!(setting.issuer.seen().revoked, 2);
}

#[test]
fn a_read_only_homes_refresh_token_is_left_alone() {
    let Some(mut setting) = Setting::logged_in(BRIEF) else { return };
    let first = setting.token();
    setting.person.kubecred(&["daemon", "stop"]).success();
    setting.person.set_env("TMPDIR", setting.person.home());
    let obstacle = crate::daemon::make_unwritable(&setting.person);
    let refreshes = setting.issuer.seen().refreshes.len();
    setting.failure_with("copied from a read-only folder");
    assert_eq!(setting.issuer.seen().refreshes.len(), refreshes);

    // A new login is renewed in memory, and does not revoke the stored one.
    setting.log_in();
    setting.next_token(&setting.token());
    std::fs::remove_file(obstacle).unwrap();
    setting.person.kubecred(&["daemon", "stop"]).success();
    assert_ne!(setting.token(), first);
}
