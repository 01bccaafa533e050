//! kubectl and a real API server.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use kubecred_testbed::oidc::{CLIENT_SECRET, read_token};
use kubecred_testbed::{Lab, PATIENCE, wait_until};
use serde_json::json;

use super::{HOUR, OFFLINE, Setting};

fn use_context(setting: &Setting, lab: &Lab, arguments: &[&str]) {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "kubecred-exec",
        "args": arguments,
        "interactiveMode": "Never",
        "provideClusterInfo": true,
    });
    let cluster = json!({"server": lab.url(), "certificate-authority": lab.pki().ca_file()});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "oidc", "user": {"exec": exec}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "oidc"}}],
        "current-context": "lab",
    });
    setting.person.write_kubeconfig(&config.to_string());
}

fn whoami(setting: &Setting) -> String {
    let command = ["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"];
    setting.person.kubectl(&command).success().stdout
}

#[test]
fn kubectl_goes_on_for_three_lifetimes_and_a_key_rotation_with_fifty_callers() {
    const LIFE: u64 = 30;
    let Some(mut setting) = Setting::new(LIFE, &[OFFLINE]) else { return };
    let Some(lab) = setting.issuer.lab() else { return };
    use_context(&setting, &lab, &setting.arguments(&[]));
    setting.log_in();

    let end = Instant::now() + Duration::from_secs(3 * LIFE + 1);
    let mut tokens = BTreeSet::new();
    let mut has_rotated = false;
    while Instant::now() < end {
        let call = || {
            let asked_at = jiff::Timestamp::now().as_second();
            let token = setting.token();
            // Counted from the call, since a starved caller may read its answer late.
            let left = read_token(&token).1["exp"].as_i64().unwrap() - asked_at;
            assert!(left >= 6, "a token was served with {left}s left");
            token
        };
        thread::scope(|scope| {
            let callers: Vec<_> = (0..50).map(|_| scope.spawn(call)).collect();
            assert_eq!(whoami(&setting), "oidc:ann");
            tokens.extend(callers.into_iter().map(|caller| caller.join().unwrap()));
        });
        if tokens.len() > 1 && !std::mem::replace(&mut has_rotated, true) {
            setting.issuer.rotate_key(true);
        }
        thread::sleep(Duration::from_millis(1500));
    }
    assert!((4..=7).contains(&tokens.len()), "{} tokens", tokens.len());
    setting.assert_one_login_and_no_reuse();

    // The same cluster takes the grants that need no person.
    setting.person.set_env("KUBECRED_OIDC_CLIENT_SECRET", CLIENT_SECRET);
    let robot = ["--oidc-client-id=robot", "--grant-type=client-credentials"];
    use_context(&setting, &lab, &setting.arguments(&robot));
    assert_eq!(whoami(&setting), "oidc:robot");
    setting.person.set_env("SSL_CERT_FILE", setting.issuer.pki().ca_file());
    setting.person.set_env("ACTIONS_ID_TOKEN_REQUEST_URL", setting.issuer.job_token_url());
    setting.person.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-deploy");
    use_context(&setting, &lab, &["oidc", "--ci", "--audience=kube"]);
    assert_eq!(whoami(&setting), "oidc:job-deploy");
}

#[test]
fn a_cluster_that_refuses_every_token_has_it_replaced_only_once() {
    let Some(mut setting) = Setting::logged_in(HOUR) else { return };
    // It knows nothing of the issuer, so it refuses all its tokens.
    let stranger = kubecred_testbed::Rancher::start(kubecred_testbed::Generation::V2_12);
    let cluster = json!({
        "server": format!("{}/k8s/clusters/local", stranger.url()),
        "certificate-authority": stranger.ca_file(),
    });
    let info =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "spec": {"cluster": cluster}});
    setting.person.set_env("KUBERNETES_EXEC_INFO", info.to_string());
    wait_until("three checks", PATIENCE, || {
        setting.token();
        stranger.requests().len() >= 3
    });
    assert_eq!(setting.issuer.seen().refreshes.len(), 1);
}
