//! What other users, logs and process listings get to see.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use kubecred_testbed::oidc::{self, CLIENT_SECRET, Issuer};
use kubecred_testbed::rancher::{ApiKey, Fault, User};
use kubecred_testbed::{Lab, Outcome, PATIENCE, Person, Running, Terminal, tools, wait_until};
use serde_json::json;

use crate::support::{CLUSTER, Scene, assert_has, copy_programs, files_under, is_root, person};

const NOBODY: u32 = 65_534;

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn files_are_private_whatever_the_umask() {
    for umask in ["000", "277"] {
        let scene = Scene::new();
        scene.person.run("sh", &["-c", &format!("umask {umask}; kubecred daemon start")]).success();
        let scene = scene.logged_in();
        let home = scene.person.kubecred_home();
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        for file in files_under(&home).into_iter().chain([home.join("run/daemon.sock")]) {
            assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700), "{file:?}");
        }
    }
}

/// Does to files under `/drive` what a Windows drive under WSL does: any mode becomes 0777.
#[cfg(target_os = "linux")]
const IGNORE_MODES: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int chmod(const char *path, mode_t mode) {
    return syscall(SYS_fchmodat, AT_FDCWD, path, strstr(path, "/drive") ? 0777 : mode);
}
int fchmod(int file, mode_t mode) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    readlink(link, path, sizeof path - 1);
    return syscall(SYS_fchmod, file, strstr(path, "/drive") ? 0777 : mode);
}"#;

#[test]
#[cfg(target_os = "linux")]
fn a_file_system_that_ignores_modes_gets_no_store_and_no_export() {
    let mut scene = Scene::new().logged_in();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    let (home, drive) = (scene.person.home(), scene.person.home().join("drive"));
    fs::create_dir(&drive).unwrap();
    scene.person.write("modes.c", IGNORE_MODES);
    scene.person.run("cc", &["-shared", "-fPIC", "-o", "modes.so", "modes.c"]).success();
    scene.person.set_env("LD_PRELOAD", home.join("modes.so"));

    let export = run(&scene.person, "export --context prod --dir drive -- true").failure();
    assert_has(&export.stderr, "its file system ignores permissions");
    scene.stop_daemon();
    scene.person.set_env("KUBECRED_HOME", &drive);
    let login = scene.person.try_login(&scene.rancher, &scene.ann, &[]).failure();
    assert_has(&login.stderr, "its file system ignores permissions");
    assert_eq!(files_under(&drive), Vec::<std::path::PathBuf>::new());
}

#[test]
fn under_sudo_root_leaves_nothing_in_the_users_home_and_is_told_to_export() {
    if !is_root() {
        return tools::skip("root, to act as a second user");
    }
    let (mut scene, home) = (Scene::new(), tempfile::tempdir().unwrap());
    std::os::unix::fs::chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    scene.person.set_env("HOME", home.path());
    scene.person.set_env("SUDO_UID", NOBODY.to_string());
    scene.person.unset_env("KUBECRED_HOME");
    scene.person.unset_env("KUBECONFIG");
    assert_has(&scene.call(&[]).failure().stderr, "kubecred export -- sudo");
    scene.person.try_login(&scene.rancher, &scene.ann, &[]).failure();
    run(
        &scene.person,
        "shim install --dir ~/bin".replace('~', home.path().to_str().unwrap()).as_str(),
    )
    .failure();

    // With a folder of its own, root can log in, but still writes nothing to the user's home.
    scene.person.set_env("KUBECRED_HOME", scene.person.kubecred_home());
    let scene = scene.logged_in();
    let refusal = run(&scene.person, "kubeconfig sync").failure().stderr;
    assert_has(&refusal, "another user's folder");
    assert_has(&refusal, "--kubeconfig");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn root_changes_nothing_in_a_folder_that_the_user_has_already_made() {
    if !is_root() {
        return tools::skip("root, to act as a second user");
    }
    // sudo may keep `HOME` or reset it. `su -m` keeps it, and sets no `SUDO_UID`.
    for (keeps_home, is_sudo) in [(true, true), (false, true), (true, false)] {
        let (mut person, home) = (person(), tempfile::tempdir().unwrap());
        let (folder, shim) = (home.path().to_str().unwrap(), home.path().join("rancher"));
        symlink(env!("CARGO_BIN_EXE_kubecred-exec"), &shim).unwrap();
        std::os::unix::fs::lchown(&shim, Some(NOBODY), Some(NOBODY)).unwrap();
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        if keeps_home {
            person.set_env("HOME", folder);
        }
        if is_sudo {
            person.set_env("SUDO_UID", NOBODY.to_string());
            let mut status = person.command("kubecred");
            status.arg("status").env("KUBECRED_HOME", home.path().join("state"));
            assert_has(&Running::start(&mut status).wait().failure().stderr, "kubecred export");
        }
        for command in [&["man", folder][..], &["shim", "install", "--dir", folder]] {
            assert_has(&person.kubecred(command).failure().stderr, "another user's folder");
        }
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
        assert_eq!(shim.symlink_metadata().unwrap().uid(), NOBODY);
    }
}

#[test]
fn another_user_can_neither_use_our_socket_nor_plant_one() {
    if !is_root() {
        return tools::skip("root, to act as a second user");
    }
    let (scene, theirs) = (Scene::new().logged_in(), tempfile::tempdir().unwrap());
    set_mode(theirs.path(), 0o777);
    copy_programs(&[env!("CARGO_BIN_EXE_kubecred")], theirs.path());
    let as_nobody = |program: &str, arguments: &[&str]| {
        let mut command = scene.person.command("sh");
        command
            .args(["-c", r#"exec "$@""#, "sh", program])
            .args(arguments)
            .current_dir(theirs.path());
        Running::start(
            command.env("KUBECRED_HOME", theirs.path().join("home")).uid(NOBODY).gid(NOBODY),
        )
    };
    let home = scene.person.kubecred_home();
    home.ancestors().take(3).for_each(|folder| set_mode(folder, 0o755));
    for file in files_under(&home) {
        assert_has(
            &as_nobody("cat", &[file.to_str().unwrap()]).wait().failure().stderr,
            "Permission denied",
        );
    }

    // Even with the modes opened by mistake, each end checks the other.
    set_mode(home.join("run"), 0o755);
    set_mode(home.join("run/daemon.sock"), 0o666);
    let link = format!("mkdir -p home/run && ln -s {}/run/daemon.sock home/run/", home.display());
    as_nobody("sh", &["-c", &link]).wait().success();
    assert_has(&as_nobody("./kubecred", &["status"]).wait().failure().stderr, "another user");
    wait_until("the daemon's refusal", PATIENCE, || {
        scene.log().contains("refused a connection from user")
    });

    scene.stop_daemon();
    let planted = theirs.path().join("home/run/daemon.sock");
    fs::remove_file(&planted).unwrap();
    let _their_daemon = as_nobody("./kubecred", &["daemon", "run"]);
    wait_until("their socket", PATIENCE, || planted.exists());
    symlink(&planted, home.join("run/daemon.sock")).unwrap();
    let outcome = scene.call(&[]).failure();
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("another user"), "{outcome}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_daemon_dumps_no_core_and_inherits_no_secret() {
    if !is_root() {
        return tools::skip("root, to act as a second user");
    }
    let mut scene = Scene::new();
    scene.person.set_env("AWS_SECRET_ACCESS_KEY", "s3cret");
    scene.person.set_env("RANCHER_TOKEN_KEY", "token-a:s3cret");
    scene.person.run("sh", &["-c", "ulimit -c unlimited; kubecred daemon start"]).success();
    let process = Path::new("/proc").join(scene.person.daemon_pid().unwrap().to_string());
    let read = |name| fs::read_to_string(process.join(name)).unwrap();
    let limits = read("limits");
    let core = limits.lines().find(|line| line.starts_with("Max core")).unwrap();
    assert_eq!(core.split_whitespace().collect::<Vec<_>>()[4..6], ["0", "0"]);
    assert!(read("environ").contains("KUBECRED_HOME") && !read("environ").contains("s3cret"));
    assert_eq!(fs::read_link(process.join("cwd")).unwrap(), Path::new("/"));
}

#[test]
fn no_secret_is_in_any_log_or_output_at_trace_level() {
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_LOG", "trace");
    let Scene { person, rancher, ann } = &scene;
    let (host, key) = (rancher.host(), rancher.create_key(ann, &ApiKey::default()));
    let wrong = User { password: "wr0ng-passw0rd".into(), ..ann.clone() };
    let mut outcomes =
        vec![person.try_login(rancher, &wrong, &[]).failure(), person.login(rancher, ann)];
    let with_key =
        ["login", &host, "--token-stdin", "--account=key", "--cacerts", &rancher.ca_file()];
    outcomes.push(person.kubecred_with_stdin(&with_key, &key.bearer).success());
    outcomes.extend(
        [&[][..], &["--cluster", CLUSTER], &["--account=key"]]
            .map(|more| credential(scene.call(more))),
    );
    let job = format!(
        "KUBECRED_RANCHER_SERVER={host} KUBECRED_RANCHER_CACERTS={} KUBECRED_RANCHER_USERNAME=ann \
         KUBECRED_RANCHER_PASSWORD='{}' kubecred-exec token --server {host}",
        rancher.ca_file(),
        ann.password
    );
    outcomes.push(credential(person.run("sh", &["-c", &job])));
    person.add_script("plugin", r#"echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"wrapped-t0ken"}}'"#);
    person.add_script("broken", "echo wrapped-t0ken");
    outcomes.push(credential(person.plugin(&[
        "wrap",
        "--key-env=WHO",
        "--",
        "plugin",
        "--password=argument-s3cret",
    ])));
    outcomes.push(
        person.plugin(&["wrap", "--key-env=WHO", "--", "broken", "argument-s3cret"]).failure(),
    );
    rancher.inject(Fault::LoseReply.on("POST /v3/tokens").times(1));
    outcomes.push(scene.call(&["--cluster=lost"]).failure());
    person.write_kubeconfig(&rancher.kubeconfig(ann, CLUSTER));
    let commands = [
        "settings",
        "tokens list",
        "tokens list -o json",
        "doctor",
        "whoami",
        "kubeconfig convert --dry-run",
        "kubeconfig sync",
    ];
    outcomes.extend(commands.map(|command| run(person, command).success()));
    let others =
        [&ann.password, &wrong.password, "wrapped-t0ken", "argument-s3cret"].map(str::to_owned);
    assert_private(person, &outcomes, &[rancher.secrets(), others.into()].concat());
}

#[test]
fn no_oidc_secret_is_in_any_log_or_output() {
    oidc::install();
    let Some(issuer) = Issuer::start(Duration::from_hours(1)) else { return };
    let mut person = person();
    person.set_env("KUBECRED_LOG", "trace");
    person.write("ca.pem", issuer.pki().ca_pem());
    let flags = format!("oidc --oidc-issuer-url={} --certificate-authority=ca.pem", issuer.url());
    let user = format!(
        "{flags} --oidc-client-id=kube --oidc-extra-scope=offline_access --listen-address=127.0.0.1:0"
    );
    let login = format!("login {user}");
    let mut terminal = Terminal::start(person.on_terminal("kubecred", &words(&login)));
    terminal.expect("in a browser");
    terminal.expect("\n");
    issuer.browse(terminal.expect("\n").trim());
    let logged_in = terminal.wait_success();
    let mut outcomes = vec![Outcome { stdout: terminal.transcript(), ..logged_in }];

    let client = format!("{flags} --oidc-client-id=robot --grant-type=client-credentials");
    outcomes.push(run(&person, &format!("{client} --oidc-client-secret=wr0ng-s3cret")).failure());
    person.write("job-token", issuer.sign("job", "kube", 600));
    let mut secrets = vec![CLIENT_SECRET.to_owned(), "wr0ng-s3cret".to_owned()];
    let secret_flag = format!("--oidc-client-secret={CLIENT_SECRET}");
    for arguments in [
        words(&user),
        [words(&client), vec![&secret_flag]].concat(),
        words("oidc --ci --id-token-file=job-token"),
    ] {
        let outcome = person.kubecred(&arguments).success();
        secrets.push(outcome.token());
        outcomes.push(credential(outcome));
    }
    let refresh_tokens = issuer.seen().secrets;
    assert!(!refresh_tokens.is_empty());
    assert_private(&person, &outcomes, &[secrets, refresh_tokens].concat());
}

#[test]
fn no_service_account_secret_is_in_any_log_or_output() {
    let Some(lab) = Lab::start() else { return };
    let mut person = person();
    person.set_env("KUBECRED_LOG", "trace");
    person.set_env("KUBECONFIG", lab.admin_kubeconfig());
    lab.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "app"}}));
    let bound = run(&person, "service-account default/app").success();
    let secrets = [bound.token(), lab.admin_token().to_owned()];
    person.write("token", bound.token());
    let outcomes = [
        credential(bound),
        credential(run(&person, "service-account --token-file=token")),
        run(&person, "service-account default/absent").failure(),
        run(&person, "service-account default/other --token-file=token").failure(),
        run(&person, "service-account --secret=default/absent").failure(),
        run(&person, "whoami").success(),
    ];
    assert_private(&person, &outcomes, &secrets);
}

#[test]
#[cfg(target_os = "linux")]
fn a_wrapped_plugins_arguments_are_not_in_the_renewals_listing() {
    const WRAP: &str = "wrap --key-env=WHO -- cloud --password=argument-s3cret";
    let person = person();
    let script = r#"echo "$1 $(tr '\0' ' ' < /proc/$PPID/cmdline)" >> "$HOME/runs"
            printf '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"t","expirationTimestamp":"%s"}}' \
                "$(date -u -d '15 seconds' +%FT%TZ)""#;
    person.add_script("cloud", script);
    run(&person, WRAP).success();
    let runs = || fs::read_to_string(person.home().join("runs")).unwrap();
    wait_until("the renewal", PATIENCE, || {
        run(&person, WRAP).success();
        std::thread::sleep(Duration::from_millis(500));
        runs().lines().count() >= 2
    });
    let runs = runs();
    let (argument, parent) = runs.lines().nth(1).unwrap().split_once(' ').unwrap();
    assert_eq!(argument, "--password=argument-s3cret");
    assert!(parent.ends_with("/kubecred renew "), "{parent}");
}

fn words(command: &str) -> Vec<&str> {
    command.split(' ').collect()
}

fn run(person: &Person, command: &str) -> Outcome {
    person.kubecred(&words(command))
}

/// A successful call without its stdout, which is the one place where a credential may be.
fn credential(outcome: Outcome) -> Outcome {
    Outcome { stdout: String::new(), ..outcome.success() }
}

/// Searches the outcomes, the process listing, the status, the logout and the log.
#[track_caller]
fn assert_private(person: &Person, outcomes: &[Outcome], secrets: &[String]) {
    let mut shown = outcomes.iter().map(ToString::to_string).collect::<String>();
    shown += &process_listing(person);
    for command in [
        "status",
        "status -o json",
        "daemon status -o json",
        "logout --all",
        "daemon stop",
        "daemon logs",
    ] {
        shown += &run(person, command).success().to_string();
    }
    assert_has(&shown, "DEBUG POST");
    for secret in secrets {
        assert!(!shown.contains(secret), "{secret} is in:\n{shown}");
    }
}

/// The daemon's command line, which any user can list.
fn process_listing(person: &Person) -> String {
    let process = person.daemon_pid().unwrap();
    let list = format!("cat /proc/{process}/cmdline || ps -ww -o args= -p {process}");
    let listing = person.run("sh", &["-c", &list]).success().stdout;
    assert_has(&listing, "--detached");
    listing
}
