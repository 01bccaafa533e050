//! Which logins are guarded, and for which clusters. The serialised names are part of the store's
//! format.
//!
//! A guard is kept by the login's key and not in its entry, so it outlasts a renewal, a lapse and a
//! logout. Only a new login can change it.

use std::collections::{BTreeMap, BTreeSet};

use kubecred_protocol::{
    CLUSTER_ID_DETAIL, CLUSTER_NAME_DETAIL, Details, Key, Scope, matches_glob,
};
use serde::{Deserialize, Serialize};

use crate::clock::holds_no_time;
use crate::effects::{Effects, SaveUrgency};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guards {
    /// Set by `kubecred lock`, which guards every person's login as a whole.
    pub is_locked: bool,
    by_login: BTreeMap<Key, Guard>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Guard {
    /// Each matches a cluster's name or id.
    patterns: Vec<String>,
    /// The names under which each cluster id has been guarded, so that renaming a cluster does not
    /// remove its guard.
    guarded_names: BTreeMap<String, BTreeSet<String>>,
}

holds_no_time! { Guards }

impl Guards {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn patterns(&self, login: &Key) -> &[String] {
        self.by_login.get(login).map_or(&[], |guard| &guard.patterns)
    }

    /// No patterns remove the guard.
    pub fn set(&mut self, login: Key, patterns: Vec<String>) {
        if patterns.is_empty() {
            self.by_login.remove(&login);
        } else {
            self.by_login.entry(login).or_default().patterns = patterns;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.is_locked |= other.is_locked;
        self.by_login.extend(other.by_login);
    }

    /// Whether a person must approve a token of `login` with these `details`. A token that is not
    /// known to be confined to an unguarded cluster counts as one for a guarded cluster.
    pub fn covers(
        &mut self,
        login: Key,
        policy_patterns: &[&str],
        details: Option<&Details>,
        effects: &mut Effects,
    ) -> bool {
        let own_patterns = self.patterns(&login).iter().map(String::as_str);
        let patterns: Vec<_> = own_patterns.chain(policy_patterns.iter().copied()).collect();
        if patterns.is_empty() {
            return self.is_locked;
        }
        let Some(details) = details else { return true };
        let (Some(id), Some(name)) =
            (details.get(CLUSTER_ID_DETAIL), details.get(CLUSTER_NAME_DETAIL))
        else {
            return true;
        };
        let matches = |text: &String| {
            let text = text.to_lowercase();
            patterns.iter().any(|pattern| matches_glob(&pattern.to_lowercase(), &text))
        };
        let earlier_names = self.by_login.get(&login).and_then(|guard| guard.guarded_names.get(id));
        if matches(id) || earlier_names.into_iter().flatten().any(matches) {
            return true;
        }
        if matches(name) {
            let names = &mut self.by_login.entry(login).or_default().guarded_names;
            names.entry(id.clone()).or_default().insert(name.clone());
            effects.save(SaveUrgency::Soon);
            return true;
        }
        self.is_locked || Scope::of(details) != Scope::Holds
    }
}
