//! The keys that earlier runs of `kubecred keys` saw on a cluster. A single run cannot tell a key
//! that will sign next from a key that has stopped signing.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use kubecred_console::output;
use kubecred_os::write_atomically;
use kubecred_protocol::{Key, Result, file_error};
use serde::{Deserialize, Serialize};

use crate::services::Services;

/// Stored in one file for each cluster. It holds only key ids, which are public.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyHistory {
    /// The keys that the cluster accepted on the first run. Any other key was added since.
    pub first_accepted: Option<BTreeSet<String>>,
    /// The keys that are known to have signed a token.
    pub signers: BTreeSet<String>,
}

impl KeyHistory {
    pub fn load(services: &dyn Services, server: &str) -> Self {
        let stored = history_path(services, server).ok().and_then(|path| fs::read(path).ok());
        stored.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
    }

    /// Adds what this run saw, and saves the history if that changed it.
    pub fn update(
        &mut self,
        services: &dyn Services,
        server: &str,
        accepted: Option<&[String]>,
        signers: BTreeSet<String>,
    ) {
        let before = self.clone();
        self.signers.extend(signers);
        if self.first_accepted.is_none() {
            self.first_accepted = accepted.map(|keys| keys.iter().cloned().collect());
        }
        if *self != before
            && let Err(error) = self.save(services, server)
        {
            output::message(&format!("These keys will not be remembered: {error}"));
        }
    }

    fn save(&self, services: &dyn Services, server: &str) -> Result<()> {
        let (path, json) =
            (history_path(services, server)?, serde_json::to_vec(self).expect("it is plain data"));
        write_atomically(&path, &json).map_err(|error| file_error("write", &path, &error))
    }
}

fn history_path(services: &dyn Services, server: &str) -> Result<PathBuf> {
    let name = format!("keys-{}.json", Key::builder("keys").part(server).finish().prefix());
    Ok(services.paths()?.root().join(name))
}
