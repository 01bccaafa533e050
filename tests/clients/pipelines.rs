//! The CI page and its templates, and a cancelled Terraform job.

use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{Terminal, Tool, tools};

use super::terraform::{Form, config_map, module, step};
use super::{back, config_map_exists, download_kubeconfig};
use crate::jobs::{CI_PAGE, held, job, password_job, shell_example};
use crate::support::{assert_has, person};

const GITHUB: &str = include_str!("../../packaging/ci/github-actions.yml");
const GITLAB: &str = include_str!("../../packaging/ci/gitlab-ci.yml");

#[test]
fn a_downloaded_kubeconfig_works_unedited_in_a_job() {
    let scene = password_job();
    let Some(_lab) = back(&scene, &[]) else { return };
    download_kubeconfig(&scene, &[]);
    let script = shell_example(CI_PAGE, "kubecred run", &scene.rancher);
    assert_has(&scene.person.run("sh", &["-ec", &script]).success().stdout, "kube-system");
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn the_templates_deploy_and_leave_only_the_key() {
    for (name, template) in [("github", GITHUB), ("gitlab", GITLAB)] {
        assert_has(CI_PAGE, template);
        let mut scene = job();
        scene.person.unset_env("KUBECRED_RANCHER_SERVER");
        let Some(lab) = module(&mut scene, Form::Exec, &[], &config_map(name, "")) else { return };
        let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
        let key_file = scene.person.write("key", &key.bearer);
        let template = template
            .replace("rancher.example.com", &scene.rancher.host())
            .replace("${{ secrets.RANCHER_TOKEN }}", &key.bearer)
            .replace("$RANCHER_TOKEN", key_file.to_str().unwrap());
        let mut commands = Vec::new();
        for line in template.lines().map(str::trim) {
            match line.split_once(": ") {
                Some((name, value)) if name.starts_with("KUBECRED_") => {
                    scene.person.set_env(name, value);
                }
                Some(("- run", command)) => commands.push(command),
                Some(_) => {}
                None => commands.extend(line.strip_prefix("- ")),
            }
        }
        scene.person.run("sh", &["-ec", &commands.join("\n")]).success();
        assert!(config_map_exists(&lab, name));
        assert_eq!(held(&scene.rancher), [key.name]);
    }
}

#[test]
fn the_github_template_passes_actionlint() {
    let Some(actionlint) = tools::require(Tool::Actionlint) else { return };
    person().run_with_stdin(actionlint, &["-"], GITHUB).success();
}

#[test]
fn ctrl_c_lets_terraform_shut_down_gracefully() {
    let mut scene = password_job();
    let slow = "trap '' INT; echo under-$((1+1))-way; sleep 3";
    let body = config_map("cancel", "") + &step("slow", slow, "kubernetes_config_map_v1.cancel");
    let Some(_lab) = module(&mut scene, Form::Exec, &[], &body) else { return };
    let apply = ["run", "--", "terraform", "apply", "-auto-approve"];
    let mut terminal = Terminal::start(scene.person.on_terminal("kubecred", &apply));
    terminal.expect("under-2-way");
    terminal.send_ctrl_c();
    terminal.wait();
    let shown = terminal.transcript();
    assert_has(&shown, "Gracefully shutting down");
    assert!(!shown.contains("Two interrupts"), "{shown}");
    let state = scene.person.run("terraform", &["state", "list"]).success().stdout;
    assert_has(&state, "kubernetes_config_map_v1.cancel");
    assert_eq!(held(&scene.rancher), [""; 0]);
}
