//! The state of the files that a wrapped plugin may read, at one moment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kubecred_protocol::{Key, KeyBuilder};
use zeroize::Zeroizing;

use super::named_paths::{NamedPaths, Reach, entries};

/// Files up to this size are compared by content, since tools often rewrite one without changing
/// it. Larger ones are compared by metadata, which keeps a warm call cheap.
const MAX_READ_SIZE: u64 = 16 << 10;
/// The most files and folders to look at under one named folder.
const MAX_ENTRIES: usize = 500;

#[derive(Default)]
pub struct Snapshot(BTreeMap<PathBuf, Key>);

impl Snapshot {
    pub fn take(paths: &NamedPaths) -> Self {
        let mut snapshot = Self::default();
        for (path, reach) in paths {
            snapshot.add(path, *reach);
        }
        snapshot
    }

    /// An empty snapshot adds nothing to the key.
    pub fn finish_key(&self, key: KeyBuilder) -> Key {
        let key = self.0.iter().fold(key, |key, (path, digest)| {
            key.part("named file").part(path.as_os_str().as_encoded_bytes()).part(digest.0)
        });
        key.finish()
    }

    /// The files that were changed, added or removed.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a PathBuf> {
        let paths = self.0.keys().chain(other.0.keys());
        paths.filter(|path| self.0.get(*path) != other.0.get(*path)).collect()
    }

    fn add(&mut self, root: &Path, reach: Reach) {
        // These differ from one process to the next, as `/dev/stderr` does.
        if root.starts_with("/proc") || root.starts_with("/dev") && !root.starts_with("/dev/shm") {
            return;
        }
        let (mut queue, mut remaining) = (VecDeque::from([root.to_owned()]), MAX_ENTRIES);
        while let Some(path) = queue.pop_front() {
            let Ok(metadata) = fs::metadata(&path) else { continue };
            if metadata.is_file() {
                self.0.entry(path).or_insert_with_key(|path| digest(path, &metadata));
            } else if reach > Reach::TopLevel || reach == Reach::TopLevel && path == root {
                let children: Vec<_> = entries(&path).take(remaining + 1).collect();
                if children.len() > remaining && reach == Reach::Everything {
                    // A change could go unseen, so no two snapshots may be equal.
                    let unique = Key::builder("too large").part(format!("{:?}", SystemTime::now()));
                    self.0.insert(root.to_owned(), unique.finish());
                    return;
                }
                let count = children.len().min(remaining);
                remaining -= count;
                queue.extend(children.into_iter().take(count));
            }
        }
    }
}

fn digest(path: &Path, metadata: &Metadata) -> Key {
    if metadata.len() <= MAX_READ_SIZE
        && let Ok(bytes) = fs::read(path)
    {
        return Key::builder("content").part(Zeroizing::new(bytes)).finish();
    }
    let key =
        Key::builder("metadata").part(format!("{} {:?}", metadata.len(), metadata.modified()));
    // `cp -p` keeps the modification time, but not these.
    #[cfg(unix)]
    let key = {
        use std::os::unix::fs::MetadataExt;
        key.part(format!("{} {} {}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
    };
    key.finish()
}
