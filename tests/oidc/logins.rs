//! Each way for a person to log in, and logging out.

use kubecred_testbed::oidc::{CLIENT_SECRET, seconds_left};
use kubecred_testbed::{PATIENCE, Terminal, wait_until};
use serde_json::json;

use super::{BRIEF, HOUR, OFFLINE, Setting, claim, shown_address};
use crate::daemon::policy::{add_empty_policy, age_stored_tokens, assert_refused, set_policy};
use crate::support::assert_has;

#[test]
fn the_plugin_logs_in_and_serves_the_first_token_without_a_refresh() {
    let Some(setting) = Setting::new(HOUR, &[OFFLINE]) else { return };
    let command = setting.person.on_terminal("kubecred-exec", &setting.arguments(&[]));
    let shown = setting.finish(&mut Terminal::start(command));
    let token = setting.token();
    assert_has(&shown, &token);
    assert_eq!(claim(&token, "sub"), "ann");
    assert!(seconds_left(&token) > 3400);
    assert_eq!(setting.issuer.seen().refreshes.len(), 0);
    wait_until("a browser", PATIENCE, || setting.person.opened_urls().len() == 1);
    assert_has(&setting.person.opened_urls()[0], "code_challenge_method=S256");
}

#[test]
fn a_token_that_outlasts_the_policys_limit_is_refused() {
    let Some(mut setting) = Setting::new(HOUR, &[OFFLINE]) else { return };
    add_empty_policy(&mut setting.person);
    setting.log_in();
    set_policy(&setting.person, "max-token-ttl = '1h'");
    setting.token();
    set_policy(&setting.person, "max-token-ttl = '10m'");
    let outcome = setting.person.plugin(&setting.arguments(&[]));
    assert_refused(&setting.person, outcome, "max-token-ttl");
}

#[test]
fn a_refused_token_that_cannot_be_refreshed_is_not_replaced_forever() {
    let Some(mut setting) = Setting::new(HOUR, &[]) else { return };
    add_empty_policy(&mut setting.person);
    setting.log_in();
    let token = setting.token();
    age_stored_tokens(&setting.person);
    set_policy(&setting.person, "max-token-ttl = '10m'");
    assert_refused(&setting.person, setting.call(&[]), "max-token-ttl");
    set_policy(&setting.person, "");
    assert_eq!(setting.token(), token);
}

#[test]
fn a_device_code_logs_in() {
    let flags = [OFFLINE, "--grant-type=device-code", "--skip-open-browser"];
    let Some(setting) = Setting::new(HOUR, &flags) else { return };
    assert_has(&setting.log_in(), "as ann");
    assert_eq!(claim(&setting.token(), "sub"), "ann");
    assert_eq!(setting.person.opened_urls().len(), 0);
}

#[test]
fn a_device_that_is_told_to_slow_down_adds_five_seconds() {
    let Some(setting) = Setting::new(HOUR, &["--grant-type=device-code"]) else { return };
    setting.issuer.set_fault(Some("slow-down"));
    let mut terminal = setting.start_login(&[]);
    wait_until("a poll", PATIENCE, || !setting.issuer.seen().device_polls.is_empty());
    assert_has(&setting.finish(&mut terminal), "as ann");
    let polls = setting.issuer.seen().device_polls;
    assert!(polls[1] - polls[0] >= 10_000, "{polls:?}");
}

#[test]
fn the_client_secret_goes_in_the_form_where_the_issuer_takes_no_other_way() {
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let flags = [OFFLINE, "--oidc-client-id=confidential", &secret];
    let Some(setting) = Setting::new(BRIEF, &flags) else { return };
    setting.issuer.take_secrets_in_form_only();
    setting.log_in();
    assert_eq!(claim(&setting.next_token(&setting.token()), "aud"), "confidential");
    assert_has(&setting.person.kubecred(&["logout"]).success().stderr, "revoked 1 token");
}

#[test]
fn a_code_or_its_whole_address_can_be_pasted() {
    let flags = ["--grant-type=authcode-keyboard", "--oidc-redirect-url=http://localhost:8000"];
    let Some(setting) = Setting::new(HOUR, &flags) else { return };
    let paste = |user: &str, pick: &dyn Fn(&str) -> String| {
        setting.issuer.set_user(user);
        let mut terminal = setting.start_login(&[]);
        let end = setting.issuer.sign_in(&shown_address(&mut terminal)).unwrap();
        terminal.expect("Code or address: ");
        terminal.send_line(&pick(end.as_str()));
        terminal.wait();
        terminal.transcript()
    };
    assert_has(&paste("ann", &|end| format!(" {end} ")), "as ann");
    assert_eq!(claim(&setting.token(), "sub"), "ann");
    assert_has(&paste("bob", &|end| end.split(['=', '&']).nth(1).unwrap().into()), "as bob");
    assert_has(&paste("eve", &|end| end.replace("state=", "state=x")), "not the end of this login");
    assert_has(&paste("eve", &|_| "mistyped".into()), "invalid_grant");
    assert_eq!(claim(&setting.token(), "sub"), "bob");
}

#[test]
fn the_advised_command_works_and_never_shows_the_client_secret() {
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let flags = [OFFLINE, "--oidc-client-id=confidential", &secret];
    let Some(setting) = Setting::new(BRIEF, &flags) else { return };
    let error = setting.call(&[]).failure().stderr;
    let command = error.split('`').nth(1).unwrap();
    let mut terminal = Terminal::start(setting.person.on_terminal("sh", &["-c", command]));
    terminal.expect("Secret of client confidential: ");
    terminal.send_line(CLIENT_SECRET);
    let shown = setting.finish(&mut terminal);
    assert_eq!(claim(&setting.next_token(&setting.token()), "aud"), "confidential");
    assert!(!format!("{error}{shown}{}", setting.status()).contains("s3cret"));
    // After a restart no call has brought the secret, so revoking uses the one that was typed.
    setting.person.kubecred(&["daemon", "stop"]).success();
    assert_has(&setting.person.kubecred(&["logout"]).success().stderr, "revoked 1 token");
    assert_eq!(setting.files_with("s3cret"), [""; 0]);
}

#[test]
fn a_supplied_client_secret_is_never_stored_and_logout_finds_it_in_the_kubeconfig() {
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let flags = [OFFLINE, "--oidc-client-id=confidential", &secret];
    let Some(setting) = Setting::new(BRIEF, &flags) else { return };
    setting.log_in();
    setting.next_token(&setting.token());
    setting.person.kubecred(&["daemon", "stop"]).success();
    assert_eq!(
        setting.files_with("confidential").iter().filter(|it| *it == "store.json").count(),
        1
    );
    assert_eq!(setting.files_with("s3cret"), [""; 0]);

    assert_has(&setting.person.kubecred(&["logout"]).failure().stderr, "set KUBECONFIG");
    let config = json!({
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://cluster.test"}}],
        "users": [{"name": "u", "user": {"exec": {"command": "kubecred-exec", "args": setting.flags}}}],
    });
    setting.person.write_kubeconfig(&config.to_string());
    assert_has(&setting.person.kubecred(&["logout"]).success().stderr, "revoked 1 token");
    assert_eq!(setting.issuer.seen().revoked, 1);
}

#[test]
fn logout_revokes_the_refresh_token() {
    let Some(setting) = Setting::logged_in(HOUR) else { return };
    setting.token();
    setting.person.kubecred(&["logout", &setting.issuer.url()]).success();
    let seen = setting.issuer.seen();
    assert_eq!(seen.revoked, 1);
    assert!(!setting.issuer.accepts_refresh_token(&seen.secrets[0]));
    assert_eq!(setting.files_with(&seen.secrets[0]), [""; 0]);
    assert_has(&setting.call(&[]).failure().stderr, "not logged in");
}

#[test]
fn accounts_sit_side_by_side_and_a_second_login_leaves_the_grant_alone() {
    let Some(setting) = Setting::logged_in(HOUR) else { return };
    setting.log_in();
    setting.issuer.set_user("root");
    setting.finish(&mut setting.start_login(&["--account=admin"]));
    assert_eq!(claim(&setting.token(), "sub"), "ann");
    assert_eq!(claim(&setting.call(&["--account=admin"]).success().token(), "sub"), "root");
    let seen = setting.issuer.seen();
    assert_eq!(seen.revoked, 0);
    assert!(setting.issuer.accepts_refresh_token(&seen.secrets[1]));
    let error = setting.call(&["--insecure-skip-tls-verify"]).failure().stderr;
    assert_has(&error, "other TLS trust settings");
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let Some(mut setting) = Setting::new(HOUR, &[]) else { return };
    let error = |setting: &Setting, more: &[&str]| {
        let arguments = [&["login"], &setting.arguments(more)[..]].concat();
        setting.person.kubecred(&arguments).failure().stderr
    };
    let at = |path| format!("--oidc-issuer-url={}/{path}", setting.issuer.url());
    assert_has(&error(&setting, &[&at("alias")]), "says that the issuer is");
    assert_has(&error(&setting, &[&at("realms/none")]), "check --oidc-issuer-url");
    assert_has(&error(&setting, &["--authentication-timeout-sec=1"]), "not finished in time");
    let stranger = ["--grant-type=device-code", "--oidc-client-id=nobody"];
    assert_has(&error(&setting, &stranger), "check the client id");
    setting.flags.retain(|flag| !flag.starts_with("--certificate-authority"));
    assert_has(&error(&setting, &[]), "name its CA with --certificate-authority");
}
