//! `export --rancher`.

use std::path::Path;
use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, settings};
use kubecred_testbed::{Generation, PATIENCE, Tool, tools, wait_until};
use serde_json::{Value, json};

use super::scene;
use crate::clients::back;
use crate::jobs::{assert_not_under, examples, held, key_job};
use crate::support::{Scene, assert_has};

const TERRAFORM_PAGE: &str = include_str!("../../docs/terraform.md");
const MODULE: &str = r#"
data "rancher2_setting" "limit" { name = "auth-token-max-ttl-minutes" }
resource "kubernetes_config_map_v1" "limit" {
  metadata { name = "exported-limit" }
  data = { minutes = data.rancher2_setting.limit.value }
}
"#;

fn arguments<'a>(host: &'a str, script: &'a str) -> [&'a str; 7] {
    ["export", "--rancher", host, "--", "sh", "-ec", script]
}

#[test]
fn terraform_uses_both_providers_and_leaves_nothing_behind() {
    let mut scene = Scene::new().logged_in();
    let providers = [Tool::TerraformProviderKubernetes, Tool::TerraformProviderRancher];
    let Some(lab) = back(&scene, &[Tool::Terraform, providers[0], providers[1]]) else { return };
    let mirrors =
        providers.map(|it| format!("filesystem_mirror {{ path = {} }}", json!(tools::find(it))));
    scene
        .person
        .write(".terraformrc", format!("provider_installation {{\n{}\n}}\n", mirrors.join("\n")));
    scene.person.set_env("CHECKPOINT_DISABLE", "1");
    scene.person.write("provider.tf", examples(TERRAFORM_PAGE, "hcl", &scene.rancher).remove(0));
    scene.person.write("rancher-ca.pem", scene.rancher.pki().ca_pem());
    scene.person.write("main.tf", MODULE);
    scene.person.run("terraform", &["init"]).success();

    let (before, host) = (held(&scene.rancher), scene.rancher.host());
    scene.person.kubecred(&arguments(&host, "terraform apply -auto-approve -no-color")).success();
    let (_, created) =
        lab.request("GET", "/api/v1/namespaces/default/configmaps/exported-limit", None);
    assert_eq!(created["data"]["minutes"], "129600");
    assert_eq!((held(&scene.rancher), scene.rancher.tokens_created()), (before, 4));
    let status = scene.status();
    assert_eq!((status["logins"].as_array().unwrap().len(), &status["leases"]), (1, &json!([])));
    let (login, mut secrets) = (scene.rancher.tokens().remove(0), scene.rancher.secrets());
    secrets.retain(|secret| !login.bearer.ends_with(secret));
    scene.stop_daemon();
    assert_not_under(&scene.person.home(), &secrets);
}

#[test]
fn the_command_gets_a_four_hour_token_and_a_private_cli_configuration() {
    let mut scene = scene();
    scene.person.set_env("RANCHER_SECRET_KEY", "of another server");
    let script = r#"test -z "$RANCHER_SECRET_KEY"; cd "$RANCHER_CONFIG_DIR"
        test "$(stat -c %a . cli2.json | xargs)" = "700 600"
        printf '%s|' "$RANCHER_URL" "$RANCHER_TOKEN_KEY" "$RANCHER_CA_CERTS" "$PWD" "$(cat cli2.json)"
        echo; exec sleep 300"#;
    let export = scene.person.spawn("kubecred", &arguments(&scene.rancher.host(), script));
    wait_until("the command's output", PATIENCE, || export.stdout_so_far().ends_with("|\n"));
    let stdout = export.stdout_so_far();
    let [url, token, ca, folder, config, _] = stdout.split('|').collect::<Vec<_>>()[..] else {
        panic!("expected five values");
    };
    assert_eq!((url, ca), (scene.rancher.url().as_str(), scene.rancher.pki().ca_pem()));
    let record = scene.rancher.token(token).unwrap();
    assert_eq!((record.ttl, record.cluster), (Some(Duration::from_hours(4)), None));
    let config: Value = serde_json::from_str(config).unwrap();
    let (name, secret) = token.split_once(':').unwrap();
    assert_eq!(
        config["Servers"][config["CurrentServer"].as_str().unwrap()],
        json!({"url": url, "tokenKey": token, "accessKey": name, "secretKey": secret, "cacert": ca})
    );

    // This kills the export and its command with SIGKILL.
    drop(export);
    wait_until("the clean-up", PATIENCE, || {
        !Path::new(folder).exists() && scene.rancher.token(token).is_none()
    });
}

#[test]
fn a_servers_lower_limit_is_kept_and_reported() {
    let scene = scene();
    scene.rancher.set_setting(settings::KUBECONFIG_TTL, 30);
    let ended = scene.person.kubecred(&arguments(&scene.rancher.host(), "exit 3"));
    assert_eq!(ended.code, 3);
    assert_has(&ended.stderr, "the token lasts only 30m, not 4h");
}

#[test]
fn a_jobs_own_key_makes_no_token_that_outlives_the_export() {
    let (scene, key) = key_job();
    let script = format!("kubecred-exec {}", scene.arguments(&["--cluster=c-m-abc123"]).join(" "));
    scene.person.kubecred(&arguments(&scene.rancher.host(), &script)).success().token();
    assert_eq!(held(&scene.rancher), [key.name]);
}

#[test]
fn an_ext_login_before_2_15_is_said_to_break_terraform() {
    for (generation, breaks) in [(Generation::V2_14, true), (Generation::V2_15, false)] {
        let Scene { person, rancher, ann } = &Scene::of(generation);
        let key = rancher.create_key(ann, &ApiKey { ext: true, ..ApiKey::default() });
        let login = ["login", &rancher.host(), "--token-stdin", "--cacerts", &rancher.ca_file()];
        person.kubecred_with_stdin(&login, &key.bearer).success();
        let ended = person.kubecred(&arguments(&rancher.host(), "true")).success();
        assert_eq!(ended.stderr.contains("the rancher2 provider fails"), breaks, "{ended}");
    }
}
