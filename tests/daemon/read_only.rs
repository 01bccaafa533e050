//! Homes that cannot be written, and errors that only look like that.

use std::fs;
use std::path::PathBuf;

use kubecred_testbed::Person;

use crate::rancher::prompts::call_on_terminal;
use crate::support::{Scene, assert_has, files_under};

/// Puts a file where the logs' folder belongs, which stops even root. Returns that file.
pub fn make_unwritable(person: &Person) -> PathBuf {
    let _ = fs::remove_dir_all(person.kubecred_home().join("logs"));
    person.write(".kubecred/logs", "")
}

fn scene_with_temporary_folder() -> (Scene, PathBuf) {
    let mut scene = Scene::new();
    let temporary = scene.person.home().join("tmp");
    fs::create_dir(&temporary).unwrap();
    scene.person.set_env("TMPDIR", &temporary);
    (scene, temporary)
}

#[track_caller]
fn assert_no_secret_in(scene: &Scene, folder: &std::path::Path) {
    assert!(!files_under(folder).is_empty());
    for file in files_under(folder) {
        let text = fs::read_to_string(&file).unwrap();
        assert!(
            scene.rancher.secrets().iter().all(|secret| !text.contains(secret)),
            "{}",
            file.display()
        );
    }
}

#[test]
fn a_read_only_homes_login_works_from_memory_and_is_never_copied() {
    let (scene, temporary) = scene_with_temporary_folder();
    let mut scene = scene.logged_in();
    scene.stop_daemon();
    let obstacle = make_unwritable(&scene.person);

    scene.person.set_env("KUBECRED_DAEMON", "off");
    scene.token(&[]);
    assert_no_secret_in(&scene, &temporary);
    scene.person.unset_env("KUBECRED_DAEMON");
    assert_eq!(scene.token(&[]), scene.token(&[]));
    let bob = scene.rancher.add_user("bob");
    assert_has(&scene.person.login(&scene.rancher, &bob).stderr, "cannot be written");

    // The daemon that has the new login is kept when the home can be written again.
    fs::remove_file(obstacle).unwrap();
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, bob.name);
    scene.stop_daemon();
    assert_no_secret_in(&scene, &temporary);
    assert_eq!(scene.rancher.token(&scene.token(&["--cluster=new"])).unwrap().user, "ann");
}

#[test]
fn a_store_that_the_last_release_left_in_the_temporary_folder_moves_to_memory() {
    let (scene, temporary) = scene_with_temporary_folder();
    let scene = scene.logged_in();
    let token = scene.token(&[]);
    scene.stop_daemon();
    make_unwritable(&scene.person);
    scene.token(&[]);
    scene.stop_daemon();
    let root = fs::read_dir(&temporary).unwrap().next().unwrap().unwrap().path();
    let store = "store/store.json";
    fs::rename(scene.person.kubecred_home().join(store), root.join(store)).unwrap();
    assert_eq!(scene.token(&[]), token);
    assert_no_secret_in(&scene, &temporary);
}

#[test]
fn a_lack_of_descriptors_starts_no_daemon_in_the_temporary_folder() {
    let (scene, temporary) = scene_with_temporary_folder();
    let scene = scene.logged_in();
    let mut errors = String::new();
    for limit in 4..=8 {
        scene.stop_daemon();
        let script = format!("ulimit -n {limit}; exec kubecred status");
        errors += &scene.person.run("sh", &["-c", &script]).stderr;
    }
    assert_has(&errors, "Too many open files");
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
    scene.token(&[]);
}

#[test]
fn with_no_daemon_a_login_that_a_call_prompts_for_is_not_written_to_the_temporary_folder() {
    let (mut scene, temporary) = scene_with_temporary_folder();
    make_unwritable(&scene.person);
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let mut terminal = call_on_terminal(&scene, &[]);
    terminal.expect("Username: ");
    terminal.send_line("ann");
    terminal.expect("Password for ann: ");
    terminal.send_line(&scene.ann.password);
    let lease = terminal.wait().success().token();
    assert_no_secret_in(&scene, &temporary);
    let live: Vec<_> = scene.rancher.live_tokens().into_iter().map(|token| token.bearer).collect();
    assert_eq!(live, [lease]);
}
