//! `kubecred ssh`, with a real sshd.

use std::fs;

use kubecred_testbed::process::Signal;
use kubecred_testbed::sshd::Sshd;
use kubecred_testbed::{Outcome, PATIENCE, Running, Terminal, wait_until};

use super::{AWKWARD_NAMES, SHORT, exported_tokens, names_in, scene, write_rancher_contexts};
use crate::support::{Scene, assert_has, signal};

fn start(scene: &Scene, sshd: &Sshd, more: &[&str]) -> Running {
    scene.person.spawn("kubecred", &[&["ssh", "-F", &sshd.client_config()], more].concat())
}

fn run(scene: &Scene, sshd: &Sshd, more: &[&str]) -> Outcome {
    start(scene, sshd, more).wait()
}

const SHELLS: [&str; 5] = ["bash", "zsh", "fish", "tcsh", "dash"];

/// A host whose start-up files print a banner and set `KUBECONFIG`.
fn start_with_own_kubeconfig(shell: &str) -> Option<Sshd> {
    let sshd = Sshd::start(shell)?;
    let files: &[_] = match shell {
        "bash" => &[".bashrc", ".bash_profile"],
        "zsh" => &[".zshenv", ".zshrc", ".zlogin"],
        "fish" => &[".config/fish/config.fish"],
        "tcsh" => &[".tcshrc", ".login"],
        _ => &[".profile"],
    };
    // Without this folder, fish reads every manual page in the background.
    fs::create_dir_all(sshd.home().join(".local/share/fish/generated_completions")).unwrap();
    let set = if shell == "tcsh" { "setenv KUBECONFIG " } else { "export KUBECONFIG=" };
    for file in files.iter().map(|file| sshd.home().join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("printf 'Welcome, with no newline'; {set}/nowhere\n")).unwrap();
    }
    Some(sshd)
}

fn is_cleaned_up(scene: &Scene, sshd: &Sshd) -> bool {
    exported_tokens(scene) == 0 && names_in(&sshd.temporary_folder()).is_empty()
}

/// Starts a command that prints the id of its connection's sshd, and stays until that has gone.
fn start_waiting(scene: &Scene, sshd: &Sshd) -> (Running, u32) {
    let command = "echo $PPID; while sleep 0.2; do printf ' '; done";
    let ssh = start(scene, sshd, &["host", command]);
    wait_until("the command to start", PATIENCE, || ssh.stdout_so_far().contains('\n'));
    let server = ssh.stdout_so_far().trim().parse().unwrap();
    assert!(exported_tokens(scene) == 1 && names_in(&sshd.temporary_folder()).len() == 1);
    (ssh, server)
}

#[test]
fn kubectl_works_across_a_replacement_after_one_authentication() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    let script = r#"set -e; command -v kubecred && exit 1
        cd "$KUBECRED_EXPORT_DIR"; test "$(stat -c %a . token | xargs)" = "700 600"
        kubectl --context=prod auth whoami; cp token ~/first
        while cmp -s token ~/first; do sleep 0.2; done
        kubectl --context=prod auth whoami
        # The arguments and variables of this connection's processes, on both sides.
        found=$(grep -ls "${HOME%/home}" /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true)
        test "$(echo "$found" | wc -l)" -ge 5
        for process in $found; do
            grep -sFf token -f ~/first "${process%/*}/cmdline" "${process%/*}/environ" && exit 2
        done
        exit 9"#;
    let ended = run(&scene, &sshd, &[SHORT, "host", script]);
    assert_eq!((ended.code, ended.stderr.as_str()), (9, ""));
    assert_eq!(ended.stdout.matches(&scene.ann.id).count(), 2);
    let mut used: Vec<_> =
        scene.rancher.requests_to("POST /k8s/").into_iter().map(|it| it.token).collect();
    used.dedup();
    assert_eq!((used.len(), sshd.logins()), (2, 1));
    assert!(is_cleaned_up(&scene, &sshd));
}

#[test]
fn the_remote_kubeconfig_holds_the_current_token_and_keeps_kubectls_edits() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    let script = r#"set -e; cd "$KUBECRED_EXPORT_DIR"
        embedded() { kubectl config view --raw -o 'jsonpath={.users[0].user.token}'; }
        wait_for_new_token() {
            old=$(embedded)
            while [ "$(embedded)" = "$old" ] || [ "$(embedded)" != "$(cat token)" ]; do sleep 0.3; done
        }
        wait_for_new_token; kubectl config set-context prod --namespace=edited; wait_for_new_token
        kubectl config view"#;
    let ended = start(&scene, &sshd, &[SHORT, "host", script]).wait_for(PATIENCE * 2);
    assert_has(&ended.success().stdout, "namespace: edited");
}

#[test]
fn each_remote_user_gets_the_token_of_its_own_file() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    scene.rancher.add_cluster(kubecred_testbed::rancher::Cluster::new("c-m-other", "staging"));
    scene.person.write_kubeconfig("");
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    let script = r#"set -e; cd "$KUBECRED_EXPORT_DIR"
        embedded() { kubectl config view --raw -o 'jsonpath={.users[*].user.token}'; }
        for number in 1 2; do
            old=$(cat token-$number)
            while [ "$(cat token-$number)" = "$old" ]; do sleep 0.3; done
        done
        until [ "$(embedded)" = "$(cat token-1) $(cat token-2)" ]; do sleep 0.3; done"#;
    start(&scene, &sshd, &[SHORT, "--context=*", "host", script]).wait_for(PATIENCE * 2).success();
}

#[test]
fn any_login_shell_works_despite_a_banner_and_awkward_names() {
    let scene = scene();
    write_rancher_contexts(&scene, &AWKWARD_NAMES);
    for shell in SHELLS {
        let Some(sshd) = start_with_own_kubeconfig(shell) else { return };
        let parent = sshd.home().join(r"it's a \ $folder! 100%");
        fs::create_dir(&parent).unwrap();
        let set_parent =
            format!(r#"SetEnv XDG_RUNTIME_DIR="{}""#, parent.display()).replace('\\', r"\\");
        let command = "printenv KUBECONFIG; kubectl config get-contexts -oname; kubectl --context=-dash auth whoami";
        let ended =
            run(&scene, &sshd, &["--context=*", "-o", &set_parent, "host", command]).success();
        for expected in [&AWKWARD_NAMES[..], &[parent.to_str().unwrap(), &scene.ann.id]].concat() {
            assert_has(&ended.stdout, expected);
        }
        // dash reads no start-up file for a command.
        assert_eq!(ended.stdout.contains("Welcome"), shell != "dash");
        assert!(names_in(&parent).is_empty() && !sshd.home().join("owned").exists());
    }
}

#[test]
fn an_interactive_shell_has_the_export_whatever_its_start_up_files_set() {
    let scene = scene();
    for shell in SHELLS {
        let Some(sshd) = start_with_own_kubeconfig(shell) else { return };
        let ssh = ["ssh", "-F", &sshd.client_config(), "host"];
        let mut terminal = Terminal::start(scene.person.on_terminal("kubecred", &ssh));
        terminal.expect("Welcome");
        terminal.send_line(r#"exec sh -c 'echo "$HOME"; grep server "$KUBECONFIG"'"#);
        terminal.expect(sshd.home().to_str().unwrap());
        terminal.expect(&scene.rancher.url());
        terminal.wait_success();
    }
}

#[test]
fn no_folder_that_others_can_read_is_used() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    // Stands in for a file system that ignores modes, under the paths that match IGNORES_MODES.
    let mkdir = r#"/bin/mkdir "$@" && case $3 in $IGNORES_MODES) chmod 777 "$3" ;; esac"#;
    let bin = scene.person.add_script("mkdir", mkdir).parent().unwrap().display().to_string();
    let run_ignoring = |pattern: &str| {
        let start_up =
            format!("export PATH={bin}:$PATH XDG_RUNTIME_DIR=$HOME IGNORES_MODES={pattern}");
        fs::write(sshd.home().join(".bashrc"), start_up).unwrap();
        run(&scene, &sshd, &["host", "printenv KUBECONFIG"])
    };
    assert_has(
        &run_ignoring("$HOME/*").success().stdout,
        sshd.temporary_folder().to_str().unwrap(),
    );
    let refused = run_ignoring("*").failure();
    assert_has(&refused.stderr, "cannot make a private folder");
    assert!(refused.stdout.is_empty() && is_cleaned_up(&scene, &sshd));
    assert_eq!(names_in(&sshd.home()), [".bashrc"]);
}

#[test]
fn the_port_key_user_and_jump_host_are_given_as_to_ssh() {
    let (scene, Some(sshd), Some(jump)) = (scene(), Sshd::start("bash"), Sshd::start("bash"))
    else {
        return;
    };
    let [target_settings, jump_settings] =
        [&sshd, &jump].map(|it| fs::read_to_string(it.client_config()).unwrap());
    let value =
        |name| target_settings.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
    let (port, key) = (value("Port "), value("IdentityFile "));
    let rest = target_settings.replace(&format!("Port {port}"), "").replace(key, "none");
    // Without the flags, the connection goes to the wrong server, with no key, as the wrong user.
    let wrong_port = jump_settings.lines().find(|line| line.contains("Port ")).unwrap();
    let config = format!("Host jump\n{jump_settings}Host host\nUser nobody\n{wrong_port}\n{rest}");
    fs::write(sshd.client_config(), config).unwrap();
    let user = scene.person.run("id", &["-un"]).success().stdout;
    let flags = ["-p", port, "-i", key, "-l", user.trim(), "-J", "jump"];
    let ended =
        run(&scene, &sshd, &[&flags[..], &["host", "kubectl --context=prod auth whoami"]].concat());
    assert_has(&ended.success().stdout, &scene.ann.id);
    assert_eq!((jump.logins(), sshd.logins()), (1, 1));
}

#[test]
fn a_jump_host_works_and_each_host_authenticates_once() {
    let (scene, Some(sshd), Some(jump)) = (scene(), Sshd::start("bash"), Sshd::start("bash"))
    else {
        return;
    };
    let [target_settings, jump_settings] =
        [&sshd, &jump].map(|it| fs::read_to_string(it.client_config()).unwrap());
    let config = format!("Host jump\n{jump_settings}Host host\nProxyJump jump\n{target_settings}");
    fs::write(sshd.client_config(), config).unwrap();
    let ended = run(&scene, &sshd, &["host", "kubectl", "--context", "prod", "auth", "whoami"]);
    assert_has(&ended.success().stdout, &scene.ann.id);
    assert_eq!((jump.logins(), sshd.logins()), (1, 1));
    assert!(is_cleaned_up(&scene, &sshd) && names_in(&jump.temporary_folder()).is_empty());
}

#[test]
fn a_destination_stays_text_and_a_failed_connection_leaves_no_token() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    let config = sshd.client_config();
    for destination in ["-oProxyCommand=touch owned", "a b", "it's; touch owned", "a/b"] {
        let plain = scene.person.run("ssh", &["-F", &config, "--", destination, "exit 4"]);
        let ended = run(&scene, &sshd, &["--", destination, "exit 4"]);
        assert_eq!(ended.code, plain.code, "{destination}: {ended}");
        assert!(is_cleaned_up(&scene, &sshd) && !scene.person.home().join("owned").exists());
    }
}

#[test]
fn a_shell_gets_a_terminal_and_a_command_gets_stdin_whatever_the_configuration_says() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("zsh")) else { return };
    let config = sshd.client_config();
    let own_settings = "ControlMaster auto\nControlPath ~/own\nControlPersist 1h\nRemoteCommand tmux\nSessionType none\nForkAfterAuthentication yes\n";
    fs::write(&config, fs::read_to_string(&config).unwrap() + own_settings).unwrap();
    fs::write(sshd.home().join(".zshrc"), "PS1='remote> '\n").unwrap();
    let mut terminal =
        Terminal::start(scene.person.on_terminal("kubecred", &["ssh", "-F", &config, "host"]));
    terminal.expect("remote> ");
    // One process prints and waits, because a Ctrl-C between two commands can be lost.
    terminal.send_line(r#"awk 'BEGIN { print "waiting" 1+1; fflush(); getline }'"#);
    terminal.expect("waiting2");
    terminal.send_ctrl_c();
    terminal.expect("remote> ");
    terminal.send_line(r#"cat "$KUBECRED_EXPORT_DIR/namespace"; exit 6"#);
    terminal.expect("default");
    assert_eq!(terminal.wait().code, 6);
    assert!(is_cleaned_up(&scene, &sshd) && !terminal.is_raw());

    let piped =
        scene.person.kubecred_with_stdin(&["ssh", "-F", &config, "host", "tr", "-d", "b"], "abc");
    assert_eq!(piped.success().stdout, "ac");
    let no_stdin = run(&scene, &sshd, &["-oStdinNull=yes", "host", "printenv KUBE_CONFIG_PATH"]);
    assert_has(&no_stdin.success().stdout, "/kubeconfig");
}

#[test]
fn a_killed_connection_leaves_no_token_or_folder() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    let (ssh, server) = start_waiting(&scene, &sshd);
    signal(server, Signal::KILL);
    assert_eq!((ssh.wait().code, exported_tokens(&scene)), (255, 0));
    wait_until("the folder's removal", PATIENCE, || is_cleaned_up(&scene, &sshd));

    // Dropping it kills kubecred and both ssh processes.
    drop(start_waiting(&scene, &sshd));
    wait_until("the clean-up", PATIENCE, || is_cleaned_up(&scene, &sshd));
}

#[test]
fn a_host_removes_the_folder_when_this_side_falls_silent() {
    let (scene, Some(sshd)) = (scene(), Sshd::start("bash")) else { return };
    let (mut ssh, _) = start_waiting(&scene, &sshd);
    ssh.signal(Signal::STOP);
    wait_until("the folder's removal", PATIENCE * 2, || {
        names_in(&sshd.temporary_folder()).is_empty()
    });
    ssh.signal(Signal::CONT);
    wait_until("the message", PATIENCE, || {
        ssh.stderr_so_far().contains("export on host has ended")
    });
    ssh.signal(Signal::TERM);
    ssh.wait().failure();
    assert_eq!(exported_tokens(&scene), 0);
}
