//! Sealing the undo record of `kubeconfig convert`.
//!
//! The record has the tokens of the replaced entries, so it is sealed wherever the store is. This
//! crate does not look inside it.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use kubecred_os::{FileLock, write_atomically};
use kubecred_protocol::{Result, file_error};
use zeroize::Zeroizing;

use super::format::{read_bytes, write_versioned};
use super::seal::SealingKey;

pub const NAME: &str = "converted.json";
/// How a sealed record starts. A plain one has `steps` in place of `contents`.
pub const SEALED_START: &[u8] = br#"{"format":1,"contents":"#;

/// Seals a plain record in this folder, unless a command is using it.
pub fn seal_if_plain(folder: &Path, key: &SealingKey) -> Result<()> {
    if is_plain(folder)
        && let Some(_lock) = lock(folder, Duration::ZERO)?
        && is_plain(folder)
        && let Some(bytes) = read_bytes(&folder.join(NAME))?
    {
        write(folder, Some(key), bytes)?;
    }
    Ok(())
}

/// Whether there is a record, and it is not sealed.
pub fn is_plain(folder: &Path) -> bool {
    let mut start = [0; SEALED_START.len()];
    let read = File::open(folder.join(NAME)).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start != SEALED_START
}

pub fn lock(folder: &Path, timeout: Duration) -> Result<Option<FileLock>> {
    let path = folder.join("converted.lock");
    FileLock::acquire(&path, timeout).map_err(|error| file_error("lock", &path, &error))
}

pub fn write(folder: &Path, key: Option<&SealingKey>, bytes: Zeroizing<Vec<u8>>) -> Result<()> {
    let path = folder.join(NAME);
    let written = match key {
        Some(key) => key.seal(bytes).and_then(|sealed| write_versioned(&path, &sealed)),
        None => write_atomically(&path, &bytes),
    };
    written.map_err(|error| file_error("write", &path, &error))
}
