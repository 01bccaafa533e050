//! A cache of parsed kubeconfigs, so that a warm call parses no YAML.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use kubecred_kubeconfig::{FileList, Kubeconfig};
use kubecred_protocol::Result;

use crate::kube_context::kubeconfig_error;

const CAPACITY: usize = 16;
/// Younger files are not cached. File times are coarse, so a second change might not show.
const MIN_FILE_AGE: Duration = Duration::from_secs(2);

/// The files that a kubeconfig was merged from. A missing file has no version.
type FileVersions = Vec<(PathBuf, Option<FileVersion>)>;

/// The most recently parsed kubeconfig comes first. Kubeconfigs can hold tokens.
#[derive(Default)]
pub struct KubeconfigCache(Mutex<Vec<(FileVersions, Arc<Kubeconfig>)>>);

impl KubeconfigCache {
    pub(super) fn load(&self, files: &FileList) -> Result<Arc<Kubeconfig>> {
        let versions = files.paths().iter().map(|path| (path.clone(), FileVersion::of(path)));
        let versions: FileVersions = versions.collect();
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, config)) = lock().iter().find(|(cached, _)| *cached == versions) {
            return Ok(config.clone());
        }
        let can_cache = versions.iter().flat_map(|(_, it)| it).all(|it| it.age() > MIN_FILE_AGE);
        let config = Arc::new(Kubeconfig::load(files).map_err(|it| kubeconfig_error(&it))?);
        let mut entries = lock();
        entries.retain(|(cached, _)| !cached.iter().map(|(path, _)| path).eq(files.paths()));
        if can_cache {
            entries.truncate(CAPACITY - 1);
            entries.insert(0, (versions, config.clone()));
        }
        Ok(config)
    }

    pub(super) fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

#[derive(PartialEq, Eq)]
struct FileVersion {
    length: u64,
    modified: SystemTime,
    /// The inode and its change time, which `cp -p` and `mv` cannot preserve.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl FileVersion {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let file = fs::metadata(path).ok()?;
        Some(Self {
            length: file.len(),
            modified: file.modified().ok()?,
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }

    fn age(&self) -> Duration {
        self.modified.elapsed().unwrap_or_else(|in_future| in_future.duration())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kubeconfig that is old enough to be cached.
    fn old_kubeconfig(folder: &Path) -> FileList {
        let path = folder.join("config");
        fs::write(&path, "current-context: a\n").unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::now() - MIN_FILE_AGE * 2).unwrap();
        FileList::single(&path, folder)
    }

    #[test]
    fn a_file_is_parsed_once_until_it_changes() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), KubeconfigCache::default());
        let files = old_kubeconfig(folder.path());
        assert!(Arc::ptr_eq(&cache.load(&files).unwrap(), &cache.load(&files).unwrap()));
        for name in ["b", "c"] {
            fs::write(&files.paths()[0], format!("current-context: {name}\n")).unwrap();
            assert_eq!(cache.load(&files).unwrap().current_context.as_deref(), Some(name));
        }
    }

    #[test]
    fn clearing_the_cache_frees_its_kubeconfigs() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), KubeconfigCache::default());
        let config = Arc::downgrade(&cache.load(&old_kubeconfig(folder.path())).unwrap());
        assert!(config.upgrade().is_some());
        cache.clear();
        assert!(config.upgrade().is_none());
    }
}
