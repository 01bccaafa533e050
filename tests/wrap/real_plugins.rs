//! The real `aws` and Azure's real `kubelogin`. Neither needs a server here: `aws` signs its token
//! by itself, and `kubelogin` asks a script that stands for `az`.

use std::io::ErrorKind;
use std::net::TcpListener;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_testbed::{Person, Tool, tools};

use super::runs;
use crate::support::{assert_has, person};

/// A person whose `tool` records its runs, and sends any request to the returned proxy.
fn with_tool(tool: Tool) -> Option<(Person, TcpListener)> {
    let program = tools::require(tool)?;
    let (mut person, proxy) = (person(), TcpListener::bind("127.0.0.1:0").unwrap());
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        person.set_env(name, format!("http://{}", proxy.local_addr().unwrap()));
    }
    person.set_env("AWS_EC2_METADATA_DISABLED", "true");
    let script = format!(r#"echo run >> "$HOME/runs"; exec '{}' "$@""#, program.display());
    person.add_script(tool.name(), &script);
    Some((person, proxy))
}

fn assert_no_request(proxy: &TcpListener) {
    proxy.set_nonblocking(true).unwrap();
    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn aws_is_cached_until_its_keys_or_its_profile_change() {
    const WRAP: &str = "wrap -- aws --region us-east-1 eks get-token --cluster-name prod";
    let Some((mut person, proxy)) = with_tool(Tool::Aws) else { return };
    let arguments: Vec<_> = WRAP.split(' ').collect();
    let assert_signed_by = |person: &Person, access_key: &str, expected_runs: usize| {
        let token = person.plugin(&arguments).success().token();
        let url = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap());
        assert_has(&String::from_utf8(url.unwrap()).unwrap(), &format!("Credential={access_key}%"));
        assert_eq!(runs(person).len(), expected_runs, "{access_key}");
    };
    let profile = |name: &str, key: &str| {
        format!("[{name}]\naws_access_key_id = {key}\naws_secret_access_key = made-up\n")
    };
    person.write(".aws/credentials", profile("default", "ANN"));
    assert_signed_by(&person, "ANN", 1);
    assert_signed_by(&person, "ANN", 1);
    person.write(".aws/credentials", profile("default", "BOB") + &profile("work", "EVE"));
    assert_signed_by(&person, "BOB", 2);
    person.set_env("AWS_PROFILE", "work");
    assert_signed_by(&person, "EVE", 3);
    assert_signed_by(&person, "EVE", 3);
    // The program of a `credential_process` can switch users with no change that kubecred sees.
    person.add_script("vault", r#"cat "$HOME/keys""#);
    person.set_env("AWS_PROFILE", "vault");
    for (setting, key, expected_runs) in [
        ("credential_process", "ONE", 4),
        ("credential_process", "TWO", 5),
        ("CREDENTIAL_PROCESS", "THREE", 6),
        ("CREDENTIAL_PROCESS", "FOUR", 7),
    ] {
        person.write(".aws/config", format!("[profile vault]\n{setting} = vault\n"));
        let keys = format!(r#"{{"Version":1,"AccessKeyId":"{key}","SecretAccessKey":"made-up"}}"#);
        person.write("keys", keys);
        assert_signed_by(&person, key, expected_runs);
    }
    person.set_env("AWS_PROFILE", "work");
    person.write(".aws/credentials", "");
    person.plugin(&arguments).failure();
    assert_no_request(&proxy);
}

#[test]
fn kubelogin_is_cached_until_az_has_another_account() {
    let Some((person, proxy)) = with_tool(Tool::Kubelogin) else { return };
    person.add_script(
        "az",
        r#"user=$(cat "$HOME/.azure/azureProfile.json") || exit
        printf '{"accessToken":"%s","expires_on":%s}' "$user" "$(date -d '1 hour' +%s)""#,
    );
    let arguments = ["wrap", "--", "kubelogin", "get-token", "--login=azurecli", "--server-id=1"];
    for (user, expected_runs) in [("ann", 1), ("ann", 1), ("bob", 2)] {
        person.write(".azure/azureProfile.json", user);
        assert_eq!(person.plugin(&arguments).success().token(), user);
        assert_eq!(runs(&person).len(), expected_runs);
    }
    std::fs::remove_file(person.home().join(".azure/azureProfile.json")).unwrap();
    person.plugin(&arguments).failure();
    assert_no_request(&proxy);
}
