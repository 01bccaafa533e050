//! What commands do with the store's folder without owning the store.

use std::fs;
use std::path::Path;

use kubecred_protocol::{Component, Error, LoginEnd, Paths, Result, StoreKind};

use super::file::{WARNING, read_only_store};
use super::keyring::end_pause;
use super::login_ends;
use super::reading::{StoreFiles, has_store};
use super::sealer::{Sealer, requested_store};

/// Fails if a new daemon could not open the store. A locked keyring may show its dialog.
pub fn check_store_opens(paths: &Paths) -> Result<()> {
    let check = || {
        if requested_store()? == Some(StoreKind::Memory) {
            return Ok(());
        }
        let own_folder = paths.store();
        let files = StoreFiles::read(read_only_store(paths).unwrap_or(&own_folder), &own_folder)?;
        if files.key.is_none() && !paths.is_temporary() {
            Sealer::for_store(&own_folder)?;
        }
        Ok(())
    };
    check().map_err(|error: Error| error.component(Component::Store))
}

/// The warning that an unreadable store was renamed. Only the first caller gets it.
pub fn take_store_warning(paths: &Paths) -> Option<String> {
    let path = paths.store().join(WARNING);
    let warning = fs::read_to_string(&path).ok()?;
    let _ = fs::remove_file(path);
    Some(warning)
}

/// Lets the keyring show its dialog again. This is for commands that a person types.
pub fn end_keyring_pause(paths: &Paths) {
    end_pause(&paths.store());
}

/// The ends as they were last saved. `None` if there is a store but no readable list, as in a store
/// that only release 0.1.0 has written.
pub fn saved_login_ends(paths: &Paths) -> Option<Vec<LoginEnd>> {
    let folder = paths.read_only_store().map_or_else(|| paths.store(), Path::to_owned);
    if !has_store(&folder) {
        return Some(Vec::new());
    }
    serde_json::from_slice(&fs::read(folder.join(login_ends::FILE)).ok()?).ok()
}
