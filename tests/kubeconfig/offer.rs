//! The offer to sync that follows a login.

use kubecred_testbed::Terminal;

use super::*;
use crate::support::{Scene, assert_has};

fn log_in(Scene { person, rancher, ann }: &Scene) -> Terminal {
    let (host, ca) = (rancher.host(), rancher.ca_file());
    let login = ["login", &host, "--cacerts", &ca, "--username", &ann.name];
    let mut terminal = Terminal::start(person.on_terminal("kubecred", &login));
    terminal.expect("Password");
    terminal.send_line(&ann.password);
    terminal.expect("Logged in");
    terminal
}

#[test]
fn a_login_offers_contexts_until_there_is_nothing_to_change() {
    let scene = Scene::new();
    let mut declining = log_in(&scene);
    assert_has(&declining.expect("[Y/n]"), "add     prod");
    assert!(!scene.person.kubeconfig().with_extension("lock").exists());
    declining.send_line("n");
    declining.expect("kubecred kubeconfig sync");
    declining.wait_success();
    assert!(!scene.person.kubeconfig().exists());

    let mut accepting = log_in(&scene);
    accepting.expect("[Y/n]");
    accepting.send_line("");
    accepting.wait_success();
    if has_kubectl() {
        assert_eq!(user_in(&scene.person, "prod"), scene.ann.id);
    }

    let mut again = log_in(&scene);
    again.wait_success();
    assert!(!again.transcript().contains("kubeconfig"), "{}", again.transcript());
}
