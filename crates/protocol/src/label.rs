//! How logins and leases are named to people, and selected by those names.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::printable;

/// Facts about a login or lease that its source wants shown in `status`. Never secret.
pub type Details = BTreeMap<String, String>;

/// The name of a login or lease in `status`, logs and `logout`. Unlike a key, it need not be
/// unique. It is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label {
    pub source: String,
    pub server: String,
    pub account: String,
    /// What a lease is for, such as a cluster or an audience. Empty for a login.
    pub scope: String,
}

impl Label {
    /// The label of the login that a lease with this label is made from.
    pub fn without_scope(&self) -> Self {
        Self { scope: String::new(), ..self.clone() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.source, &self.server, &self.account, &self.scope].map(String::as_str);
        f.write_str(&printable(parts.join(" ").trim_end()))
    }
}

/// A filter on labels. A field that is `None` matches every label.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub source: Option<String>,
    pub server: Option<String>,
    pub account: Option<String>,
    pub scope: Option<String>,
}

impl Selection {
    pub fn matches(&self, label: &Label) -> bool {
        let allows = |filter: &Option<String>, part| filter.as_ref().is_none_or(|it| it == part);
        allows(&self.source, &label.source)
            && allows(&self.server, &label.server)
            && allows(&self.account, &label.account)
            && allows(&self.scope, &label.scope)
    }
}
