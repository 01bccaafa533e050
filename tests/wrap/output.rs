//! What a plugin may print, and what is said when it is missing, beside real kubectl.

use kubecred_testbed::{Lab, Person, Tool, tools};
use serde_json::{Value, json};

use crate::support::{assert_has, person};

const V1: &str = "client.authentication.k8s.io/v1";

fn write_kubeconfig(person: &Person, cluster: &Value, mut exec: Value) {
    exec["apiVersion"] = V1.into();
    exec["interactiveMode"] = "Never".into();
    let kubeconfig = json!({
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "cloud"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "cloud", "user": {"exec": exec}}],
    });
    person.write_kubeconfig(&kubeconfig.to_string());
}

#[test]
fn wrap_whoami_and_doctor_accept_the_output_that_kubectl_accepts() {
    let (Some(lab), Some(_)) = (Lab::start(), tools::require(Tool::Kubectl)) else { return };
    let (person, token) = (person(), lab.admin_token());
    let cluster = json!({"server": lab.url(), "certificate-authority": lab.pki().ca_file()});
    let printed = person.home().join("printed");
    write_kubeconfig(&person, &cluster, json!({"command": "cat", "args": [printed]}));
    let yaml = format!("apiVersion: {V1}\nkind: ExecCredential\nstatus:\n  token: '{token}'\n");
    let json = json!({"apiVersion": V1, "kind": "ExecCredential", "status": {"token": token}});
    let json = json.to_string();
    let expiring = |time: &str| format!("{yaml}  expirationTimestamp: {time}\n");
    let accepted = [
        yaml.clone(),
        format!("---\n{yaml}---\nother: document").replace('\n', "\r\n"),
        format!("Warning: old version\n{yaml}"),
        format!("\u{feff}{json}"),
        yaml.replace("kind: ExecCredential\n", ""),
        json.replace("apiVersion", "APIVersion").replace("kind", "Kind"),
        json.replace(r#""token""#, r#""token":"replaced","token""#),
        expiring("2099-01-01T1:02:03,5+02:00"),
        expiring("9999-12-31T23:59:59Z"),
        expiring("0001-01-01T00:00:00Z"),
    ];
    let utf16 = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let accepted = accepted.map(String::into_bytes).into_iter().chain([utf16]);
    let refused = [format!("{json}\nbye"), yaml.replace("apiVersion", "a"), expiring("soon")];
    let refused = refused.map(|text| (text.into_bytes(), false));
    for (index, (output, is_valid)) in accepted.map(|it| (it, true)).chain(refused).enumerate() {
        person.write("printed", output);
        for outcome in [
            person.kubectl(&["get", "--raw=/api"]),
            person.plugin(&["wrap", "--", "cat", "printed"]),
            person.kubecred(&["whoami"]),
            person.kubecred(&["doctor"]),
        ] {
            assert_eq!(outcome.code == 0, is_valid, "form {index}: {outcome}");
        }
    }
}

#[test]
fn a_converted_entry_still_says_how_to_install_its_plugin() {
    let (Some(lab), Some(_)) = (Lab::start(), tools::require(Tool::Kubectl)) else { return };
    let person = person();
    let cluster = json!({"server": lab.url(), "certificate-authority": lab.pki().ca_file()});
    let hint = "Install it with:\n  brew install absent";
    write_kubeconfig(
        &person,
        &cluster,
        json!({"command": "./absent/tsh", "args": ["kube", "credentials"], "installHint": hint}),
    );
    person.kubecred(&["kubeconfig", "convert", "--wrap"]).success();
    let converted = std::fs::read_to_string(person.kubeconfig()).unwrap();
    assert!(converted.contains("installHint") && converted.contains("kubecred-exec"));
    assert_has(&person.kubectl(&["get", "--raw=/api"]).failure().stderr, "brew install absent");
}

#[test]
fn doctor_says_how_to_get_an_unknown_plugin_cached() {
    let Some(lab) = Lab::start() else { return };
    let person = person();
    let cluster = json!({"server": lab.url(), "certificate-authority": lab.pki().ca_file()});
    let printed = json!({"apiVersion": V1, "status": {"token": lab.admin_token()}}).to_string();
    for (flag, is_cached) in [("--ttl=5m", false), ("--key-env=WHO", true)] {
        let arguments = ["wrap", flag, "--", "echo", &printed];
        write_kubeconfig(&person, &cluster, json!({"command": "kubecred-exec", "args": arguments}));
        let report = person.kubecred(&["doctor"]).success().stdout;
        assert_eq!(report.contains("`echo` runs on every call"), !is_cached, "{report}");
        assert_eq!(report.contains("--key-file"), !is_cached, "{report}");
    }
}
