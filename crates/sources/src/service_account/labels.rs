//! What this source writes in labels and details, and `kubecred keys` reads. All of it is stored.

use kubecred_api::kubernetes::NamespacedName;
use kubecred_protocol::Details;
use serde::Serialize;

pub const NAME: &str = "service-account";

/// Where a token that kubecred did not make was read from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadFrom {
    File,
    Secret,
}

impl ReadFrom {
    pub fn from_details(details: &Details) -> Option<Self> {
        [Self::File, Self::Secret].into_iter().find(|origin| {
            let (key, value) = origin.to_detail();
            details.get(&key) == Some(&value)
        })
    }

    pub(super) fn to_detail(self) -> (String, String) {
        ("read_from".into(), if self == Self::File { "file" } else { "secret" }.into())
    }
}

/// The scope in the label of a lease that serves this Secret's token.
pub fn secret_scope(name: &NamespacedName) -> String {
    format!("Secret {name}")
}
