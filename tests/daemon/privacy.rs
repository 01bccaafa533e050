//! What other users, logs and process listings get to see.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;

use kubecred_testbed::rancher::{ApiKey, Fault, User};
use kubecred_testbed::{Outcome, PATIENCE, Running, tools, wait_until};

use crate::support::{CLUSTER, Scene, assert_has, copy_programs, files_under, is_root};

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
    let mut outcomes = vec![person.try_login(rancher, &wrong, &[]), person.login(rancher, ann)];
    let with_key =
        ["login", &host, "--token-stdin", "--account=key", "--cacerts", &rancher.ca_file()];
    outcomes.push(person.kubecred_with_stdin(&with_key, &key.bearer).success());
    // The credential is the one thing that may be on stdout.
    let credential = |outcome: Outcome| Outcome { stdout: String::new(), ..outcome.success() };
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
        "--",
        "plugin",
        "--password=argument-s3cret",
    ])));
    outcomes.push(person.plugin(&["wrap", "--", "broken", "argument-s3cret"]).failure());
    rancher.inject(Fault::LoseReply.on("POST /v3/tokens").times(1));
    outcomes.push(scene.call(&["--cluster=lost"]).failure());
    person.write_kubeconfig(&rancher.kubeconfig(ann, CLUSTER));
    for command in [
        "status",
        "status -o json",
        "settings",
        "tokens list",
        "tokens list -o json",
        "doctor",
        "whoami",
        "kubeconfig convert --dry-run",
        "kubeconfig sync",
        "daemon status -o json",
        "logout --all",
        "daemon logs",
    ] {
        outcomes.push(person.kubecred(&command.split(' ').collect::<Vec<_>>()));
    }
    let shown = outcomes.iter().map(ToString::to_string).collect::<String>();
    assert_has(&shown, "DEBUG POST");
    let others =
        [&ann.password, &wrong.password, "wrapped-t0ken", "argument-s3cret"].map(str::to_owned);
    for secret in rancher.secrets().into_iter().chain(others) {
        assert!(!shown.contains(&secret), "{secret} is in:\n{shown}");
    }
}
