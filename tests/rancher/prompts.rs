//! Password logins on a terminal.

use kubecred_testbed::rancher::Provider;
use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{Generation, PATIENCE, Terminal, Tool, tools, wait_until};

use crate::support::{CLUSTER, Scene, assert_has, borrowed};

/// A cold call, with its output piped as a client would have it.
pub fn call_on_terminal(scene: &Scene, more: &[&str]) -> Terminal {
    let ca = scene.rancher.ca_file();
    let arguments = scene.arguments(&[&["--cacerts", &ca], more].concat());
    let command = scene.person.on_terminal("kubecred-exec", &borrowed(&arguments));
    Terminal::start_with(
        command,
        Wiring { pipe_stdout: true, pipe_stderr: true, ..Wiring::default() },
    )
}

fn answer(terminal: &mut Terminal, exchanges: &[(&str, &str)]) {
    for (question, reply) in exchanges {
        terminal.expect(question);
        terminal.send_line(reply);
    }
}

#[test]
fn each_password_provider_prompts_and_is_remembered() {
    for generation in [Generation::V2_8, Generation::V2_15] {
        for provider in Provider::PASSWORD {
            let scene = Scene::of(generation);
            scene.rancher.add_provider(Provider::Okta);
            let bob = scene.rancher.add_user_with("bob", "s3cret wörd", provider);
            let mut terminal = call_on_terminal(&scene, &[]);
            let password = ("Password for bob: ", bob.password.as_str());
            answer(
                &mut terminal,
                &[("Log in with", &provider.id()), ("Username: ", "bob"), password],
            );
            assert_eq!(
                scene.rancher.token(&terminal.wait_success().token()).unwrap().user,
                bob.name
            );
            assert!(!terminal.transcript().contains("s3cret") && terminal.echo_is_on());

            scene.person.kubecred(&["logout"]).success();
            scene.stop_daemon();
            let mut again = call_on_terminal(&scene, &[]);
            answer(&mut again, &[password]);
            again.wait_success();
        }
    }
}

#[test]
fn a_rejected_password_is_not_sent_twice() {
    let scene = Scene::new();
    let mut terminal = call_on_terminal(&scene, &[]);
    let password = |text| ("Password for ann: ", text);
    answer(
        &mut terminal,
        &[("Username: ", "ann"), password("no"), password("no"), password(&scene.ann.password)],
    );
    terminal.wait_success();
    assert_eq!(scene.rancher.login_attempts(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn callers_share_one_pending_login_and_one_takes_over_after_ctrl_c() {
    let scene = Scene::new();
    let mut first = call_on_terminal(&scene, &[]);
    answer(&mut first, &[("Username: ", "ann")]);
    first.expect("Password for ann: ");
    assert_eq!(scene.status()["logins"][0]["state"], "pending");
    assert_has(&scene.call(&[]).failure().stderr, "pending");
    let mut waiting =
        [call_on_terminal(&scene, &[]), call_on_terminal(&scene, &["--cluster", CLUSTER])];
    crate::support::wait_for_callers(&scene.person, 3);
    // Each connects once as the plugin and again as kubecred, which the count cannot tell apart.
    std::thread::sleep(std::time::Duration::from_secs(2));

    assert!(!first.echo_is_on());
    first.send_ctrl_c();
    assert_eq!(first.wait().code, 130);
    assert!(first.echo_is_on());
    let asked = |terminals: &[Terminal]| {
        terminals.iter().position(|it| it.transcript().contains("Username"))
    };
    wait_until("a new prompt", PATIENCE, || asked(&waiting).is_some());
    let heir = asked(&waiting).unwrap();
    answer(
        &mut waiting[heir],
        &[("Username: ", "ann"), ("Password for ann: ", &scene.ann.password)],
    );
    for terminal in &mut waiting {
        terminal.wait_success().token();
    }
    assert_eq!(
        (waiting[1 - heir].transcript(), scene.rancher.login_attempts()),
        (String::new(), 1)
    );
}

#[test]
fn piped_input_reaches_the_client_untouched() {
    let scene = Scene::new();
    let script = format!(
        "kubecred-exec {} --cacerts {} >/dev/null && cat",
        scene.arguments(&[]).join(" "),
        scene.rancher.ca_file()
    );
    let wiring = Wiring { stdin: Some("kind: Pod\n"), pipe_stdout: true, ..Wiring::default() };
    let mut terminal =
        Terminal::start_with(scene.person.on_terminal("sh", &["-c", &script]), wiring);
    answer(&mut terminal, &[("Username: ", "ann"), ("Password for ann: ", &scene.ann.password)]);
    assert_eq!(terminal.wait_success().stdout, "kind: Pod\n");
}

#[test]
fn nobody_is_asked_under_a_full_screen_program_or_when_prompts_are_off() {
    let mut scene = Scene::new();
    let command = scene.person.on_terminal("kubecred-exec", &borrowed(&scene.arguments(&[])));
    let mut raw =
        Terminal::start_with(command, Wiring { raw: true, pipe_stderr: true, ..Wiring::default() });
    assert_has(&raw.wait().failure().stderr, "kubecred login");
    scene.person.set_env("KUBECRED_PROMPT", "off");
    assert_has(&call_on_terminal(&scene, &[]).wait().failure().stderr, "kubecred login");
}

#[test]
fn kubectl_prompts_once_even_if_the_answer_is_no() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = Scene::new();
    scene.person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    // With no CA in the kubeconfig, kubecred has to ask.
    let pinned = scene.rancher.exec_kubeconfig(CLUSTER);
    let unverified = "insecure-skip-tls-verify: true\n    unused:";
    scene.person.write_kubeconfig(&pinned.replace("certificate-authority-data:", unverified));
    let mut refusing = Terminal::start(scene.person.on_terminal("kubectl", &["get", "pods"]));
    answer(&mut refusing, &[("Trust this CA", "n")]);
    refusing.wait().failure();
    assert_eq!(refusing.transcript().matches("Trust this CA").count(), 1);

    let mut terminal = Terminal::start(scene.person.on_terminal("kubectl", &["auth", "whoami"]));
    answer(
        &mut terminal,
        &[
            ("Trust this CA", "y"),
            ("Username: ", "ann"),
            ("Password for ann: ", &scene.ann.password),
        ],
    );
    terminal.expect(&scene.ann.id);
}

#[test]
fn the_first_kubectl_does_not_ask_about_the_ca_that_its_entry_pins() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    for is_passed_by_kubectl in [false, true] {
        let scene = Scene::new();
        scene.person.kubecred(&["shim", "install", "--dir", "bin"]).success();
        let kubeconfig = scene.rancher.exec_kubeconfig(CLUSTER);
        let mut arguments = vec!["--context=prod", "auth", "whoami"];
        if is_passed_by_kubectl {
            // kubecred cannot find a file that only kubectl's flag names.
            let passing = "command: rancher\n      provideClusterInfo: true";
            scene.person.write("other.yaml", kubeconfig.replace("command: rancher", passing));
            arguments.push("--kubeconfig=other.yaml");
        } else {
            scene.person.write_kubeconfig(&kubeconfig);
        }
        let mut terminal = Terminal::start(scene.person.on_terminal("kubectl", &arguments));
        answer(
            &mut terminal,
            &[("Username: ", "ann"), ("Password for ann: ", &scene.ann.password)],
        );
        terminal.expect(&scene.ann.id);
        assert!(!terminal.transcript().contains("Trust this CA"), "{}", terminal.transcript());
    }
}

#[test]
fn a_ca_that_the_kubeconfig_pins_for_another_server_is_still_asked_about() {
    let scene = Scene::new();
    let (host, kubeconfig) = (scene.rancher.host(), scene.rancher.exec_kubeconfig(CLUSTER));
    scene.person.write_kubeconfig(&kubeconfig.replace(&host, "other.test"));
    let mut terminal = Terminal::start(scene.person.on_terminal("kubecred", &["login", &host]));
    answer(&mut terminal, &[("Trust this CA", "n")]);
    terminal.wait().failure();
}

#[test]
fn a_suspended_prompt_blocks_no_login_and_hides_the_password_when_resumed() {
    let scene = Scene::new();
    let mut shell = Terminal::start(scene.person.on_terminal("bash", &["--norc", "-i"]));
    shell.send_line(&format!(
        "kubecred {} --cacerts {}",
        scene.arguments(&[]).join(" "),
        scene.rancher.ca_file()
    ));
    answer(&mut shell, &[("Username: ", "ann")]);
    shell.expect("Password for ann: ");
    shell.send("\u{1a}");
    shell.expect("Stopped");
    scene.person.login(&scene.rancher, &scene.ann);
    shell.send_line("fg");
    shell.expect("--cacerts");
    wait_until("a hidden prompt", PATIENCE, || !shell.is_raw() && !shell.echo_is_on());
    shell.send_line(&scene.ann.password);
    shell.expect("ExecCredential");
    assert!(!shell.transcript().contains(&scene.ann.password));
}
