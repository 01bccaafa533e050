//! The contents of `store.sealed`.
//!
//! AES-GCM needs a whole text in memory, and thousands of leases are megabytes of text. So leases
//! are sealed in parts, each of which is written before the next is encoded.

use std::io;
use std::path::Path;

use serde::ser::{Error, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};
use zeroize::Zeroizing;

use super::format::{Contents, write_versioned};
use super::seal::{Sealed, SealingKey};

/// A lease is about a kilobyte of text.
const LEASES_IN_PART: usize = 500;

/// `P` is a list when the store is read, and [`LeaseParts`] when it is written.
#[derive(Serialize, Deserialize)]
pub struct SealedStore<P = Vec<Sealed>> {
    /// The store's [`Contents`], with the first part of its leases.
    #[serde(flatten)]
    pub main: Sealed,
    #[serde(default)]
    more_leases: P,
}

impl SealedStore {
    /// `None` if any part is damaged.
    pub fn open(&self, key: &SealingKey) -> Option<Contents> {
        let mut contents: Contents = serde_json::from_slice(&key.open(&self.main)?).ok()?;
        for part in &self.more_leases {
            contents.lifecycle.leases.append(&mut serde_json::from_slice(&key.open(part)?).ok()?);
        }
        Some(contents)
    }
}

pub fn write(path: &Path, key: &SealingKey, mut contents: Contents) -> io::Result<()> {
    let leases = &mut contents.lifecycle.leases;
    let later_leases = leases.split_off(LEASES_IN_PART.min(leases.len()));
    let main = seal(key, &contents)?;
    let more_leases = LeaseParts { key, leases: later_leases };
    write_versioned(path, &SealedStore { main, more_leases })
}

/// Seals each part when the serialiser reaches it.
struct LeaseParts<'a, L> {
    key: &'a SealingKey,
    leases: Vec<L>,
}

impl<L: Serialize> Serialize for LeaseParts<'_, L> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut parts = to.serialize_seq(None)?;
        for leases in self.leases.chunks(LEASES_IN_PART) {
            parts.serialize_element(&seal(self.key, &leases).map_err(Error::custom)?)?;
        }
        parts.end()
    }
}

fn seal(key: &SealingKey, value: &impl Serialize) -> io::Result<Sealed> {
    key.seal(Zeroizing::new(serde_json::to_vec(value)?))
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use kubecred_lifecycle::Snapshot;
    use kubecred_protocol::{Key, Label};
    use serde_json::json;

    use super::*;
    use crate::store::format::Versioned;

    fn key(byte: u8) -> SealingKey {
        SealingKey::new("id", &BASE64_STANDARD.encode([byte; 32])).unwrap()
    }

    fn contents(leases: usize) -> Contents {
        let mut lifecycle = Snapshot::default();
        for number in 0..leases {
            let key = Key::builder("lease").part(number.to_string()).finish();
            let entry = json!({"label": Label::default(), "last_used": number});
            lifecycle.leases.push((key, serde_json::from_value(entry).unwrap()));
        }
        Contents { salt: Key([7; 32]), lifecycle, failures: Vec::new() }
    }

    fn written(leases: usize) -> SealedStore {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        write(&path, &key(1), contents(leases)).unwrap();
        let file: Versioned<_> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        file.contents
    }

    #[test]
    fn every_lease_is_read_back_whatever_the_number_of_parts() {
        for (leases, more_parts) in [(0, 0), (500, 0), (501, 1), (1200, 2)] {
            let store = written(leases);
            assert_eq!(store.more_leases.len(), more_parts);
            assert_eq!(json!(store.open(&key(1)).unwrap()), json!(contents(leases)));
        }
    }

    #[test]
    fn a_part_that_does_not_open_makes_the_store_damaged() {
        let mut store = written(501);
        store.more_leases[0] = seal(&key(2), &json!([])).unwrap();
        assert!(store.open(&key(1)).is_none());
    }
}
