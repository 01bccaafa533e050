//! The question, the refusal and the flag, when a token's scope would not hold.

use kubecred_testbed::Terminal;
use kubecred_testbed::rancher::settings;
use kubecred_testbed::sshd::Sshd;

use super::{Export, SHORT, exported_tokens, names_in, scene};
use crate::support::{Scene, assert_has};

const DANGER: &str = "could get a token for all your clusters";

fn with_default_settings() -> Scene {
    let scene = scene();
    scene.rancher.set_setting(settings::GENERATE_TOKEN, true);
    scene
}

#[test]
fn with_no_terminal_only_the_flag_exports() {
    let scene = with_default_settings();
    for more in [&["--once"][..], &["--dir=out"], &["--", "echo", "ran"]] {
        let refused = scene.person.kubecred(&[&["export"], more].concat()).failure();
        for expected in [DANGER, "kubeconfig-generate-token is true", "--allow-wider-access"] {
            assert_has(&refused.stderr, expected);
        }
        assert_eq!((refused.stdout.as_str(), exported_tokens(&scene)), ("", 0));
    }
    let export = Export::start(&scene.person, &["--allow-wider-access", SHORT]);
    export.token_after(&export.token());
    assert_eq!(export.interrupt().stderr.lines().count(), 1);
}

#[test]
fn a_person_is_asked_before_any_file_is_written() {
    let scene = with_default_settings();
    let command = ["export", "--dir=out", "--", "sh", "-c", "exit 7"];
    for (answer, code) in [("", 1), ("y", 7)] {
        let mut terminal = Terminal::start(scene.person.on_terminal("kubecred", &command));
        terminal.expect(DANGER);
        terminal.expect("Export anyway? [y/N]");
        assert_eq!(names_in(&scene.person.home().join("out")), [".kubecred-export"]);
        terminal.send_line(answer);
        assert_eq!((terminal.wait().code, exported_tokens(&scene)), (code, 0));
    }
}

#[test]
fn ssh_refuses_before_it_connects() {
    let (scene, Some(sshd)) = (with_default_settings(), Sshd::start("bash")) else { return };
    let ssh = ["ssh", "-F", &sshd.client_config(), "host"];
    assert_has(&scene.person.kubecred(&[&ssh[..], &["true"]].concat()).failure().stderr, DANGER);
    scene.person.kubecred(&[&ssh[..], &["--allow-wider-access", "true"]].concat()).success();
    assert_eq!(sshd.logins(), 1);
}

#[test]
fn a_scope_that_stops_holding_stops_the_replacements() {
    let scene = scene();
    let export = Export::start(&scene.person, &[SHORT]);
    scene.rancher.set_setting(settings::GENERATE_TOKEN, true);
    // A new daemon reads the setting at once, and not after a minute.
    scene.stop_daemon();
    export.wait_for_message(DANGER);
    let withheld = scene.status()["leases"][0]["id"].as_str().unwrap().to_owned();
    assert!(
        !export.token().starts_with(&withheld) && !export.read("kubeconfig").contains(&withheld)
    );
    export.interrupt();
    assert_eq!(exported_tokens(&scene), 0);
}
