//! The merged, typed content of a list of files.

#[cfg(feature = "caller")]
mod current_user;
mod entries;
mod exec_obstacle;
mod fields;
mod pem;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use entries::{Cluster, Context, Exec, Impersonation, Secret, User};
pub use exec_obstacle::ExecObstacle;
use fields::Fields;
pub use pem::PemSource;
use serde_json::Value;

use crate::document::{Document, entry_name};
use crate::{Error, FileList, Section, file};

/// Entries by name. Where several files define a name, the first definition wins.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub clusters: BTreeMap<String, Cluster>,
    pub users: BTreeMap<String, User>,
    pub contexts: BTreeMap<String, Context>,
    pub current_context: Option<String>,
    /// The listed files that exist.
    pub files: Vec<PathBuf>,
    /// The list of files, as "not found" errors show it.
    searched: String,
}

/// A context with the entries that it names.
#[derive(Clone, Copy, Debug)]
pub struct Resolved<'a> {
    pub context: &'a Context,
    pub cluster: &'a Cluster,
    /// `None` if the context names no user.
    pub user: Option<&'a User>,
}

impl Kubeconfig {
    /// Reads and merges the files, skipping those that do not exist.
    pub fn load(files: &FileList) -> Result<Self, Error> {
        let mut config = Self::empty(files.describe());
        for path in files.paths() {
            if let Some(bytes) = file::read_if_present(path)? {
                config.merge_document(&Document::parse(&bytes, path)?)?;
            }
        }
        Ok(config)
    }

    /// Reads text as if it were the file `origin`, which errors name and relative paths start
    /// from.
    pub fn parse(text: &str, origin: &Path) -> Result<Self, Error> {
        let mut config = Self::empty(origin.display().to_string());
        config.merge_document(&Document::parse(text.as_bytes(), origin)?)?;
        Ok(config)
    }

    /// Looks up the named context, or with no name the current one.
    pub fn resolve(&self, context: Option<&str>) -> Result<Resolved<'_>, Error> {
        let name = (context.filter(|name| !name.is_empty()))
            .or(self.current_context.as_deref())
            .ok_or_else(|| Error::NoCurrentContext { searched: self.searched.clone() })?;
        let context = self.contexts.get(name).ok_or_else(|| Error::NotFound {
            section: Section::Contexts,
            name: name.to_owned(),
            searched: self.searched.clone(),
        })?;
        let broken = |section, name: &str| Error::BrokenContext {
            path: context.file.clone(),
            context: context.name.clone(),
            section,
            name: name.to_owned(),
        };
        let cluster = (self.clusters.get(&context.cluster))
            .ok_or_else(|| broken(Section::Clusters, &context.cluster))?;
        if cluster.server.is_empty() {
            let name = &cluster.name;
            let problem = format!("cluster {name:?} has no `server`; add the API server's URL");
            return Err(Error::invalid(&cluster.file, problem));
        }
        let user = (context.user.as_deref())
            .map(|name| self.users.get(name).ok_or_else(|| broken(Section::Users, name)))
            .transpose()?;
        Ok(Resolved { context, cluster, user })
    }

    pub(crate) fn empty(searched: String) -> Self {
        Self { searched, ..Self::default() }
    }

    /// Adds an entry unless an earlier file has taken its name.
    pub(crate) fn merge_entry(
        &mut self,
        section: Section,
        entry: &Value,
        file: &Path,
    ) -> Result<(), Error> {
        let name = entry_name(entry);
        let fields = Fields::of_entry(section, name, entry, file)?;
        match section {
            Section::Clusters => {
                self.clusters.entry(name.to_owned()).or_insert(Cluster::read(&fields)?);
            }
            Section::Users => {
                self.users.entry(name.to_owned()).or_insert(User::read(&fields)?);
            }
            Section::Contexts => {
                self.contexts.entry(name.to_owned()).or_insert(Context::read(&fields)?);
            }
        }
        Ok(())
    }

    pub(crate) fn merge_document(&mut self, document: &Document) -> Result<(), Error> {
        for section in Section::ALL {
            for entry in document.entries(section) {
                self.merge_entry(section, entry, &document.path)?;
            }
        }
        if self.current_context.is_none() {
            self.current_context = document.current_context().map(str::to_owned);
        }
        self.files.push(document.path.clone());
        Ok(())
    }
}
