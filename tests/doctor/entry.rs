//! The steps on this machine.

use kubecred_testbed::Terminal;

use super::*;
use crate::support::{CLUSTER, copy_programs, person};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubecred-exec");

#[test]
fn a_working_context_passes_every_step_and_shows_no_secret() {
    let Scene { person, rancher, ann } = &synced();
    let shown = person.kubecred(&["doctor"]).success();
    assert_has(&shown.stdout, &format!("accepted as {}", ann.id));
    assert_has(&shown.stdout, "Context prod works.");
    let report = assert_works(person);
    let steps = report["steps"].as_array().unwrap().iter().map(|it| it["step"].as_str().unwrap());
    let expected = "kubeconfig context user exec command daemon store connection certificate \
                    clock login credential authentication access";
    assert_eq!(steps.collect::<Vec<_>>().join(" "), expected);
    let all = format!("{}{}{report}", shown.stdout, shown.stderr);
    assert!(rancher.secrets().iter().all(|secret| !all.contains(secret)));
}

#[test]
fn a_missing_or_damaged_kubeconfig_or_context() {
    let person = &person();
    assert_broken(person, "kubeconfig", "no such file", "kubecred login");
    assert_has(&person.kubecred(&["whoami"]).failure().stderr, "hint: run `kubecred login HOST`");
    person.write_kubeconfig("clusters: [\n");
    assert_broken(person, "kubeconfig", "line", "correct the YAML");
    person.write_kubeconfig("current-context: gone\n");
    assert_broken(person, "context", "no context \"gone\"", "get-contexts");
    person.write_kubeconfig(
        "{current-context: a b, contexts: [{name: a b, context: {cluster: c}}],
          clusters: [{name: c, cluster: {server: 'https://c.test'}}]}",
    );
    assert_broken(person, "user", "names no user", "set-context 'a b' --user NAME");
}

#[test]
fn faults_of_the_user_entry() {
    let Scene { person, rancher, .. } = &Scene::new();
    let good =
        rancher.exec_kubeconfig(CLUSTER).replace("command: rancher", "command: kubecred-exec");
    let certificate = format!("client-certificate: {}\n    exec:", rancher.ca_file());
    for (old, new, step, cause, fix) in [
        ("exec:", "token: abc\n    exec:", "user", "a `token` beside `exec`", "remove it"),
        ("exec:", &certificate, "user", "a client certificate beside", "remove it"),
        ("exec:", "username: a\n    exec:", "user", "a `username` beside", "remove `username`"),
        ("exec:", "auth-provider: {name: oidc}\n    exec:", "user", "refuses", "`auth-provider`"),
        ("exec:", "x-exec:", "user", "has no token", "add one"),
        ("v1beta1", "v1alpha1", "exec", "v1alpha1", "v1beta1"),
        ("v1beta1", "v1", "exec", "needs an `interactiveMode`", "IfAvailable"),
        ("--user=prod", "--cluster=c-other", "exec", "cluster c-other", "convert"),
        ("--user=prod", "--unheard-of", "exec", "these arguments", "by hand"),
        ("kubecred-exec", "rancher", "command", "`rancher` is not on PATH", "shim install"),
        ("kubecred-exec", "./kubecred-exec", "command", "not a program", "set `command: /"),
    ] {
        person.write_kubeconfig(&good.replace(old, new));
        assert_broken(person, step, cause, fix);
        if cause.contains("`username`") || cause == "refuses" {
            assert_has(&person.kubecred(&["whoami"]).failure().stderr, cause);
        }
    }
}

#[test]
fn a_rancher_that_is_not_the_shim() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    person.write_kubeconfig(&rancher.exec_kubeconfig(CLUSTER));
    assert_has(&person.kubecred(&["whoami"]).failure().stderr, "`kubecred shim install`");
    let other = person.add_script("rancher", "exit 3");
    assert_broken(person, "command", "not kubecred's shim", "shim install");
    assert_has(&person.kubecred(&["whoami"]).failure().stderr, "`rancher` failed");
    std::fs::remove_file(other).unwrap();
    person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    assert_has(&assert_works(person).to_string(), "with no --cluster");
}

#[test]
fn kubercs_plugin_policy() {
    let mut scene = synced();
    let kuberc = |policy: &str| {
        let head = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference";
        scene.person.write(".kube/kuberc", format!("{head}\ncredentialPluginPolicy: {policy}"))
    };
    let in_full = format!("command: {PLUGIN}");
    for entry in ["name: kubecred-exec", &in_full] {
        kuberc(&format!("Allowlist\ncredentialPluginAllowlist:\n- {entry}"));
        assert_works(&scene.person);
    }
    kuberc("Allowlist\ncredentialPluginAllowlist:\n- name: kubecred");
    assert_broken(&scene.person, "kuberc", "forbids", &format!("- name: {PLUGIN}"));
    kuberc("DenyAll");
    assert_broken(&scene.person, "kuberc", "forbids", "Allowlist");
    scene.person.set_env("KUBERC", "off");
    assert_works(&scene.person);
}

#[test]
fn a_daemon_or_store_that_cannot_be_used() {
    let Scene { person, .. } = &mut synced();
    person.kubecred(&["daemon", "stop"]).success();
    person.set_env("KUBECRED_STORE", "keyring");
    if cfg!(target_os = "linux") {
        let bus = format!("unix:path={}/no-bus", person.home().display());
        person.set_env("DBUS_SESSION_BUS_ADDRESS", bus);
        assert_broken(person, "store", "keyring", "KUBECRED_STORE=file");
    }
    person.set_env("KUBECRED_STORE", "file");
    let socket = person.kubecred_home().join("run/daemon.sock");
    std::fs::create_dir_all(socket.join("in-the-way")).unwrap();
    assert_broken(person, "daemon", "daemon.sock", "KUBECRED_HOME");
}

#[test]
fn a_missing_login_is_reported_without_a_prompt_even_on_a_terminal() {
    let Scene { person, rancher, .. } = &synced();
    person.kubecred(&["logout", &rancher.host()]).success();
    assert_broken(person, "login", &rancher.host(), &format!("kubecred login {}", rancher.host()));
    let mut terminal = Terminal::start(person.on_terminal("kubecred", &["doctor"]));
    terminal.expect("The first broken step is: login.");
    assert_eq!((terminal.wait().code, rancher.login_attempts()), (1, 1));
}

#[test]
fn another_programs_plugin_that_fails() {
    let Scene { person, rancher, .. } = &Scene::new();
    person.add_script("mine", "echo no session >&2; exit 3");
    person.write_kubeconfig(
        &rancher.exec_kubeconfig(CLUSTER).replace("command: rancher", "command: mine"),
    );
    assert_broken(person, "credential", "`mine` failed (exit status: 3): no session", "by itself");
    assert_eq!(person.daemon_pid(), None);
}

#[test]
fn an_older_kubecreds_text_error_is_quoted() {
    let Scene { person, .. } = &synced();
    let script = "[ \"$2\" = --help ] && exit; echo 'kubecred: no keyring answers' >&2; exit 1";
    let older = person.add_script("kubectl-cred", script);
    person.write_kubeconfig(&kubeconfig(person).replace(PLUGIN, older.to_str().unwrap()));
    assert_broken(person, "credential", "kubecred: no keyring answers", "by itself");
}

#[test]
fn the_program_that_the_entry_names_is_run() {
    let Scene { person, .. } = &synced();
    let good = kubeconfig(person);
    let naming = |command: &str| {
        person.write_kubeconfig(&good.replace(PLUGIN, command));
    };
    naming("/nope/kubecred-exec");
    assert_has(&person.kubecred(&["whoami"]).failure().stderr, "not a program that can be run");

    let lone_plugin = person.home().join("kubecred-exec");
    copy_programs(&[PLUGIN], &lone_plugin);
    naming(lone_plugin.to_str().unwrap());
    assert_broken(person, "command", "cannot run `kubecred`", "in the same folder");

    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kubecred"), person.bin().join("kubectl-cred"))
        .unwrap();
    naming("kubectl-cred");
    assert_has(&assert_works(person).to_string(), "account default");
}

#[test]
fn the_entrys_kubecred_home_decides_the_user() {
    let (other, Scene { person, rancher, .. }) = (&person(), &Scene::new().logged_in());
    let home = other.kubecred_home().display().to_string();
    let entry =
        format!("command: kubecred-exec\n      env: [{{name: KUBECRED_HOME, value: {home}}}]");
    person.write_kubeconfig(&rancher.exec_kubeconfig(CLUSTER).replace("command: rancher", &entry));
    assert_broken(person, "login", &rancher.host(), &home);

    let bob = rancher.add_user("bob");
    other.login(rancher, &bob);
    person.kubecred(&["daemon", "stop"]).success();
    assert_has(&assert_works(person).to_string(), &format!("accepted as {}", bob.id));
    assert_eq!(person.kubecred(&["whoami", "-o", "json"]).success().json()["username"], bob.id);
    assert_eq!(person.daemon_pid(), None);
}
