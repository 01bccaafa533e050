//! The local folder of an export, in which only the export's own files are replaced or removed.
//!
//! A manifest in the folder has the name and a digest of everything that has been written, and is
//! locked while the export runs. So the files of an export that was killed can be told from the
//! user's, even if the user has since put another file under one of the names.
//!
//! The manifest may be deleted, so the folder itself is locked too. An export that has neither lock
//! touches nothing at that path, which another export may since have used for another receiver.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_kubeconfig::{Kubeconfig, PemSource, User};
use kubecred_os::{
    FileLock, Refusal, create_private_folder, remove_temporary_files, write_atomically,
};
use kubecred_protocol::{Error, Key, Result};
use kubecred_sources::input;
use tempfile::TempDir;

use super::files::{File, KUBECONFIG_FILE, with_tokens};
use super::writer::Destination;
use crate::supervisor::temporary_folder;

const MANIFEST: &str = ".kubecred-export";
/// Time for an export that has just ended to release the manifest's lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it removes the export's files. A folder that the user named stays, because a container
/// that has it mounted would not see a new folder of the same name.
pub struct Folder {
    path: PathBuf,
    manifest: FileLock,
    /// The lock on the folder itself. `None` where a folder cannot be locked, as on Windows.
    lock: Option<FileLock>,
    /// The digests of each file's contents, past and present.
    digests: BTreeMap<String, BTreeSet<String>>,
    /// This field is last, so that the manifest is closed before the folder is removed.
    _temporary: Option<TempDir>,
}

impl Folder {
    pub fn temporary() -> Result<Self> {
        let temporary = temporary_folder("kubecred-export-")?;
        let path = temporary.path().to_owned();
        Self::open(&path, Some(temporary))
    }

    /// Creates the folder if it is missing, and takes over the files of an export that was killed.
    pub fn claim(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|it| folder_error("use", path, &it))?;
        if !path.is_dir() {
            create_private_folder(&path).map_err(|it| folder_error("create", &path, &it))?;
        }
        Self::open(&path, None)
    }

    /// Removes the files of an export that was killed, unless another export has taken them over.
    pub fn remove_abandoned_files(path: &Path) {
        if path.join(MANIFEST).exists() {
            drop(Self::open(path, None));
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open(path: &Path, temporary: Option<TempDir>) -> Result<Self> {
        let lock = match FileLock::acquire_folder(path, LOCK_TIMEOUT) {
            Ok(Some(lock)) => Some(lock),
            Ok(None) => return Err(in_use(path)),
            Err(_) => None,
        };
        let manifest = lock_manifest(path)?;
        let mut text = String::new();
        manifest.file().read_to_string(&mut text).map_err(|it| folder_error("use", path, &it))?;
        let mut digests = BTreeMap::<_, BTreeSet<_>>::new();
        // Whoever has the folder mounted can edit the manifest, so ignore names that are paths.
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        for (digest, name) in lines.filter(|(_, name)| !name.contains(['/', '\\', ':'])) {
            digests.entry(name.to_owned()).or_default().insert(digest.to_owned());
        }
        let folder = Self { path: path.to_owned(), manifest, lock, digests, _temporary: temporary };
        folder.remove_own_files();
        Ok(folder)
    }

    fn has_manifest(&self) -> bool {
        !self.manifest.is_deleted()
    }

    /// Whether the folder at the path has been this export's without a break.
    fn is_held(&self) -> bool {
        self.has_manifest() || self.lock.as_ref().is_some_and(|lock| !lock.is_deleted())
    }

    /// Replaces a manifest that was deleted, as by a cleaner of `/tmp`.
    fn restore_manifest(&mut self) -> Result<()> {
        let manifest = lock_manifest(&self.path)?;
        for (name, digests) in &self.digests {
            for digest in digests {
                append_digest(&manifest, digest, name)
                    .map_err(|error| folder_error("write", &self.path, &error))?;
            }
        }
        self.manifest = manifest;
        Ok(())
    }

    fn remove_own_files(&self) {
        if !self.is_held() || self.digests.is_empty() {
            return;
        }
        remove_temporary_files(&self.path);
        for name in self.digests.keys().filter(|name| self.is_own(name)) {
            let _ = fs::remove_file(self.path.join(name));
        }
    }

    fn is_own(&self, name: &str) -> bool {
        let path = self.path.join(name);
        let digests = self.digests.get(name).filter(|_| !path.is_symlink());
        let Some((digests, text)) = digests.zip(input::read_file(&path, "the file").ok()) else {
            return false;
        };
        digests.contains(&digest(text.expose()))
            || name == KUBECONFIG_FILE && self.has_only_exported_users(text.expose(), &path)
    }

    /// Recognises the export's kubeconfig with new tokens, or after kubectl has edited it.
    fn has_only_exported_users(&self, text: &str, path: &Path) -> bool {
        let is_exported = |user: &User| {
            let key_file = match &user.client_key {
                Some(PemSource::File(path)) => Some(path),
                _ => None,
            };
            let file = user.token_file.as_ref().or(key_file);
            let name = file.and_then(|file| file.strip_prefix(&self.path).ok()?.to_str());
            name.is_some_and(|name| self.digests.contains_key(name))
        };
        let users = Kubeconfig::parse(text, path).map(|config| config.users).unwrap_or_default();
        !users.is_empty() && users.values().all(is_exported)
    }
}

impl Destination for Folder {
    fn write(&mut self, files: &[&File]) -> Result<()> {
        if !self.is_held() {
            let message = format!(
                "{} was deleted, so this export no longer writes there",
                self.path.display()
            );
            return Err(Error::permanent(message).hint("start the export again"));
        }
        if !self.has_manifest() {
            self.restore_manifest()?;
        }
        for File { name, .. } in files {
            let path = self.path.join(name);
            if path.symlink_metadata().is_ok() && !self.is_own(name) {
                let message =
                    format!("{} exists, and this export did not write it", path.display());
                return Err(Error::permanent(message).hint("move it away, or give another --dir"));
            }
        }
        for File { name, contents } in files {
            let (path, digest) = (self.path.join(name), digest(contents.expose()));
            append_digest(&self.manifest, &digest, name)
                .and_then(|()| write_atomically(&path, contents.expose().as_bytes()))
                .map_err(|error| folder_error("write", &path, &error))?;
            self.digests.entry(name.clone()).or_default().insert(digest);
        }
        Ok(())
    }

    fn copy_tokens_to_kubeconfig(&mut self, token_files: &[File]) -> Result<()> {
        let path = self.path.join(KUBECONFIG_FILE);
        if !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return Ok(());
        }
        let old = input::read_file(&path, "the exported kubeconfig")?;
        let new = with_tokens(old.expose(), token_files);
        if new == old {
            return Ok(());
        }
        write_atomically(&path, new.expose().as_bytes())
            .map_err(|error| folder_error("write", &path, &error))
    }

    /// A deleted manifest counts too, because the next write restores it.
    fn is_deleted(&self, file: &File) -> bool {
        [file.name.as_str(), MANIFEST].iter().any(|name| {
            let found = self.path.join(name).symlink_metadata();
            found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.remove_own_files();
        if self.has_manifest() {
            let _ = fs::remove_file(self.path.join(MANIFEST));
        }
    }
}

fn lock_manifest(folder: &Path) -> Result<FileLock> {
    let path = folder.join(MANIFEST);
    let failed = |error| folder_error("write", &path, &error);
    if path.symlink_metadata().is_ok_and(|manifest| !manifest.is_file()) {
        return Err(failed(io::Error::other("it is not a regular file")));
    }
    FileLock::acquire(&path, LOCK_TIMEOUT).map_err(failed)?.ok_or_else(|| in_use(folder))
}

fn in_use(folder: &Path) -> Error {
    Error::permanent(format!("another export is using {}", folder.display()))
        .hint("end that export, or give another --dir")
}

fn append_digest(manifest: &FileLock, digest: &str, name: &str) -> io::Result<()> {
    manifest.file().write_all(format!("{digest} {name}\n").as_bytes())
}

fn digest(contents: &str) -> String {
    Key::builder("exported file").part(contents).finish().prefix()
}

fn folder_error(action: &str, path: &Path, cause: &io::Error) -> Error {
    let hint = match Refusal::of(cause) {
        Some(Refusal::NotPrivate) => "give --dir a folder that only you can read",
        _ => "give --dir a folder that you can write",
    };
    Error::permanent(format!("cannot {action} {}: {cause}", path.display())).hint(hint)
}
