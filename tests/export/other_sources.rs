//! Exporting service accounts, and other plugins' tokens and client certificates.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_testbed::lab::Options;
use kubecred_testbed::{Lab, PATIENCE, Person, Tool, tools, wait_until};
use serde_json::json;

use super::{Export, exec_user, write_contexts};
use crate::support::{assert_has, person};

/// A plugin that prints the JSON fields in the file `status`, good for `seconds`. If that file is
/// missing, it fails noisily and adds a line to the file `failures`.
pub(super) fn add_plugin(person: &Person, seconds: u32) {
    let script = r#"status=$(cat "$HOME/status") || { echo >> "$HOME/failures"; exit 1; }
        printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{%s,"expirationTimestamp":"%s"}}' \
            "$status" "$(date -u -d 'LIFE seconds' +%FT%TZ)""#;
    person.add_script("cloud", &script.replace("LIFE", &seconds.to_string()));
}

fn whoami(person: &Person) -> String {
    person.kubectl(&["--kubeconfig=out/kubeconfig", "auth", "whoami"]).success().stdout
}

#[test]
fn a_real_cluster_accepts_a_plugins_credentials_and_a_service_accounts_token() {
    let person = person();
    let make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=carol -keyout key -out crt";
    if person.run("sh", &["-c", make]).code != 0 {
        return tools::skip("openssl");
    }
    let api_server_flags =
        vec![format!("--client-ca-file={}", person.home().join("crt").display())];
    let lab = Lab::start_with(Options { api_server_flags, ..Options::default() });
    let (Some(lab), Some(_)) = (lab, tools::require(Tool::Kubectl)) else { return };
    let cluster = json!({"server": lab.url(), "certificate-authority": lab.pki().ca_file()});

    let pem = |name| json!(std::fs::read_to_string(person.home().join(name)).unwrap());
    person.write(
        "status",
        format!(r#""clientCertificateData":{},"clientKeyData":{}"#, pem("crt"), pem("key")),
    );
    add_plugin(&person, 3600);
    write_contexts(&person, &["lab"], &cluster, &exec_user("cloud", &[""; 0]));
    let export = Export::start(&person, &[]);
    assert_has(&whoami(&person), "carol");
    export.interrupt();
    person.write("once", person.kubecred(&["export", "--once"]).success().stdout);
    assert_has(&person.kubectl(&["--kubeconfig=once", "auth", "whoami"]).success().stdout, "carol");

    // The entry does not ask for its cluster, yet a token that the cluster refuses is replaced.
    write_contexts(&person, &["lab"], &cluster, &exec_user("cloud", &["for a token"]));
    person.write("status", r#""token":"revoked""#);
    let export = Export::start(&person, &[]);
    person.write("status", format!(r#""token":"{}""#, lab.admin_token()));
    assert_eq!(export.token_after("revoked"), lab.admin_token());
    export.interrupt();

    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    let create = || lab.create(accounts, &json!({"metadata": {"name": "deployer"}}));
    create();
    let admin = format!("--kubeconfig={}", lab.admin_kubeconfig().display());
    let arguments = ["service-account", "default/deployer", &admin, "--context=lab"];
    write_contexts(&person, &["lab"], &cluster, &exec_user("kubecred-exec", &arguments));
    let export = Export::start(&person, &[]);
    let first = export.token();
    // Making the account again revokes its tokens.
    lab.request("DELETE", &format!("{accounts}/deployer"), None);
    create();
    export.token_after(&first);
    assert_has(&whoami(&person), "system:serviceaccount:default:deployer");
    export.interrupt();
}

#[test]
fn a_plugin_is_run_again_and_its_failures_are_reported_once() {
    let (person, cluster) = (person(), crate::support::Scene::new());
    add_plugin(&person, 75);
    let status = person.write("status", r#""token":"first""#);
    write_contexts(
        &person,
        &["eks"],
        &super::rancher_cluster(&cluster),
        &exec_user("cloud", &[""; 0]),
    );
    let export = Export::start(&person, &[]);
    std::fs::remove_file(status).unwrap();
    export.wait_for_message("`cloud` failed");
    let failures = || std::fs::read(person.home().join("failures")).unwrap().len();
    wait_until("a second failure", PATIENCE, || failures() >= 2);
    assert_eq!(export.token(), "first");
    person.write("status", r#""token":"second""#);
    export.wait_for_message("works again");
    assert_eq!(export.token(), "second");
    let stderr = export.interrupt().stderr;
    assert_eq!(stderr.lines().count(), 4, "{stderr}");
}

#[test]
fn no_expiry_is_invented_for_a_plugin_that_states_none() {
    let (person, cluster) = (person(), crate::support::Scene::new());
    let script = r#"printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' "$1""#;
    person.add_script("vault", script);
    let export = |token: &str, more: &[&str]| {
        let user = exec_user("vault", &[token]);
        write_contexts(&person, &["old"], &super::rancher_cluster(&cluster), &user);
        person.kubecred(&[&["export", "--ttl=8h"], more].concat())
    };
    for more in [&["--once"][..], &["--", "true"]] {
        let refused = export("opaque", more).failure();
        assert_has(&refused.stderr, "does not say when its credential expires");
        assert_eq!((refused.stderr.lines().count(), refused.stdout.as_str()), (2, ""), "{refused}");
    }
    let allowed = export("opaque", &["--once", "--allow-wider-access"]).success();
    assert_eq!(allowed.stderr, "The credential for old has no stated expiry.\n");
    // This time is in June 2100.
    let [header, claims] =
        [r#"{"alg":"RS256"}"#, r#"{"exp":4116700000}"#].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    assert_has(
        &export(&format!("{header}.{claims}.c2ln"), &["--once"]).success().stderr,
        "Jun 2100",
    );
}

#[test]
fn a_token_that_expires_while_a_later_context_is_fetched_is_replaced() {
    let (person, cluster) = (person(), crate::support::Scene::new());
    // The token is its own expiry. The first run of the slow plugin outlasts the first token.
    let script = r#"if [ "$1" = slow ] && mkdir "$HOME/ran" 2>/dev/null; then sleep 11; fi
        end=$(($(date +%s) + $2))
        printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s","expirationTimestamp":"%s"}}' \
            "$end" "$(date -u -d "@$end" +%FT%TZ)""#;
    person.add_script("cloud", script);
    let context = |name| json!({"name": name, "context": {"cluster": "c", "user": name}});
    let user = |name, life| json!({"name": name, "user": exec_user("cloud", &[name, life])});
    let config = json!({
        "contexts": [context("quick"), context("slow")],
        "clusters": [{"name": "c", "cluster": super::rancher_cluster(&cluster)}],
        "users": [user("quick", "10"), user("slow", "3600")],
    });
    person.write_kubeconfig(&config.to_string());
    let check = r#"test "$(cat "$KUBECRED_EXPORT_DIR/token-1")" -gt "$(date +%s)""#;
    person
        .kubecred(&["export", "--context=quick", "--context=slow", "--", "sh", "-c", check])
        .success();
}
