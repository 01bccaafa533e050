//! Dex, Entra ID, Okta and Rancher's issuer, as scripted replies. The replies come from reading
//! those issuers' source or documentation, not from running them.

use kubecred_testbed::oidc::CLIENT_SECRET;
use kubecred_testbed::{PATIENCE, wait_until};
use serde_json::json;

use super::{BRIEF, HOUR, OFFLINE, Setting, claim};
use crate::support::assert_has;

fn script_error(setting: &Setting, (status, code, description): (u16, &str, &str)) {
    let body = json!({"error": code, "error_description": description});
    setting.issuer.script_token_reply(Some((status, body)));
}

#[test]
fn each_issuers_refusal_of_a_refresh_token_leads_to_a_new_login() {
    let Some(setting) = Setting::new(HOUR, &[OFFLINE]) else { return };
    for reply in [
        (400, "invalid_request", "Refresh token is invalid or has already been claimed"),
        (400, "invalid_request", "Refresh token expired."),
        (400, "interaction_required", "AADSTS50076: you must use multi-factor authentication"),
        (400, "consent_required", "AADSTS65001: The user or administrator has not consented"),
        (400, "server_error", "failed to parse refresh token: token is expired"),
        (400, "access_denied", "Rancher token no longer present."),
    ] {
        setting.issuer.script_token_reply(None);
        setting.log_in();
        script_error(&setting, reply);
        // The login's own token is too close to this lifetime, so the call needs a refresh.
        let error = setting.call(&["--min-ttl=59m"]).failure().stderr;
        assert_has(&error, reply.2);
        assert_has(&error, "run `kubecred login oidc --");
        assert_eq!(setting.status()["logins"][0]["state"], "ended", "{reply:?}");
    }
}

#[test]
fn an_outage_or_a_refused_client_keeps_the_login() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    for (reply, expected) in [
        ((500, "invalid_request", ""), "if this goes on, log in again"),
        ((400, "server_error", "failed to sign refresh token"), "try again shortly"),
        ((401, "access_denied", "Unauthorized"), "refused the client's id or secret"),
    ] {
        script_error(&setting, reply);
        setting.failure_with(expected);
        assert_eq!(setting.status()["logins"][0]["state"], "active", "{reply:?}");
    }
    setting.issuer.script_token_reply(None);
    wait_until("a token", PATIENCE, || setting.call(&[]).code == 0);
    setting.assert_one_login_and_no_reuse();
}

#[test]
fn a_client_secret_moves_to_the_form_and_stays_there() {
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let flags = [OFFLINE, "--oidc-client-id=confidential", &secret];
    let Some(setting) = Setting::new(BRIEF, &flags) else { return };
    setting.issuer.set_fault(Some("form-only"));
    setting.log_in();
    setting.next_token(&setting.token());
    assert_has(&setting.person.kubecred(&["logout"]).success().stderr, "revoked 1 token");
    assert_eq!(setting.issuer.seen().refused_secrets, 1);
}

#[test]
fn a_device_login_sends_the_secret_in_the_form_first_and_then_in_the_header() {
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let flags = ["--grant-type=device-code", "--oidc-client-id=confidential", &secret];
    let Some(setting) = Setting::new(HOUR, &flags) else { return };
    setting.issuer.set_fault(Some("header-only"));
    assert_has(&setting.log_in(), "as ann");
    let seen = setting.issuer.seen();
    assert_eq!(seen.device_secrets, [CLIENT_SECRET, ""]);
    assert_eq!(seen.refused_secrets, 1);
}

#[test]
fn client_credentials_work_where_openid_is_refused() {
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let flags = ["--oidc-client-id=robot", "--grant-type=client-credentials", &secret];
    let Some(setting) = Setting::new(HOUR, &flags) else { return };
    setting.issuer.set_fault(Some("no-openid"));
    assert_eq!(claim(&setting.token(), "sub"), "robot");
}

#[test]
fn an_rsa_modulus_may_start_with_a_zero_byte() {
    let Some(setting) = Setting::new(HOUR, &[]) else { return };
    setting.issuer.set_fault(Some("leading-zero"));
    assert_has(&setting.log_in(), "as ann");
}
