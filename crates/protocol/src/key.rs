//! Keys that identify logins and leases: a SHA-256 over everything that decides an identity.
//!
//! Keys are stored, so the way in which each is derived is part of the store's format.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "hex")] pub [u8; 32]);

impl Key {
    /// Starts a key. Keys with different `purpose`s never collide.
    pub fn builder(purpose: &str) -> KeyBuilder {
        KeyBuilder(Sha256::new()).part(purpose)
    }

    /// The first 12 hex digits, for a log or a file name.
    pub fn prefix(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A key made from a password must not help anyone to guess it.
        f.write_str("<key>")
    }
}

#[derive(Clone)]
pub struct KeyBuilder(Sha256);

impl KeyBuilder {
    /// Adds one part, with its length, so that `ab`,`c` and `a`,`bc` differ.
    pub fn part(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    /// Adds an optional part. `None` and an empty part give different keys.
    pub fn optional_part(self, part: Option<impl AsRef<[u8]>>) -> Self {
        match part {
            Some(part) => self.part([1]).part(part),
            None => self.part([0]),
        }
    }

    pub fn finish(self) -> Key {
        Key(self.0.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_boundaries_and_absence_count() {
        let start = || Key::builder("test");
        assert_ne!(start().part("ab").part("c").finish(), start().part("a").part("bc").finish());
        assert_ne!(
            start().optional_part(Some("")).finish(),
            start().optional_part(None::<&str>).finish()
        );
    }
}
