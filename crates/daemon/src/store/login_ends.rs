//! A small file beside the store that says when each person's login ends.
//!
//! `status --short` reads it while no daemon runs. Opening the store itself would be too slow for a
//! shell prompt, and could open the keyring's dialog. The file holds no secret and no name.

use std::fs;
use std::path::Path;

use kubecred_os::write_atomically;
use kubecred_protocol::LoginEnd;

pub const FILE: &str = "login-ends.json";

/// A failure is only logged, because nothing but a shell prompt depends on the file.
pub fn write(folder: &Path, ends: &[LoginEnd]) {
    let path = folder.join(FILE);
    let text = serde_json::json!(ends).to_string();
    if fs::read_to_string(&path).is_ok_and(|saved| saved == text) {
        return;
    }
    if let Err(error) = write_atomically(&path, text.as_bytes()) {
        tracing::warn!("cannot save {}: {error}", path.display());
    }
}
