//! Credentials with no person: a client's own, and a CI job's.

use kubecred_testbed::oidc::{CLIENT_SECRET, seconds_left};

use super::{BRIEF, HOUR, Setting, claim};
use crate::support::assert_has;

#[test]
fn a_clients_secret_gets_renewed_tokens_and_is_never_stored() {
    let flags = ["--oidc-client-id=robot", "--grant-type=client-credentials"];
    let Some(mut setting) = Setting::new(BRIEF, &flags) else { return };
    assert_has(&setting.call(&[]).failure().stderr, "set KUBECRED_OIDC_CLIENT_SECRET");
    let file = setting.person.write("secret", format!("{CLIENT_SECRET}\r\n"));
    setting.person.set_env("KUBECRED_OIDC_CLIENT_SECRET_FILE", file);
    let token = setting.next_token(&setting.token());
    assert_eq!(claim(&token, "sub"), "robot");
    assert!(seconds_left(&token) > 2);
    assert_eq!(setting.issuer.seen().client_tokens, 2);

    let error = setting.call(&["--oidc-client-secret=s3cret-but-wrong"]).failure().stderr;
    assert_has(&error, "invalid_client");
    assert!(!error.contains("s3cret"));
    setting.person.kubecred(&["daemon", "stop"]).success();
    assert_eq!(setting.files_with("s3cret"), [""; 0]);
}

fn job(life: u64) -> Option<Setting> {
    let mut setting = Setting::new(life, &[])?;
    setting.flags = vec!["oidc".into(), "--ci".into()];
    Some(setting)
}

#[test]
fn each_github_job_gets_its_own_token_and_a_new_one_in_time() {
    let Some(mut setting) = job(BRIEF) else { return };
    assert_has(&setting.call(&[]).failure().stderr, "id-token: write");
    setting.flags.push("--audience=a b&c=d".into());
    setting.person.set_env("SSL_CERT_FILE", setting.issuer.pki().ca_file());
    setting.person.set_env("ACTIONS_ID_TOKEN_REQUEST_URL", setting.issuer.job_token_url());
    setting.person.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-one");
    let token = setting.next_token(&setting.token());
    assert_eq!([claim(&token, "sub"), claim(&token, "aud")], ["job-one", "a b&c=d"]);
    assert!(seconds_left(&token) > 2);
    assert_eq!(setting.issuer.seen().job_tokens, 2);
    assert_eq!(claim(&setting.call(&["--audience=kube"]).success().token(), "aud"), "kube");

    setting.person.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-two");
    assert_eq!(claim(&setting.token(), "sub"), "job-two");
    setting.person.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-a-finished-one");
    assert_has(&setting.call(&[]).failure().stderr, "the job may have ended");
}

#[test]
fn a_given_token_is_served_until_it_changes_or_ends() {
    let Some(mut setting) = job(HOUR) else { return };
    let [first, second, third] = ["a", "b", "c"].map(|job| setting.issuer.sign(job, "kube", 600));
    setting.person.set_env("KUBECRED_ID_TOKEN_FILE", "token");
    for token in [&first, &second, &first] {
        setting.person.write("token", format!("\u{feff}{token}\r\n"));
        assert_eq!(setting.token(), *token);
    }
    setting.person.unset_env("KUBECRED_ID_TOKEN_FILE");
    setting.person.set_env("KUBECRED_ID_TOKEN", &third);
    assert_eq!(setting.call(&["--audience=kube"]).success().token(), third);
    assert_eq!(setting.call(&["--id-token-file=token"]).success().token(), first);
    assert_has(&setting.call(&["--audience=vault"]).failure().stderr, "is for audience \"kube\"");

    setting.person.set_env("KUBECRED_ID_TOKEN", setting.issuer.sign("a", "kube", -600));
    assert_has(&setting.call(&[]).failure().stderr, "the token in KUBECRED_ID_TOKEN expired 10m");
    setting.person.set_env("KUBECRED_ID_TOKEN", "$CI_JOB_JWT");
    assert_has(&setting.call(&[]).failure().stderr, "does not hold a JSON Web Token");
}
