//! Parsed kubeconfigs, kept so that a warm call parses no YAML.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use kubecred_kubeconfig::{FileList, Kubeconfig};
use kubecred_protocol::Problem;

use crate::kubeconfig_problem;

const KEPT: usize = 16;
/// File times are coarse, so a file written this lately could change again and look the same.
const SETTLING: Duration = Duration::from_secs(2);

type Stamps = Vec<(PathBuf, Option<Stamp>)>;

/// The most recently parsed comes first.
static PARSED: Mutex<Vec<(Stamps, Arc<Kubeconfig>)>> = Mutex::new(Vec::new());

#[derive(PartialEq, Eq)]
struct Stamp {
    length: u64,
    modified: SystemTime,
    /// The inode and its change time, which `cp -p` and `mv` cannot preserve.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

pub fn load(files: &FileList) -> Result<Arc<Kubeconfig>, Problem> {
    let stamps: Stamps = files.paths().iter().map(|it| (it.clone(), Stamp::of(it))).collect();
    let parsed = || PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, config)) = parsed().iter().find(|(known, _)| *known == stamps) {
        return Ok(config.clone());
    }
    let is_settled = stamps.iter().filter_map(|(_, it)| it.as_ref()).all(Stamp::is_settled);
    let config = Arc::new(Kubeconfig::load(files).map_err(|it| kubeconfig_problem(&it))?);
    let mut parsed = parsed();
    parsed.retain(|(known, _)| !known.iter().map(|(path, _)| path).eq(files.paths()));
    if is_settled {
        parsed.truncate(KEPT - 1);
        parsed.insert(0, (stamps, config.clone()));
    }
    Ok(config)
}

impl Stamp {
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

    fn is_settled(&self) -> bool {
        self.modified.elapsed().unwrap_or_else(|ahead| ahead.duration()) > SETTLING
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_parsed_once_until_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        let files = FileList::single(&path, folder.path());
        fs::write(&path, "current-context: a\n").unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::now() - SETTLING * 2).unwrap();
        assert!(Arc::ptr_eq(&load(&files).unwrap(), &load(&files).unwrap()));
        for name in ["b", "c"] {
            fs::write(&path, format!("current-context: {name}\n")).unwrap();
            assert_eq!(load(&files).unwrap().current_context.as_deref(), Some(name));
        }
    }
}
