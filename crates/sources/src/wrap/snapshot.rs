//! The state of the files that a wrapped plugin may read, at one moment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use kubecred_protocol::{Key, KeyBuilder};
use zeroize::Zeroizing;

use super::named_paths::{NamedPaths, ScanDepth, entries};

/// Files up to this size are compared by content, since tools often rewrite one without changing
/// it. Larger ones are compared by metadata, which keeps a warm call cheap.
const MAX_READ_SIZE: u64 = 16 << 10;
/// The most files and folders to look at under one named folder.
const MAX_ENTRIES: usize = 500;

#[derive(Default)]
pub struct Snapshot {
    digests: BTreeMap<PathBuf, Key>,
    /// A named path is a pipe or a folder with too many entries, so a change could go unseen.
    pub is_incomplete: bool,
}

impl Snapshot {
    pub fn take(paths: &NamedPaths) -> Self {
        let mut snapshot = Self::default();
        for (path, depth) in paths {
            if is_pipe(path, *depth) || !snapshot.add(path, *depth) {
                return Self { digests: BTreeMap::new(), is_incomplete: true };
            }
        }
        snapshot
    }

    /// An empty snapshot adds nothing to the key.
    pub fn finish_key(&self, key: KeyBuilder) -> Key {
        let key = self.digests.iter().fold(key, |key, (path, digest)| {
            key.part("named file").part(path.as_os_str().as_encoded_bytes()).part(digest.0)
        });
        key.finish()
    }

    /// The files that were changed, added or removed.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a PathBuf> {
        let paths = self.digests.keys().chain(other.digests.keys());
        paths.filter(|path| self.digests.get(*path) != other.digests.get(*path)).collect()
    }

    /// Returns `false` if every file under `root` counts, and there are too many.
    fn add(&mut self, root: &Path, depth: ScanDepth) -> bool {
        if is_per_process(root) {
            return true;
        }
        let (mut queue, mut remaining) = (VecDeque::from([root.to_owned()]), MAX_ENTRIES);
        while let Some(path) = queue.pop_front() {
            let Ok(metadata) = fs::metadata(&path) else { continue };
            if metadata.is_file() {
                self.digests.entry(path).or_insert_with_key(|path| digest(path, &metadata));
            } else if depth > ScanDepth::TopLevel || depth == ScanDepth::TopLevel && path == root {
                let children: Vec<_> = entries(&path).take(remaining + 1).collect();
                if children.len() > remaining && depth == ScanDepth::Complete {
                    return false;
                }
                let count = children.len().min(remaining);
                remaining -= count;
                queue.extend(children.into_iter().take(count));
            }
        }
        true
    }
}

/// Whether a path is one of the caller's own file descriptors, as a shell's `<(command)` is. The
/// standard streams do not count: the plugin gets no data from them.
pub fn is_descriptor(path: &Path) -> bool {
    let number = path.strip_prefix("/dev/fd").or_else(|_| path.strip_prefix("/proc/self/fd"));
    number.ok().and_then(|it| it.to_str()?.parse::<u32>().ok()).is_some_and(|it| it > 2)
}

/// A named pipe counts only in an argument: editors and `make` put theirs in variables.
fn is_pipe(path: &Path, depth: ScanDepth) -> bool {
    is_descriptor(path)
        || depth > ScanDepth::TopLevel && !is_per_process(path) && is_named_pipe(path)
}

/// Whether a path may mean something else in each process, as `/dev/stderr` does.
fn is_per_process(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

#[cfg(unix)]
fn is_named_pipe(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo())
}

#[cfg(windows)]
fn is_named_pipe(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(br"\\.\pipe\")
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
