//! Lists of files, locks, modes and links.

use std::ffi::OsStr;
use std::path::Path;
use std::{env, fs, thread};

use kubecred_kubeconfig::{Error, FileList, Kubeconfig, Section, Transaction};
use tempfile::TempDir;

use crate::{SAMPLE, Scratch, add_user, token_to_exec};

fn list(folder: &Path, names: &[&str]) -> FileList {
    FileList::new(Some(&env::join_paths(names).unwrap()), None, folder).unwrap()
}

#[test]
fn the_list_follows_kubectl() {
    let scratch = Scratch::new("");
    let folder = scratch.folder.path();
    let files = list(folder, &["", "a", "config", "a", "b"]);
    assert_eq!(files.paths(), ["a", "config", "b"].map(|name| folder.join(name)));
    assert_eq!(files.destination(), scratch.path);
    assert_eq!(list(folder, &["a", "b"]).destination(), folder.join("b"));
    let default = FileList::new(Some(OsStr::new("")), Some(folder), folder).unwrap();
    assert_eq!(default.paths(), [folder.join(".kube/config")]);
    assert!(matches!(FileList::new(None, None, folder), Err(Error::NoHome)));
}

#[test]
fn the_first_definition_wins_and_is_the_one_edited() {
    let scratch = Scratch::new("users:\n- name: other\n  user: {token: first}\n");
    let second = scratch.folder.path().join("second");
    fs::write(&second, SAMPLE).unwrap();
    let files = list(scratch.folder.path(), &["missing", "config", "second"]);
    let config = Kubeconfig::load(&files).unwrap();
    assert_eq!(config.users["other"].file, scratch.path);
    assert_eq!(config.users["other"].exec, None);
    assert_eq!(config.resolve(None).unwrap().cluster.file, second);

    let mut edit = Transaction::begin(&files).unwrap();
    token_to_exec(&mut edit, "生產");
    add_user(&mut edit, "new");
    edit.set_current_context("mine");
    assert_eq!(edit.commit().unwrap(), [scratch.path.clone(), second.clone()]);
    let config = Kubeconfig::load(&files).unwrap();
    assert_eq!((&config.users["生產"].file, &config.users["生產"].token), (&second, &None));
    assert_eq!(config.users["new"].file, scratch.path);
    assert_eq!(config.current_context.as_deref(), Some("mine"));
    assert_eq!(scratch.file_count(), 2);

    let mut edit = Transaction::begin(&files).unwrap();
    edit.unset_current_context();
    edit.commit().unwrap();
    assert_eq!(Kubeconfig::load(&files).unwrap().current_context, None);
}

#[test]
fn a_held_lock_stops_an_edit_but_not_a_dry_run() {
    let scratch = Scratch::new(SAMPLE);
    let lock = scratch.folder.path().join("config.lock");
    fs::write(&lock, "").unwrap();
    assert!(Transaction::begin(&scratch.files).unwrap_err().to_string().contains("config.lock"));
    assert!(Transaction::dry_run(&scratch.files).is_ok());
    assert!(lock.exists());
}

#[test]
fn the_lock_is_released_when_reading_fails() {
    let scratch = Scratch::new("users: [");
    assert!(matches!(Transaction::begin(&scratch.files), Err(Error::Syntax { .. })));
    assert_eq!(scratch.file_count(), 1);
}

#[test]
fn concurrent_edits_all_land() {
    let scratch = &Scratch::new("");
    thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            scope.spawn(move || {
                let mut edit = loop {
                    match Transaction::begin(&scratch.files) {
                        Err(Error::Locked { .. }) => {}
                        result => break result.unwrap(),
                    }
                };
                add_user(&mut edit, name);
                edit.commit().unwrap();
            });
        }
    });
    assert_eq!(scratch.load().users.len(), 4);
}

#[test]
fn an_editors_save_is_not_overwritten() {
    let scratch = Scratch::new(SAMPLE);
    let mut edit = Transaction::begin(&scratch.files).unwrap();
    edit.remove(Section::Users, "other");
    fs::write(&scratch.path, "# mine").unwrap();
    assert!(matches!(edit.commit(), Err(Error::NotSaved { .. })));
    assert_eq!(scratch.text(), "# mine");
}

#[test]
fn the_backup_of_an_interrupted_edit_is_named_and_kept() {
    let scratch = Scratch::new("users: [");
    let backup = scratch.folder.path().join("config.kubecred-backup");
    fs::write(&backup, SAMPLE).unwrap();
    let error = Transaction::begin(&scratch.files).unwrap_err();
    assert!(error.cause().ends_with("config.kubecred-backup"), "{error}");
    assert_eq!(fs::read_to_string(backup).unwrap(), SAMPLE);
}

#[test]
fn a_dry_run_creates_nothing() {
    let home = TempDir::new().unwrap();
    let files = FileList::new(None, Some(home.path()), home.path()).unwrap();
    let mut edit = Transaction::dry_run(&files).unwrap();
    add_user(&mut edit, "a");
    let change = edit.changes().unwrap().remove(0);
    assert!(change.is_new && change.diff.contains("+- name: \"a\"\n"));
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    fn add_and_commit(files: &FileList) -> Result<usize, Error> {
        let mut edit = Transaction::begin(files)?;
        add_user(&mut edit, "new");
        Ok(edit.commit()?.len())
    }

    #[test]
    fn new_files_are_private() {
        let home = TempDir::new().unwrap();
        let files = FileList::new(None, Some(home.path()), home.path()).unwrap();
        add_and_commit(&files).unwrap();
        assert_eq!(mode(&home.path().join(".kube")), 0o700);
        assert_eq!(mode(files.destination()), 0o600);
    }

    #[test]
    fn links_and_modes_survive() {
        let scratch = Scratch::new(SAMPLE);
        let folder = scratch.folder.path();
        fs::set_permissions(&scratch.path, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("config", folder.join("link")).unwrap();
        assert_eq!(add_and_commit(&list(folder, &["link", "config"])).unwrap(), 1);
        assert!(folder.join("link").is_symlink() && scratch.load().users.contains_key("new"));
        assert_eq!(mode(&scratch.path), 0o640);

        symlink("later/config", folder.join("dangling")).unwrap();
        add_and_commit(&list(folder, &["dangling"])).unwrap();
        assert!(folder.join("later/config").is_file());
    }

    #[test]
    fn a_hard_link_follows_a_file_that_grows_and_shrinks() {
        let scratch = Scratch::new(SAMPLE);
        let other_name = scratch.folder.path().join("other");
        fs::hard_link(&scratch.path, &other_name).unwrap();
        add_and_commit(&scratch.files).unwrap();
        assert!(scratch.load().users.contains_key("new"));
        assert_eq!(fs::read_to_string(&other_name).unwrap(), scratch.text());
        scratch.edit(|edit| edit.remove(Section::Users, "new"));
        assert_eq!(fs::read_to_string(&other_name).unwrap(), SAMPLE);
        assert_eq!(scratch.file_count(), 2);
    }

    #[test]
    fn a_read_only_file_is_left_alone() {
        let scratch = Scratch::new(SAMPLE);
        fs::set_permissions(&scratch.path, fs::Permissions::from_mode(0o400)).unwrap();
        assert!(add_and_commit(&scratch.files).unwrap_err().to_string().contains("read-only"));
        assert_eq!(scratch.text(), SAMPLE);
    }
}
