//! Finding the variables that an exec entry's `env` may have set.
//!
//! A client does not tell its plugin which variables came from the entry, or which file the entry
//! is in. So the names are taken from the kubeconfig that the client reads by default. Its text is
//! searched and not parsed, which is quick. An extra name can only cause an extra plugin run.

use std::collections::BTreeSet;
use std::fs;

use kubecred_protocol::variables;

use super::call::Call;
use super::files;

/// Each word that follows the word `name` in the default kubeconfig.
pub fn names_in_kubeconfig(call: &Call<'_>) -> BTreeSet<String> {
    let is_listed = call.variable(variables::KUBECONFIG).is_some();
    let place = if is_listed { "$KUBECONFIG" } else { "~/.kube/config" };
    let mut names = BTreeSet::new();
    // Reading a pipe would take the data from the client.
    for path in files::paths_at(place, call).iter().flatten().filter(|path| path.is_file()) {
        let mut bytes = fs::read(path).unwrap_or_default();
        // Without its zero bytes, a name in UTF-16 reads as it does in UTF-8.
        bytes.retain(|byte| *byte != 0);
        let text = String::from_utf8_lossy(&bytes);
        for (start, key) in text.match_indices("name") {
            let is_separator = |it: char| !it.is_alphanumeric() && !"_-.".contains(it);
            let mut words = text[start + key.len()..].split(is_separator);
            names.extend(words.find(|word| !word.is_empty()).map(str::to_owned));
        }
    }
    names
}
