//! Terraform with the kubernetes provider, configured as the manual says.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use kubecred_testbed::{Lab, Outcome, PATIENCE, Running, Terminal, Tool, tools, wait_until};

use super::{
    LIFE, SHORT, back, cluster_requests, config_map_exists, download_kubeconfig, short_tokens_used,
};
use crate::jobs::{assert_not_under, examples, job, key_job, password_job, shell_example};
use crate::support::{Scene, assert_has};

const PAGE: &str = include_str!("../../docs/terraform.md");
/// Makes even a first plan call the cluster.
const LOOKUP: &str = "data \"kubernetes_all_namespaces\" \"all\" {}\n";

#[derive(Clone, Copy)]
pub enum Form {
    Exec,
    ConfigPath,
}

/// Makes the home folder a Terraform module whose calls to kubecred also get `flags`.
pub fn module(scene: &mut Scene, form: Form, flags: &[&str], body: &str) -> Option<Arc<Lab>> {
    let lab = back(scene, &[Tool::Terraform, Tool::TerraformProviderKubernetes])?;
    let mirror = tools::find(Tool::TerraformProviderKubernetes)?.display().to_string();
    let settings =
        format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
    scene.person.write(".terraformrc", settings);
    scene.person.set_env("CHECKPOINT_DISABLE", "1");
    scene.person.set_env("TF_CLI_ARGS", "-no-color");
    let call = [&["token"], flags].concat().join("\", \"");
    let provider = examples(PAGE, "hcl", &scene.rancher).remove(form as usize);
    scene.person.write("provider.tf", provider.replace("[\"token", &format!("[\"{call}")));
    scene.person.write("main.tf", body);
    match form {
        Form::Exec => drop(scene.person.write("rancher-ca.pem", scene.rancher.pki().ca_pem())),
        Form::ConfigPath => download_kubeconfig(scene, flags),
    }
    terraform(scene, &["init"]).success();
    Some(lab)
}

fn terraform(scene: &Scene, arguments: &[&str]) -> Outcome {
    scene.person.spawn("terraform", arguments).wait_for(PATIENCE + LIFE * 4)
}

pub fn config_map(name: &str, after: &str) -> String {
    format!(
        "resource \"kubernetes_config_map_v1\" \"{name}\" {{
           metadata {{ name = \"{name}\" }}
           depends_on = [{after}]
         }}\n"
    )
}

/// A resource that takes as long as `command`.
pub fn step(name: &str, command: &str, after: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{
           provisioner \"local-exec\" {{ command = \"{command}\" }}
           depends_on = [{after}]
         }}\n"
    )
}

#[test]
fn an_apply_with_an_exec_block_runs_across_three_lifetimes() {
    applies_across_three_lifetimes(password_job(), Form::Exec, "exec");
}

#[test]
fn an_apply_with_config_path_runs_across_three_lifetimes() {
    applies_across_three_lifetimes(key_job().0, Form::ConfigPath, "path");
}

fn applies_across_three_lifetimes(mut scene: Scene, form: Form, name: &str) {
    let mut body = config_map(&format!("{name}0"), "");
    for number in 1..=6 {
        let (before, own) = (format!("{name}{}", number - 1), format!("{name}{number}"));
        body += &step(&own, "sleep 8", &format!("kubernetes_config_map_v1.{before}"));
        body += &config_map(&own, &format!("terraform_data.{own}"));
    }
    let Some(lab) = module(&mut scene, form, &[SHORT], &body) else { return };
    terraform(&scene, &["apply", "-auto-approve"]).success();
    assert!(config_map_exists(&lab, &format!("{name}6")));
    assert!(short_tokens_used(&scene) >= 4);
    let last = cluster_requests(&scene).pop().unwrap();
    assert!(scene.rancher.token(&last).unwrap().created > scene.rancher.now() - LIFE * 2);
}

#[test]
fn a_saved_plan_is_applied_after_its_token_expired_and_holds_no_token() {
    if Command::new("unzip").arg("-v").output().is_err() {
        return tools::skip("unzip");
    }
    for (form, name) in [(Form::Exec, "saved-exec"), (Form::ConfigPath, "saved-path")] {
        let mut scene = key_job().0;
        let body = config_map(name, "") + LOOKUP;
        let Some(lab) = module(&mut scene, form, &[SHORT], &body) else { return };
        terraform(&scene, &["plan", "-out=saved"]).success();
        let planned_with = cluster_requests(&scene).pop().unwrap();
        wait_until("the plan's token to expire", PATIENCE, || {
            scene.rancher.remaining_life(&planned_with) == Duration::ZERO
        });
        terraform(&scene, &["apply", "saved"]).success();
        assert!(config_map_exists(&lab, name));
        assert_ne!(cluster_requests(&scene).pop().unwrap(), planned_with);

        let unpack = format!(
            "unzip saved -d kept; cp terraform.tfstate kept; cd kept; grep {name} tfplan *.tfstate"
        );
        scene.person.run("sh", &["-ec", &unpack]).success();
        assert_not_under(&scene.person.home().join("kept"), &scene.rancher.secrets());
    }
}

#[test]
fn a_hundred_plans_create_one_token() {
    let mut scene = Scene::new().logged_in();
    let Some(_lab) = module(&mut scene, Form::Exec, &[], LOOKUP) else { return };
    let before = scene.rancher.tokens_created();
    for _ in 0..100 {
        scene.rancher.clear_requests();
        // Collecting garbage is much of the provider's start.
        let mut plan = scene.person.command("terraform");
        Running::start(plan.arg("plan").env("GOGC", "800")).wait().success();
        assert!(!cluster_requests(&scene).is_empty());
    }
    assert_eq!(scene.rancher.tokens_created(), before + 1);
}

#[test]
fn a_hidden_failure_can_be_found_and_a_prompt_can_be_seen() {
    let mut scene = job();
    let Some(_lab) = module(&mut scene, Form::Exec, &[], LOOKUP) else { return };
    let failed = terraform(&scene, &["plan"]).failure();
    assert_has(&failed.stderr, "executable kubecred-exec failed with exit code 1");
    let script = shell_example(PAGE, "kubecred status", &scene.rancher);
    for command in script.lines() {
        let shown = scene.person.run("sh", &["-c", command]).success().stdout;
        assert_has(&shown, &format!("run `kubecred login {}", scene.rancher.host()));
    }
    let in_job = scene.person.kubecred(&["run", "--", "terraform", "plan"]).failure();
    assert_has(&in_job.stderr, "not logged in");

    let in_background = ["-mc", "terraform plan </dev/null & wait $!"];
    let mut terminal = Terminal::start(scene.person.on_terminal("sh", &in_background));
    terminal.wait().failure();
    assert_has(&terminal.transcript(), "failed with exit code 1");

    let redirected = ["-c", "terraform plan >plan.log 2>&1"];
    let mut terminal = Terminal::start(scene.person.on_terminal("sh", &redirected));
    terminal.expect("Username");
    terminal.send_line(&scene.ann.name);
    terminal.expect("Password");
    terminal.send_line(&scene.ann.password);
    terminal.wait_success();
}
