//! A cache of parsed kubeconfigs, so that a warm call parses no YAML.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kubecred_kubeconfig::{FileList, Kubeconfig};
use kubecred_protocol::Result;

use crate::file_version::FileVersion;
use crate::input;
use crate::kube_context::kubeconfig_error;

const CAPACITY: usize = 64;

/// One for each file of a list. A missing file has no version.
type FileVersions = Vec<Option<FileVersion>>;

#[derive(Default)]
pub struct KubeconfigCache {
    /// The most recently parsed comes first. Kubeconfigs can hold tokens.
    entries: Mutex<Vec<Arc<Entry>>>,
    /// A command can read its own `/dev/stdin`, but the daemon cannot read a caller's.
    refuses_pipes: bool,
}

struct Entry {
    /// `None` if a file was too young for its version to be trusted.
    versions: Option<FileVersions>,
    files: FileList,
    /// The names that callers have asked for. The empty name stands for the current context.
    contexts: BTreeSet<String>,
    /// Only those contexts, with their clusters and users. A whole kubeconfig can be megabytes.
    config: Arc<Kubeconfig>,
}

impl KubeconfigCache {
    pub(super) fn for_daemon() -> Self {
        Self { refuses_pipes: true, ..Self::default() }
    }

    /// A kubeconfig in which `context`, or else the current one, resolves as it does in the files.
    pub(super) fn load(&self, files: &FileList, context: Option<&str>) -> Result<Arc<Kubeconfig>> {
        if self.refuses_pipes {
            files.paths().iter().try_for_each(|path| input::check_file(path, "the kubeconfig"))?;
        }
        let context = context.unwrap_or_default();
        let versions: FileVersions = files.paths().iter().map(FileVersion::of).collect();
        let previous = self.lock().iter().find(|entry| entry.files == *files).cloned();
        if let Some(entry) = &previous
            && entry.versions.as_ref() == Some(&versions)
            && entry.contexts.contains(context)
        {
            return Ok(entry.config.clone());
        }
        let is_settled = versions.iter().flatten().all(FileVersion::is_settled);
        let mut config = Kubeconfig::load(files).map_err(kubeconfig_error)?;
        // The other contexts in use stay, so that a changed file is parsed once for all of them.
        let mut contexts = previous.map(|entry| entry.contexts.clone()).unwrap_or_default();
        contexts.retain(|name| name.is_empty() || config.contexts.contains_key(name));
        contexts.insert(context.to_owned());
        keep_only(&mut config, &contexts);
        kubecred_os::release_free_memory();
        let versions = is_settled.then_some(versions);
        let config = Arc::new(config);
        let entry = Entry { versions, files: files.clone(), contexts, config: config.clone() };
        let mut entries = self.lock();
        entries.retain(|entry| entry.files != *files);
        entries.truncate(CAPACITY - 1);
        entries.insert(0, Arc::new(entry));
        Ok(config)
    }

    pub(super) fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn keep_only(config: &mut Kubeconfig, names: &BTreeSet<String>) {
    let Kubeconfig { contexts, clusters, users, current_context, .. } = config;
    let current = if names.contains("") { current_context.as_ref() } else { None };
    contexts.retain(|name, _| names.contains(name) || current == Some(name));
    clusters.retain(|name, _| contexts.values().any(|context| context.cluster == *name));
    users.retain(|name, _| contexts.values().any(|context| context.user.as_ref() == Some(name)));
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;
    use std::time::SystemTime;

    use super::*;
    use crate::file_version::MIN_FILE_AGE;

    /// A kubeconfig that is old enough to be cached.
    fn old_kubeconfig(folder: &Path) -> FileList {
        let path = folder.join("config");
        let context =
            |name| format!("{{name: {name}, context: {{cluster: {name}, user: {name}}}}}");
        let [a, b, c] = ["a", "b", "c"].map(context);
        let text = format!(
            "current-context: a\ncontexts: [{a}, {b}, {c}]\n\
             clusters: [{{name: a}}, {{name: b}}, {{name: c}}]\n\
             users: [{{name: a}}, {{name: b}}, {{name: c}}]\n"
        );
        fs::write(&path, text).unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::now() - MIN_FILE_AGE * 2).unwrap();
        FileList::single(&path, folder)
    }

    #[test]
    fn a_file_is_parsed_once_until_it_changes() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), KubeconfigCache::default());
        let files = old_kubeconfig(folder.path());
        assert!(Arc::ptr_eq(
            &cache.load(&files, None).unwrap(),
            &cache.load(&files, None).unwrap()
        ));
        for name in ["b", "c"] {
            fs::write(&files.paths()[0], format!("current-context: {name}\n")).unwrap();
            assert_eq!(cache.load(&files, None).unwrap().current_context.as_deref(), Some(name));
        }
    }

    #[test]
    fn only_the_entries_in_use_are_kept() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), KubeconfigCache::default());
        let files = old_kubeconfig(folder.path());
        for (context, kept) in [(Some("b"), &["b"][..]), (None, &["a", "b"])] {
            let config = cache.load(&files, context).unwrap();
            assert!(config.contexts.keys().eq(kept) && config.clusters.keys().eq(kept));
            assert!(config.users.keys().eq(kept));
        }
    }

    #[test]
    fn clearing_the_cache_frees_its_kubeconfigs() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), KubeconfigCache::default());
        let config = Arc::downgrade(&cache.load(&old_kubeconfig(folder.path()), None).unwrap());
        assert!(config.upgrade().is_some());
        cache.clear();
        assert!(config.upgrade().is_none());
    }
}
