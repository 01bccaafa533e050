//! The released commits, and the folder of fixtures that each one wrote.

use std::fs;
use std::path::Path;

use kubecred_testbed::desktop::{start_bus, start_keyring};
use kubecred_testbed::{Person, Running};
use serde_json::Value;

pub const KEYRING_PASSWORD: &str = "open sesame";
pub const KEYRING_FILE: &str = ".local/share/keyrings/login.keyring";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Release {
    folder: &'static str,
}

impl Release {
    /// Commit eea6d17.
    pub const FIRST: Self = Self { folder: "fixtures" };
    /// Commit b265692.
    pub const SECOND: Self = Self { folder: "fixtures/b265692" };

    /// Every release. Each is printed as its turn comes, so that a failed test names it.
    pub fn all() -> impl Iterator<Item = Self> {
        #[expect(clippy::print_stdout, reason = "the test harness shows it only after a failure")]
        [Self::FIRST, Self::SECOND].into_iter().inspect(|release| println!("{}:", release.folder))
    }

    pub fn bytes(self, name: &str) -> Vec<u8> {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released");
        fs::read(tests.join(self.folder).join(name)).unwrap()
    }

    pub fn text(self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// Gives the person the keyring that holds this release's key. Returns it and its bus.
    pub fn give_keyring(self, person: &mut Person) -> Option<[Running; 2]> {
        let bus = start_bus(person)?;
        person.unset_env("KUBECRED_STORE");
        person.write(KEYRING_FILE, self.bytes("login.keyring"));
        Some([start_keyring(person, Some(KEYRING_PASSWORD)), bus])
    }
}
