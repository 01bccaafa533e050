//! Working out how far a key rotation has come, and the role of each key in it.

use kubecred_protocol::{Error, Result};
use serde::Serialize;

use super::history::KeyHistory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Only one key is known.
    Steady,
    /// A new key is accepted, but does not sign yet.
    Staged,
    /// The new key signs, and the old one is still accepted.
    Overlap,
    /// The old key has been removed.
    Complete,
    /// Either staged or overlap: nothing shows which of the accepted keys is older.
    Undetermined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyRole {
    Signer,
    New,
    Old,
    Unknown,
}

/// What is known of a cluster's keys. Each key is named by its id.
pub struct Rotation {
    /// The key that signs new tokens.
    pub signer: String,
    /// `None` if the cluster's key set cannot be read.
    pub accepted: Option<Vec<String>>,
    pub history: KeyHistory,
    /// The value of `--old-key`.
    pub old_key_prefix: Option<String>,
}

impl Rotation {
    /// Every key that the cluster is known to have had.
    pub fn known_keys(&self) -> impl Iterator<Item = &String> {
        let earlier =
            self.history.signers.iter().chain(self.history.first_accepted.iter().flatten());
        earlier.chain(self.accepted.iter().flatten()).chain([&self.signer])
    }

    /// Without this check, a mistyped `--old-key` would be taken for a key that has been removed.
    pub fn require_known_old_key(&self) -> Result<()> {
        match &self.old_key_prefix {
            Some(prefix) if !self.known_keys().any(|key| self.matches_old_key_flag(key)) => {
                Err(Error::permanent(format!(
                    "--old-key {prefix} matches no key that this cluster is known to have had"
                ))
                .hint("run `kubecred keys status` without it to see the ids"))
            }
            _ => Ok(()),
        }
    }

    pub fn role(&self, key: &str) -> KeyRole {
        if key == self.signer {
            KeyRole::Signer
        } else if self.matches_old_key_flag(&self.signer) {
            KeyRole::New
        } else if self.matches_old_key_flag(key) || self.history.signers.contains(key) {
            KeyRole::Old
        } else if self.history.first_accepted.as_ref().is_some_and(|first| !first.contains(key)) {
            KeyRole::New
        } else {
            KeyRole::Unknown
        }
    }

    pub fn phase(&self) -> Phase {
        let has_old_key = self.history.signers.iter().any(|key| self.role(key) == KeyRole::Old)
            || self.old_key_prefix.is_some() && !self.matches_old_key_flag(&self.signer);
        let accepts = |role| self.accepted.iter().flatten().any(|key| self.role(key) == role);
        if accepts(KeyRole::New) {
            Phase::Staged
        } else if accepts(KeyRole::Old) || has_old_key && self.accepted.is_none() {
            Phase::Overlap
        } else if accepts(KeyRole::Unknown) {
            Phase::Undetermined
        } else if has_old_key {
            Phase::Complete
        } else {
            Phase::Steady
        }
    }

    /// Whether `--old-key` names this key.
    pub fn matches_old_key_flag(&self, key: &str) -> bool {
        self.old_key_prefix.as_ref().is_some_and(|prefix| key.starts_with(prefix))
    }

    /// Whether a token signed with this key needs replacing. A very old token has no key id, and is
    /// assumed to need replacing while both keys are accepted.
    pub fn is_stale(&self, key: Option<&str>) -> bool {
        key.map_or(self.phase() == Phase::Overlap, |key| key != self.signer)
    }

    pub fn is_removed(&self, key: &str) -> bool {
        key != self.signer
            && self.accepted.as_ref().is_some_and(|all| !all.iter().any(|it| it == key))
    }
}

/// Enough of a key's id to tell it from another.
pub fn short_id(key: &str) -> String {
    key.chars().take(12).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each key is one character.
    fn rotation(signer: char, accepted: &str, first: &str, seen: &str, old: &str) -> Rotation {
        let set = |keys: &str| keys.chars().map(String::from).collect();
        Rotation {
            signer: signer.into(),
            accepted: (!accepted.is_empty()).then(|| accepted.chars().map(String::from).collect()),
            history: KeyHistory { first_accepted: Some(set(first)), signers: set(seen) },
            old_key_prefix: (!old.is_empty()).then(|| old.into()),
        }
    }

    fn phase(signer: char, accepted: &str, first: &str, seen: &str, old: &str) -> Phase {
        let rotation = rotation(signer, accepted, first, seen, old);
        rotation.require_known_old_key().unwrap();
        rotation.phase()
    }

    #[test]
    fn two_rotations_watched_from_the_start() {
        assert_eq!(phase('1', "1", "1", "1", ""), Phase::Steady);
        assert_eq!(phase('1', "12", "1", "1", ""), Phase::Staged);
        assert_eq!(phase('2', "12", "1", "12", ""), Phase::Overlap);
        assert_eq!(phase('2', "2", "1", "12", ""), Phase::Complete);
        assert_eq!(phase('2', "23", "1", "12", ""), Phase::Staged);
        assert_eq!(phase('3', "23", "1", "123", ""), Phase::Overlap);
    }

    #[test]
    fn two_keys_on_the_first_run_leave_the_phase_undetermined() {
        assert_eq!(phase('1', "12", "12", "1", ""), Phase::Undetermined);
        assert_eq!(phase('2', "12", "12", "2", ""), Phase::Undetermined);
    }

    #[test]
    fn naming_the_old_key_determines_the_phase() {
        assert_eq!(phase('1', "12", "12", "1", "1"), Phase::Staged);
        assert_eq!(phase('2', "12", "12", "2", "1"), Phase::Overlap);
        assert_eq!(phase('2', "2", "12", "2", "1"), Phase::Complete);
    }

    #[test]
    fn a_mistyped_old_key_does_not_make_a_rotation_complete() {
        for accepted in ["", "1", "12"] {
            assert!(rotation('1', accepted, accepted, "1", "x").require_known_old_key().is_err());
        }
    }

    #[test]
    fn without_the_key_set_a_change_of_signer_still_shows() {
        assert_eq!(phase('1', "", "", "1", ""), Phase::Steady);
        assert_eq!(phase('2', "", "", "12", ""), Phase::Overlap);
    }
}
