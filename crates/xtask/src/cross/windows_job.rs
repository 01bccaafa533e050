//! The main job with the Windows programs, and what only Windows does its own way.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, Person, Running, Terminal, wait_until};
use tempfile::TempDir;

use super::Wine;
use crate::dist::main_job::{MainJob, step};

pub fn run(wine: &Wine, built: &Path) -> Result<()> {
    let launchers = TempDir::new()?;
    let mut person = Person::new(launchers.path());
    person.set_env("KUBECRED_STORE", "keyring");
    for name in ["kubecred", "kubecred-exec"] {
        wine.add_program(&mut person, name, &built.join(format!("{name}.exe")))?;
        symlink(person.bin().join(name), launchers.path().join(name))?;
    }
    let shim = person.home().join("shims/rancher.exe");
    wine.add_program(&mut person, "rancher", &shim)?;

    let open_to_all = person.kubecred_home().join("logs");
    fs::create_dir_all(&open_to_all)?;
    fs::set_permissions(open_to_all, fs::Permissions::from_mode(0o777))?;

    let job = MainJob::new(person);
    let command = built.join("kubecred.exe");
    job.run(|| {
        step("many callers share the pipe and one token", || call_at_once(&job));
        step("a frozen daemon times out, and a killed one is replaced", || freeze(&job, &command));
        step("Credential Manager holds the store's key", || check_seal(&job));
        step("the folders shut others out", || check_folders(&job.person));
        step("the shim finds kubecred.exe from another folder", || use_shim(&job, &shim));
    });
    step("a console prompt hides the password", || log_in_at_console(&job, &command));
    step("a prompt ends on Ctrl-C, and when nobody answers", || leave_prompts(&job, &command));
    Ok(())
}

fn call_at_once(job: &MainJob) {
    let arguments = ["token", &job.server_flag(), "--ttl=20m"];
    job.person.kubecred(&["daemon", "stop"]).success();
    let calls: Vec<_> = (0..8).map(|_| job.person.spawn("kubecred-exec", &arguments)).collect();
    let tokens: HashSet<_> = calls.into_iter().map(|call| call.wait().success().token()).collect();
    assert_eq!(tokens.len(), 1);
}

fn freeze(job: &MainJob, command: &Path) {
    job.person.kubecred(&["daemon", "stop"]).success();
    let mut daemon =
        Running::start(job.person.command("wine").arg(command).args(["daemon", "run"]));
    wait_until("the daemon", PATIENCE, || job.person.daemon_pid().is_some());
    daemon.signal(Signal::STOP);
    // The first call takes the pipe's waiting instance, and the second finds none.
    for _ in 0..2 {
        let unanswered = job.person.kubecred(&["daemon", "status"]).failure();
        assert!(unanswered.stderr.contains("does not answer"), "{unanswered}");
    }
    drop(daemon);
    job.call(&[]).success();
}

fn check_seal(job: &MainJob) {
    let status = job.person.kubecred(&["daemon", "status", "-o", "json"]).success().json();
    assert_eq!(status["store"]["kind"], "keyring", "{status}");
    assert!(status["socket"].as_str().unwrap().starts_with(r"\\.\pipe\kubecred-"), "{status}");
    let name = status["store"]["path"].as_str().unwrap().rsplit('\\').next().unwrap();
    let store = fs::read_to_string(job.person.kubecred_home().join("store").join(name)).unwrap();
    assert!(!job.rancher.secrets().iter().any(|it| store.contains(it)), "the store is not sealed");
}

/// Wine turns an access list into a Unix mode, in which the user's group counts as the user.
fn check_folders(person: &Person) {
    for name in ["store", "run", "logs"] {
        let mode = fs::metadata(person.kubecred_home().join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o007, 0, "{name}");
    }
}

fn use_shim(job: &MainJob, shim: &Path) {
    let change = |verb| job.person.kubecred(&["shim", verb, "--dir", "shims"]);
    change("install").success();
    // With no daemon, the copy has to hand over.
    job.person.kubecred(&["daemon", "stop"]).success();
    job.use_kubectl("rancher");
    let forwarded = job.person.run("rancher", &["clusters"]).failure();
    assert!(forwarded.stderr.contains("the Rancher CLI is not on PATH"), "{forwarded}");

    let copy = fs::read(shim).unwrap();
    fs::write(shim, "another program").unwrap();
    change("remove").failure();
    fs::write(shim, copy).unwrap();
    change("remove").success();
    assert_eq!(fs::read_dir(shim.parent().unwrap()).unwrap().count(), 0);
}

fn log_in_at_console(job: &MainJob, command: &Path) {
    let mut console = password_prompt(job, command, "1m");
    console.send_line(&job.user.password);
    console.wait_success();
    assert!(!console.transcript().contains(&job.user.password), "the password was shown");
    job.call(&[]).success();
    job.person.kubecred(&["logout", "--all"]).success();
}

fn leave_prompts(job: &MainJob, command: &Path) {
    let attempts = job.rancher.login_attempts();
    let mut interrupted = password_prompt(job, command, "10m");
    interrupted.send_ctrl_c();
    // Unlike Windows, Wine gives an interrupted program the status 0.
    interrupted.wait();
    let mut ignored = password_prompt(job, command, "2s");
    ignored.wait().failure();
    wait_until("the reason", PATIENCE, || ignored.transcript().contains("answered"));
    assert_eq!(job.rancher.login_attempts(), attempts);
}

/// Calls for a token as kubectl would in a console. The last login's user name is remembered.
fn password_prompt(job: &MainJob, command: &Path, patience: &str) -> Terminal {
    let mut call = job.person.on_terminal("wine", &[]);
    call.arg(command).args(["token", &job.server_flag(), "--cacerts", &job.rancher.ca_file()]);
    call.env("KUBECRED_PROMPT", patience);
    let mut console = Terminal::start(call);
    console.expect("Password");
    console
}
