//! The names of the store's files, their contents, and the version number around those.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use kubecred_lifecycle::Snapshot;
use kubecred_os::replace_file;
use kubecred_protocol::{FailureStatus, Key, Result, file_error};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

pub const FORMAT: u32 = 1;
pub const PLAIN: &str = "store.json";
pub const SEALED: &str = "store.sealed";

#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub format: u32,
    pub contents: T,
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// The salt of the slow hash for keys that are derived from a password.
    pub salt: Key,
    pub lifecycle: Snapshot,
    pub failures: Vec<FailureStatus>,
}

/// `None` if there is no such file.
pub fn read_bytes(path: &Path) -> Result<Option<Zeroizing<Vec<u8>>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(Zeroizing::new(bytes))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(file_error("read", path, &error)),
    }
}

/// Streamed, because thousands of leases are megabytes of text.
pub fn write_versioned(path: &Path, contents: &impl Serialize) -> io::Result<()> {
    replace_file(path, |file| {
        let mut writer = BufWriter::new(file);
        serde_json::to_writer(&mut writer, &Versioned { format: FORMAT, contents })?;
        writer.flush()
    })
}
