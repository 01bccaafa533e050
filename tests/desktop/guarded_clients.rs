//! Real clients of a guarded login, whose question appears on the desktop.

use std::fs;

use kubecred_testbed::dunst::Dunst;
use kubecred_testbed::{PATIENCE, Terminal, Tool, k9s, wait_until};

use crate::clients::terraform::{Form, config_map, module, step};
use crate::clients::{back, cluster_requests};
use crate::support::{CLUSTER, Scene, assert_has};

/// Runs a command as an orphan, and waits for it. A caller that descends from sshd is never asked
/// on the desktop, and the tests may be run over SSH.
const ORPHAN: &str = r#"exec 3<&0 4>&1
exit "$( ( ( "$@" <&3 >&4; echo $? ) & ) )""#;
const COUNTING_PLUGIN: &str = r#"echo >> "$HOME/plugin-calls"; exec kubecred-exec "$@""#;

fn guarded_scene() -> Option<(Scene, Dunst)> {
    let mut scene = Scene::new();
    let dunst = Dunst::start(&mut scene.person)?;
    // This turns off only the notifications about logins.
    scene.person.set_env("KUBECRED_NOTIFY", "off");
    scene.call(&[]).failure();
    scene.person.try_login(&scene.rancher, &scene.ann, &["--confirm"]).success();
    scene.person.add_script("deploy.sh", ORPHAN);
    scene.person.add_script("rancher", COUNTING_PLUGIN);
    Some((scene, dunst))
}

fn write_kubeconfig(scene: &Scene) {
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
}

fn plugin_calls(scene: &Scene) -> usize {
    fs::read(scene.person.home().join("plugin-calls")).unwrap_or_default().len()
}

#[test]
fn kubectl_is_asked_once_and_cannot_answer_on_its_own_terminal() {
    let Some((mut scene, dunst)) = guarded_scene() else { return };
    let Some(_lab) = back(&scene, &[]) else { return };
    write_kubeconfig(&scene);
    let kubectl = ["kubectl", "--context=prod", "get", "namespaces"];

    let mut terminal = Terminal::start(scene.person.on_terminal("deploy.sh", &kubectl));
    let question = dunst.wait_for(1);
    for fact in ["Allow kubectl to use", "User: ann", "Program: kubectl ← deploy.sh", "Folder: /"]
    {
        assert_has(&question, fact);
    }
    dunst.screenshot("desktop-question");
    terminal.send_line("y");
    dunst.choose("Deny");
    terminal.wait().failure();
    assert!(dunst.last_menu().starts_with("#Deny"), "{}", dunst.last_menu());
    assert!(plugin_calls(&scene) > 1, "kubectl did not retry");
    assert!(!terminal.transcript().contains("[y/N]"), "{}", terminal.transcript());
    assert_eq!((dunst.notifications().len(), cluster_requests(&scene).len()), (1, 0));

    let abandoned = scene.person.spawn("deploy.sh", &kubectl);
    dunst.wait_for(2);
    drop(abandoned);
    dunst.wait_until_shown(0);

    let allowed = scene.person.spawn("deploy.sh", &kubectl);
    dunst.wait_for(3);
    dunst.choose("Allow");
    assert_has(&allowed.wait().success().stdout, "kube-system");

    scene.stop_daemon();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let without_daemon = scene.person.spawn("deploy.sh", &kubectl);
    dunst.wait_for(4);
    dunst.choose("Allow");
    assert_has(&without_daemon.wait().success().stdout, "kube-system");
}

#[test]
fn one_answer_is_enough_for_k9s() {
    let Some((scene, dunst)) = guarded_scene() else { return };
    let Some(_lab) = back(&scene, &[Tool::K9s]) else { return };
    write_kubeconfig(&scene);
    let direct = k9s::command(&scene.person, "prod").unwrap();
    let mut command = scene.person.on_terminal("deploy.sh", &[]);
    command.arg(direct.get_program()).args(direct.get_args()).args(["--command", "namespaces"]);
    command.envs(direct.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut k9s = Terminal::start(command);

    assert_has(&dunst.wait_for(1), "Allow k9s to use");
    dunst.choose("Allow");
    k9s.expect("kube-system");
    let calls = plugin_calls(&scene);
    k9s.send(":configmaps\r");
    wait_until("another call of the plugin", PATIENCE, || plugin_calls(&scene) > calls);
    let requests = cluster_requests(&scene).len();
    wait_until("another request", PATIENCE, || cluster_requests(&scene).len() > requests);
    assert_eq!(dunst.notifications().len(), 1);
}

#[test]
fn one_answer_is_enough_for_a_terraform_run() {
    let Some((mut scene, dunst)) = guarded_scene() else { return };
    // The pause outlasts the printed expiry, so the provider has to call the plugin again.
    let body = config_map("guarded-first", "")
        + &step("pause", "sleep 4", "kubernetes_config_map_v1.guarded-first")
        + &config_map("guarded-second", "terraform_data.pause");
    let Some(_lab) = module(&mut scene, Form::Exec, &[], &body) else { return };
    let apply = scene.person.spawn("deploy.sh", &["terraform", "apply", "-auto-approve"]);
    assert_has(&dunst.wait_for(1), "← terraform ←");
    dunst.screenshot("desktop-question-terraform");
    dunst.choose("Allow");
    assert_has(&apply.wait().success().stdout, "3 added");
    assert_eq!(dunst.notifications().len(), 1);
}
