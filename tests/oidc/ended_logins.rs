//! A login that kubecred ends although its refresh token works. A logout must still revoke that.

use super::{BRIEF, Setting};
use crate::support::assert_has;

fn assert_logout_revokes_the_newest_token(setting: &Setting) {
    let seen = setting.issuer.seen();
    assert_eq!((seen.refreshes.len(), seen.secrets.len()), (1, 2));
    assert_eq!(setting.files_with(&seen.secrets[1]), ["store.json"]);
    assert_has(&setting.person.kubecred(&["logout"]).success().stderr, "revoked 1 token");
    assert!(!setting.issuer.accepts_refresh_token(&seen.secrets[1]));
}

#[test]
fn a_login_renewed_as_somebody_else_is_revoked_at_logout() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.reassign_grants("root");
    assert_has(&setting.failure_with("has ended"), "for a different user");
    assert_logout_revokes_the_newest_token(&setting);
}

#[test]
fn a_refresh_with_no_id_token_is_named_and_revoked_at_logout() {
    let Some(setting) = Setting::logged_in(BRIEF) else { return };
    setting.issuer.set_fault(Some("no-id-token"));
    assert_has(&setting.failure_with("has ended"), "no ID token on a refresh");
    assert_logout_revokes_the_newest_token(&setting);
}
