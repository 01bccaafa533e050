//! Where a rotation stands.

use kubecred_protocol::Problem;
use serde::Serialize;

use super::history::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// One key, and no other that we know of.
    Steady,
    /// A new key is accepted, but does not sign yet.
    Staged,
    /// The new key signs, and the old one is still accepted.
    Overlap,
    /// The old key is gone.
    Complete,
    /// Staged or overlap; nothing shows which.
    Undetermined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Signer,
    New,
    Old,
    Unknown,
}

pub struct Keys {
    pub signer: String,
    /// `None` if the cluster does not show them.
    pub accepted: Option<Vec<String>>,
    pub history: History,
    /// The start of the id that `--old-key` gave.
    pub named_old: Option<String>,
}

impl Keys {
    /// A mistyped `--old-key` would pass for a key that has gone. The history holds the signer,
    /// and the keys of all leases and Secrets.
    pub fn require_known_old(&self) -> Result<(), Problem> {
        let mut known = self.history.keys().chain(self.accepted.iter().flatten());
        match &self.named_old {
            Some(start) if !known.any(|key| self.is_named_old(key)) => Err(Problem::lasting(
                format!("--old-key {start} matches no key that this cluster is known to have had"),
            )
            .hint("run `kubecred keys status` without it to see the ids")),
            _ => Ok(()),
        }
    }

    pub fn role(&self, key: &str) -> Role {
        let first = self.history.first_accepted.as_ref();
        match () {
            () if key == self.signer => Role::Signer,
            () if self.is_named_old(&self.signer) => Role::New,
            () if self.is_named_old(key) || self.history.signers.contains(key) => Role::Old,
            () if first.is_some_and(|first| !first.contains(key)) => Role::New,
            () => Role::Unknown,
        }
    }

    pub fn phase(&self) -> Phase {
        let has_old = self.history.signers.iter().any(|key| self.role(key) == Role::Old)
            || self.named_old.is_some() && !self.is_named_old(&self.signer);
        let Some(accepted) = &self.accepted else {
            return if has_old { Phase::Overlap } else { Phase::Steady };
        };
        let accepts = |role| accepted.iter().any(|key| self.role(key) == role);
        match () {
            () if accepts(Role::New) => Phase::Staged,
            () if accepts(Role::Old) => Phase::Overlap,
            () if accepts(Role::Unknown) => Phase::Undetermined,
            () if has_old => Phase::Complete,
            () => Phase::Steady,
        }
    }

    pub fn is_named_old(&self, key: &str) -> bool {
        self.named_old.as_ref().is_some_and(|start| key.starts_with(start))
    }

    /// Whether a token signed with this key needs replacing. One too old to name its key does,
    /// unless only one key can have signed it.
    pub fn is_stale(&self, key: Option<&str>) -> bool {
        key.map_or(self.phase() == Phase::Overlap, |key| key != self.signer)
    }

    pub fn is_removed(&self, key: &str) -> bool {
        key != self.signer
            && self.accepted.as_ref().is_some_and(|all| all.iter().all(|it| it != key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each key is one character.
    fn keys(signer: char, accepted: &str, first: &str, seen: &str, old: &str) -> Keys {
        let set = |keys: &str| keys.chars().map(String::from).collect();
        Keys {
            signer: signer.into(),
            accepted: (!accepted.is_empty()).then(|| accepted.chars().map(String::from).collect()),
            history: History { first_accepted: Some(set(first)), signers: set(seen) },
            named_old: (!old.is_empty()).then(|| old.into()),
        }
    }

    fn phase(signer: char, accepted: &str, first: &str, seen: &str, old: &str) -> Phase {
        let keys = keys(signer, accepted, first, seen, old);
        keys.require_known_old().unwrap();
        keys.phase()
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
    fn a_first_look_at_two_keys_is_not_guessed_at() {
        assert_eq!(phase('1', "12", "12", "1", ""), Phase::Undetermined);
        assert_eq!(phase('2', "12", "12", "2", ""), Phase::Undetermined);
        assert_eq!(phase('1', "12", "12", "1", "1"), Phase::Staged);
        assert_eq!(phase('2', "12", "12", "2", "1"), Phase::Overlap);
        assert_eq!(phase('2', "2", "12", "2", "1"), Phase::Complete);
    }

    #[test]
    fn a_mistyped_old_key_does_not_make_a_rotation_complete() {
        for accepted in ["", "1", "12"] {
            assert!(keys('1', accepted, accepted, "1", "x").require_known_old().is_err());
        }
    }

    #[test]
    fn without_the_key_set_a_change_of_signer_still_shows() {
        assert_eq!(phase('1', "", "", "1", ""), Phase::Steady);
        assert_eq!(phase('2', "", "", "12", ""), Phase::Overlap);
    }
}
