//! What earlier looks at a cluster have shown. One look cannot tell a key that is yet to sign
//! from one that has stopped.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use kubecred_protocol::{Key, Problem};
use serde::{Deserialize, Serialize};

use crate::{client, output};

/// Key ids only, which are public.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The keys that were accepted at the first look. Any other arrived since.
    pub first_accepted: Option<BTreeSet<String>>,
    /// The keys known to have signed a token.
    pub signers: BTreeSet<String>,
}

impl History {
    pub fn load(server: &str) -> Self {
        let stored = file_of(server).ok().and_then(|path| fs::read(path).ok());
        stored.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
    }

    /// Every key that the cluster is known to have had.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.signers.iter().chain(self.first_accepted.iter().flatten())
    }

    /// Adds one look to the cluster's file, and returns all that is known.
    pub fn update(server: &str, accepted: Option<&[String]>, signers: BTreeSet<String>) -> Self {
        let before = Self::load(server);
        let mut history = before.clone();
        history.signers.extend(signers);
        let accepted = accepted.map(|keys| keys.iter().cloned().collect());
        history.first_accepted = history.first_accepted.or(accepted);
        if history != before
            && let Err(problem) = file_of(server).and_then(|path| history.save(&path))
        {
            output::note(&format!("This look at the keys will not be remembered: {problem}"));
        }
        history
    }

    fn save(&self, path: &Path) -> Result<(), Problem> {
        let write = || -> std::io::Result<()> {
            let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            serde_json::to_writer(&file, self)?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(|it| Problem::lasting(format!("cannot write {}: {it}", path.display())))
    }
}

fn file_of(server: &str) -> Result<PathBuf, Problem> {
    let name = format!("keys-{}.json", Key::of("keys").and(server).finish().prefix());
    Ok(client::prepared_places()?.root().join(name))
}
