//! Telling whether a file has changed since it was cached.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// File times are coarse, so a second change within this time might not show.
pub const MIN_FILE_AGE: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq)]
pub struct FileVersion {
    pub length: u64,
    modified: SystemTime,
    /// The inode and its change time, which `cp -p` and `mv` cannot preserve.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl FileVersion {
    /// `None` unless the path is a regular file.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            length: file.len(),
            modified: file.modified().ok()?,
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }

    /// Whether the file is old enough that any further change will give it another version.
    pub fn is_settled(&self) -> bool {
        self.modified.elapsed().unwrap_or_else(|in_future| in_future.duration()) > MIN_FILE_AGE
    }
}
