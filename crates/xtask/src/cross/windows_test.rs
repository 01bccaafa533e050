//! Runs the smoke test on the Windows programs, and tests the code that is specific to Windows.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{PATIENCE, Person, Running, Terminal, wait_until};
use tempfile::TempDir;

use super::windows_dialogs::answer_questions;
use super::wine::Wine;
use crate::dist::smoke_test::{SmokeTest, step};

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

    let test = SmokeTest::new(person);
    let command = built.join("kubecred.exe");
    test.run(|| {
        step("many callers share the pipe and one token", || call_concurrently(&test));
        step("a frozen daemon times out, and a killed one is replaced", || {
            freeze_daemon(&test, &command);
        });
        step("Credential Manager holds the store's key", || check_seal(&test));
        step("other users cannot open the folders", || check_folders(&test.person));
        step("the shim finds kubecred.exe from another folder", || use_shim(&test, &shim));
    });
    step("a console prompt hides the password", || log_in_at_console(&test, &command));
    step("a prompt ends on Ctrl-C, and when nobody answers", || abandon_prompts(&test, &command));
    wine.install_fake_browser()?;
    step("a login window's browser is found, and gets its pipes", || log_in_with_window(&test));
    // Wine's desktop keeps the display that it started with, and so far there was none.
    wine.stop();
    step("only a question's Allow button allows", || answer_questions(&test.person, &command));
    Ok(())
}

fn log_in_with_window(test: &SmokeTest) {
    let session = ApiKey { kind: Some("session"), ..ApiKey::default() };
    let session = test.rancher.create_key(&test.user, &session);
    let mut login = test.person.command("kubecred");
    login.args(["login", &test.rancher.host(), "--auth-flow=window", "--keep-browser-profile"]);
    login.env_remove("KUBECRED_BROWSER").env("TEST_SESSION", session.bearer);
    Running::start(&mut login).wait().success();
    assert!(test.rancher.sessions().is_empty());
    test.call(&[]).success();

    let profiles = || fs::read_dir(test.person.kubecred_home().join("browser")).unwrap().count();
    assert_eq!(profiles(), 1);
    test.person.kubecred(&["logout", "--all"]).success();
    assert_eq!(profiles(), 0);
}

fn call_concurrently(test: &SmokeTest) {
    let arguments = ["token", &test.server_flag(), "--ttl=20m"];
    test.person.kubecred(&["daemon", "stop"]).success();
    let calls: Vec<_> = (0..8).map(|_| test.person.spawn("kubecred-exec", &arguments)).collect();
    let tokens: HashSet<_> = calls.into_iter().map(|call| call.wait().success().token()).collect();
    assert_eq!(tokens.len(), 1);
}

fn freeze_daemon(test: &SmokeTest, command: &Path) {
    test.person.kubecred(&["daemon", "stop"]).success();
    let mut daemon =
        Running::start(test.person.command("wine").arg(command).args(["daemon", "run"]));
    wait_until("the daemon", PATIENCE, || test.person.daemon_pid().is_some());
    daemon.signal(Signal::STOP);
    // The first call connects to the named pipe's one free instance. The second finds it busy.
    for _ in 0..2 {
        let unanswered = test.person.kubecred(&["daemon", "status"]).failure();
        assert!(unanswered.stderr.contains("does not answer"), "{unanswered}");
    }
    drop(daemon);
    test.call(&[]).success();
}

fn check_seal(test: &SmokeTest) {
    let status = test.person.kubecred(&["daemon", "status", "-o", "json"]).success().json();
    assert_eq!(status["store"]["kind"], "keyring", "{status}");
    assert!(status["socket"].as_str().unwrap().starts_with(r"\\.\pipe\kubecred-"), "{status}");
    let name = status["store"]["path"].as_str().unwrap().rsplit('\\').next().unwrap();
    let store = fs::read_to_string(test.person.kubecred_home().join("store").join(name)).unwrap();
    assert!(!test.rancher.secrets().iter().any(|it| store.contains(it)), "the store is not sealed");
}

/// Wine turns an access list into a Unix mode, in which the user's group counts as the user.
fn check_folders(person: &Person) {
    for name in ["store", "run", "logs"] {
        let mode = fs::metadata(person.kubecred_home().join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o007, 0, "{name}");
    }
}

fn use_shim(test: &SmokeTest, shim: &Path) {
    let change = |verb| test.person.kubecred(&["shim", verb, "--dir", "shims"]);
    change("install").success();
    // With no daemon running, the shim has to find and run kubecred.exe.
    test.person.kubecred(&["daemon", "stop"]).success();
    test.use_kubectl("rancher");
    let forwarded = test.person.run("rancher", &["clusters"]).failure();
    assert!(forwarded.stderr.contains("the Rancher CLI is not on PATH"), "{forwarded}");

    let copy = fs::read(shim).unwrap();
    fs::write(shim, "another program").unwrap();
    change("remove").failure();
    fs::write(shim, copy).unwrap();
    change("remove").success();
    assert_eq!(fs::read_dir(shim.parent().unwrap()).unwrap().count(), 0);
}

fn log_in_at_console(test: &SmokeTest, command: &Path) {
    let mut console = password_prompt(test, command, "1m");
    console.send_line(&test.user.password);
    console.wait_success();
    assert!(!console.transcript().contains(&test.user.password), "the password was shown");
    test.call(&[]).success();
    test.person.kubecred(&["logout", "--all"]).success();
}

fn abandon_prompts(test: &SmokeTest, command: &Path) {
    let attempts = test.rancher.login_attempts();
    let mut interrupted = password_prompt(test, command, "10m");
    interrupted.send_ctrl_c();
    // Unlike Windows, Wine gives an interrupted program the status 0.
    interrupted.wait();
    let mut ignored = password_prompt(test, command, "2s");
    ignored.wait().failure();
    wait_until("the reason", PATIENCE, || ignored.transcript().contains("answered"));
    assert_eq!(test.rancher.login_attempts(), attempts);
}

/// Calls for a token as kubectl would in a console. The last login's user name is remembered.
fn password_prompt(test: &SmokeTest, command: &Path, timeout: &str) -> Terminal {
    let mut call = test.person.on_terminal("wine", &[]);
    call.arg(command).args(["token", &test.server_flag(), "--cacerts", &test.rancher.ca_file()]);
    call.env("KUBECRED_PROMPT", timeout);
    let mut console = Terminal::start(call);
    console.expect("Password");
    // Wine takes over the Unix terminal only once the program reads. Until then the terminal would
    // echo what is typed, and turn Enter into a character that Wine does not take for Enter.
    wait_until("Wine to read the terminal", PATIENCE, || {
        console.is_raw() || !console.process().is_running()
    });
    console
}
