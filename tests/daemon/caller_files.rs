//! The files that a call names: one caller's cannot stop another caller.

use std::fs;

use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{PATIENCE, Person, Running, tools, wait_until};

use crate::support::{Scene, assert_has, borrowed, wait_for_callers};

#[test]
fn pipes_and_paths_of_the_callers_own_are_refused_by_name() {
    let scene = Scene::new().logged_in();
    let (person, token) = (&scene.person, scene.token(&[]));
    person.run("sh", &["-c", "mkfifo fifo && ln -s /dev/fd/3 link"]).success();
    let account = "kubecred-exec service-account a/b --context c";
    let rancher = format!("kubecred-exec token --server {}", scene.rancher.host());
    for (file, name) in
        [("fifo", "fifo"), ("<(echo)", "/dev/fd/"), ("/dev/stdin", "/dev/stdin"), ("link", "link")]
    {
        for command in [
            format!("{account} --kubeconfig {file}"),
            format!("env KUBECONFIG=missing:{file} {account}"),
            format!("kubecred-exec service-account --token-file {file}"),
            format!("{rancher} --cacerts {file}"),
            format!("kubecred-exec oidc --ci --id-token-file {file}"),
            format!("kubecred-exec wrap --key-file {file} -- true"),
        ] {
            let error = person.run("bash", &["-c", &command]).failure().stderr;
            assert!(
                error.contains(name) && error.contains("not a regular file"),
                "{command}: {error}"
            );
        }
    }
    assert_eq!(scene.token(&[]), token);
}

#[test]
fn dev_null_is_an_empty_kubeconfig() {
    let person = crate::support::person();
    let call = person.plugin(&["service-account", "a/b", "--context=c", "--kubeconfig=/dev/null"]);
    let error = call.failure().stderr;
    assert!(error.contains("context") && !error.contains("regular file"), "{error}");
}

/// Makes every `open` of a file wait, as on a hung mount, until the result is dropped or for the
/// kernel's `lease-break-time` of 45 s.
pub fn hang(person: &Person, file: &str) -> Option<Running> {
    let script = r#"$SIG{IO} = sub { print " opened" }; $| = 1; my ($SET_LEASE, $WRITE) = (1024, 1);
        open(my $file, "<", $ARGV[0]) or die; fcntl($file, $SET_LEASE, $WRITE + 0) or die;
        print "held"; sleep 1 for 1 .. 600"#;
    if !cfg!(target_os = "linux") {
        return None;
    }
    let mut holder = person.spawn("perl", &["-e", script, file]);
    wait_until("the lease", PATIENCE, || {
        !holder.is_running() || holder.stdout_so_far().starts_with("held")
    });
    if !holder.is_running() {
        tools::skip("a file system with leases");
        return None;
    }
    Some(holder)
}

/// Waits until some process is stuck in opening the file of a [`hang`].
#[track_caller]
fn wait_for_open(hung: &Running) {
    wait_until("an open of the file", PATIENCE, || hung.stdout_so_far().contains("opened"));
}

#[test]
fn callers_that_wait_for_a_file_stop_nobody_and_share_a_thread() {
    let scene = Scene::new().logged_in();
    let (person, token) = (&scene.person, scene.token(&[]));
    let threads = format!("/proc/{}/task", person.daemon_pid().unwrap());
    let threads = || fs::read_dir(&threads).unwrap().count();
    person.write("ca.pem", scene.rancher.pki().ca_pem());
    let Some(hung) = hang(person, "ca.pem") else { return };
    let (before, arguments) = (threads(), scene.arguments(&["--cacerts=ca.pem"]));
    let mut stuck: Vec<_> =
        (0..20).map(|_| person.spawn("kubecred-exec", &borrowed(&arguments))).collect();
    stuck.push(person.spawn("kubecred-exec", &["service-account", "--token-file=ca.pem"]));
    wait_for_open(&hung);
    wait_for_callers(person, stuck.len());

    assert_eq!(scene.token(&[]), token);
    assert_eq!(scene.token(&["--cacerts", &scene.rancher.ca_file()]), token);
    scene.token(&["--cluster", crate::support::CLUSTER]);
    scene.status();
    assert!(stuck.iter_mut().all(Running::is_running));
    assert!(threads() < before + 10, "{before} threads became {}", threads());

    drop(hung);
    assert_has(&stuck.pop().unwrap().wait().failure().stderr, "more than one line");
    assert!(stuck.into_iter().all(|call| call.wait().success().token() == token));
}

#[test]
fn a_task_that_waits_for_a_file_stops_no_other_task() {
    let scene = Scene::new().logged_in();
    let (person, host) = (&scene.person, scene.rancher.host());
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default()).bearer;
    let job = |file: &str| {
        let mut command = person.command("kubecred-exec");
        command.args(scene.arguments(&[])).env("SSL_CERT_FILE", file);
        command.env("KUBECRED_RANCHER_SERVER", &host).env("KUBECRED_RANCHER_TOKEN", &key);
        Running::start(&mut command)
    };
    person.write("ca.pem", scene.rancher.pki().ca_pem());
    let Some(hung) = hang(person, "ca.pem") else { return };
    let mut stuck = job("ca.pem");
    wait_for_open(&hung);
    scene.token(&["--cluster", crate::support::CLUSTER]);
    assert!(stuck.is_running());
    drop(hung);
    stuck.wait().success();
}

#[test]
fn a_log_that_cannot_be_written_stops_nobody() {
    let scene = Scene::new().logged_in();
    scene.stop_daemon();
    // At this level, starting logs nothing, so the first failure has to open the file.
    scene.person.run("sh", &["-c", "KUBECRED_LOG=warn kubecred daemon start"]).success();
    let log = scene.person.kubecred_home().join("logs/daemon.log");
    let Some(hung) = hang(&scene.person, log.to_str().unwrap()) else { return };
    assert_has(&scene.call(&["--account=nobody"]).failure().stderr, "not logged in");
    scene.token(&[]);
    drop(hung);
    scene.stop_daemon();
    assert_has(&scene.log(), "not logged in");
}
