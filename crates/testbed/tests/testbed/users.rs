use kubecred_testbed::rancher::{ApiKey, AtLoginPage, Provider};
use kubecred_testbed::{Generation, Rancher};

use crate::call;

#[test]
fn a_saml_user_has_a_name_only_in_their_principal() {
    let rancher = Rancher::start(Generation::V2_15);
    let sam = rancher.add_user_with("sam", "", Provider::GenericSaml);
    let key = rancher.create_key(&sam, &ApiKey::default()).bearer;
    let own = &call(&rancher, "GET /v3/principals", &key).1["data"][1];
    assert_eq!([&own["id"], &own["loginName"]], ["genericsaml_user://sam", "sam"]);
    let user = &call(&rancher, "GET /v3/users?me=true", &key).1["data"][0];
    assert!(user["username"].is_null() && user["principalIds"][0] == own["id"], "{user}");
}

#[test]
fn the_session_exists_before_a_forced_password_change() {
    let rancher = Rancher::start(Generation::V2_15);
    let ann = rancher.add_user("ann");
    rancher.require_password_change(&ann);
    rancher.set_at_login_page(AtLoginPage::LogsIn);
    let (_, page) = rancher.browse_with_cookies(&(rancher.url() + "/dashboard/auth/login"));
    assert!(page.contains("Set a password"), "{page}");
    let session = rancher.sessions().remove(0).bearer;
    let must_change = || {
        call(&rancher, "GET /v3/users?me=true", &session).1["data"][0]["mustChangePassword"].take()
    };
    assert_eq!(must_change(), true);
    rancher.finish_password_change(&ann);
    assert_eq!(must_change(), false);
}
