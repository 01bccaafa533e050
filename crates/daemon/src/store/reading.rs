//! Reading a folder's store files, without changing them.

use std::path::{Path, PathBuf};

use kubecred_protocol::{Result, StoreKind};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::format::{Contents, FORMAT, PLAIN, SEALED, Versioned, read_bytes};
use super::seal::SealingKey;
use super::sealed_store::SealedStore;
use super::sealer::requested_store;

const DAMAGED: &str = "it is damaged";

#[derive(Default)]
pub struct StoreFiles {
    /// There are two if a plain store was written while the keyring was not available.
    pub contents: Vec<Contents>,
    /// The key that opened the sealed file.
    pub key: Option<SealingKey>,
    /// The files that will never be readable, each with the reason.
    pub unreadable: Vec<(PathBuf, &'static str)>,
}

impl StoreFiles {
    /// `own_folder` is this process's store folder, in which a keyring's refusal is recorded.
    pub fn read(folder: &Path, own_folder: &Path) -> Result<Self> {
        let mut files = Self::default();
        if requested_store()? != Some(StoreKind::File) {
            files.read_sealed(folder.join(SEALED), own_folder)?;
        }
        let plain = files.read_file(&folder.join(PLAIN))?;
        files.contents.extend(plain);
        Ok(files)
    }

    fn read_sealed(&mut self, path: PathBuf, own_folder: &Path) -> Result<()> {
        let Some(sealed) = self.read_file::<SealedStore>(&path)? else { return Ok(()) };
        let Some(key) = SealingKey::find(own_folder, &sealed.main.key_id)? else {
            self.unreadable.push((path, "its key is not in the keyring"));
            return Ok(());
        };
        match sealed.open(&key) {
            Some(contents) => {
                self.contents.push(contents);
                self.key = Some(key);
            }
            None => self.unreadable.push((path, DAMAGED)),
        }
        Ok(())
    }

    fn read_file<T: DeserializeOwned>(&mut self, path: &Path) -> Result<Option<T>> {
        let Some(bytes) = read_bytes(path)? else { return Ok(None) };
        if let Ok(Versioned { format: FORMAT, contents }) = serde_json::from_slice(&bytes) {
            return Ok(Some(contents));
        }
        let any_format = serde_json::from_slice::<Versioned<Option<IgnoredAny>>>(&bytes);
        let is_newer = any_format.is_ok_and(|file| file.format > FORMAT);
        let reason = if is_newer { "a newer kubecred wrote it" } else { DAMAGED };
        self.unreadable.push((path.to_owned(), reason));
        Ok(None)
    }
}

pub fn has_store(folder: &Path) -> bool {
    [PLAIN, SEALED].iter().any(|name| folder.join(name).exists())
}
