//! Tests of which `oidc` command lines parse, and which of them share a login.

use std::collections::BTreeSet;

use kubecred_protocol::{Invocation, Key, Result, Secret};

use crate::{CredentialRequest, ParseRequest, Sources};

const BASE: &str = "oidc --oidc-issuer-url=https://id.example.com/a --oidc-client-id=kube";

fn parse(line: &str) -> Option<CredentialRequest> {
    let arguments = line.split_whitespace().map(Secret::from).collect();
    let invocation = Invocation { arguments, ..Invocation::default() };
    Sources::new().try_parse(&invocation, &[]).map(Result::unwrap)
}

fn key(more: &str) -> Key {
    parse(&format!("{BASE} {more}")).unwrap_or_else(|| panic!("{more}")).spec.key
}

#[test]
fn flags_that_do_not_decide_the_identity_share_a_key() {
    for more in [
        "--oidc-issuer-url HTTPS://ID.example.com:443/a/",
        "--oidc-use-pkce --oidc-pkce-method=S256 --skip-open-browser=T",
        "--oidc-use-access-token --oidc-use-access-token=false",
        "--grant-type=auto --grant-type device-code --oidc-client-secret -s",
        "--listen-address=localhost:1,[::1]:2 --listen-address 127.0.0.1:3",
        "--token-cache-dir= --token-cache-storage=keyring -v1 --v=2 -v 3 --logtostderr",
        "--oidc-extra-scope=openid --oidc-extra-scope= --certificate-authority=",
        "--authentication-timeout-sec=60 --ttl=10m --oidc-client-secret=",
    ] {
        assert_eq!(key(more), key(""), "{more}");
    }
    assert_eq!(key("--oidc-extra-scope=a,b"), key("--oidc-extra-scope b --oidc-extra-scope a"));
    assert_eq!(key("--token-cache-dir=/a/b"), key("--token-cache-dir=/a/./b/"));
}

#[test]
fn flags_that_decide_the_identity_give_different_keys() {
    let keys = [
        "",
        "--account=admin",
        "--token-cache-dir=/ann",
        "--token-cache-dir=/admin",
        "--oidc-client-id=other",
        "--oidc-issuer-url=https://id.example.com/b",
        "--oidc-extra-scope=groups",
        "--oidc-use-access-token",
        "--oidc-auth-request-extra-params=login_hint=ann",
        "--grant-type=client-credentials --oidc-client-secret=a",
        "--grant-type=client-credentials --oidc-client-secret=b",
        "--grant-type=client-credentials --oidc-client-secret=b --insecure-skip-tls-verify",
    ]
    .map(key);
    assert_eq!(BTreeSet::from(keys).len(), keys.len());
}

#[test]
fn an_unsupported_kubelogin_flag_does_not_parse() {
    for more in [
        "--grant-type=password",
        "--username=ann",
        "--force-refresh",
        "--browser-command=firefox",
        "--local-server-cert=a.crt",
        "--oidc-request-header=Origin=localhost",
        "--listen-address=0.0.0.0:8000",
        "--listen-address=:8000",
        "--oidc-pkce-method=plain",
        "--oidc-issuer-url=http://id.example.com",
        "--oidc-auth-request-extra-params=a=b,state=c",
        "--oidc-auth-request-extra-params=response_mode=form_post",
        "--oidc-extra-scope=\"a,b\"",
        "--audience=kube",
        "--ci",
    ] {
        assert!(parse(&format!("{BASE} {more}")).is_none(), "{more}");
    }
}

#[test]
fn the_login_command_makes_the_same_login_and_holds_no_secret() {
    let request = parse(&format!(
        "{BASE} --oidc-client-secret=hunter2 --oidc-extra-scope=a,b --account=admin \
         --oidc-auth-request-extra-params=x=1,y=2 --oidc-auth-request-extra-params=z=3,4 \
         --oidc-use-access-token --insecure-skip-tls-verify --grant-type=device-code \
         --token-cache-dir=cache"
    ));
    let request = request.unwrap();
    let command = request.login_command().unwrap();
    assert!(!command.contains("hunter2") && command.contains("--ask-client-secret"));
    assert!(command.contains("=z=3,4 ") && command.contains("=device-code"), "{command}");
    let again = parse(command.strip_prefix("kubecred login ").unwrap()).unwrap();
    assert_eq!(
        (again.spec.login, &again.spec.required_trust),
        (request.spec.login, &request.spec.required_trust)
    );
}
