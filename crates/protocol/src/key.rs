use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A SHA-256 over everything that decides an identity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "hex")] pub [u8; 32]);

impl Key {
    /// Starts a key. `purpose` keeps keys of different kinds apart.
    pub fn of(purpose: &str) -> KeyBuilder {
        KeyBuilder(Sha256::new()).and(purpose)
    }

    /// Enough of the key to name a thing in a log.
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
    pub fn and(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    /// Adds a part that may be absent, which differs from its being empty.
    pub fn and_maybe(self, part: Option<impl AsRef<[u8]>>) -> Self {
        match part {
            Some(part) => self.and([1]).and(part),
            None => self.and([0]),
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
        let start = || Key::of("test");
        assert_ne!(start().and("ab").and("c").finish(), start().and("a").and("bc").finish());
        assert_ne!(start().and_maybe(Some("")).finish(), start().and_maybe(None::<&str>).finish());
    }
}
