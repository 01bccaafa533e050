//! Finding and reading the files that a row of the table of known plugins names.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kubecred_protocol::variables;

use super::call::{Call, flag_values};

/// A larger file is compared by its [`version`], so that a call stays quick.
const MAX_READ_SIZE: u64 = 1 << 20;

/// The paths at a place, which has the syntax that `KnownPlugin::files` describes.
pub fn paths_at(place: &str, call: &Call<'_>) -> io::Result<Vec<PathBuf>> {
    let mut parts = place.split('/');
    let start = parts.next().unwrap_or_default();
    let mut paths: Vec<PathBuf> = match start.strip_prefix('$') {
        Some(name @ variables::KUBECONFIG) => {
            let files = call.variable(name).into_iter().flat_map(std::env::split_paths);
            files.map(|file| call.path(file)).collect()
        }
        Some(name) => call.variable(name).map(|value| call.path(value)).into_iter().collect(),
        None if start == "~" => vec![call.home().ok_or(io::ErrorKind::NotFound)?.to_owned()],
        None if start.is_empty() => vec!["/".into()],
        None => {
            let values = flag_values(call.arguments, start).into_iter();
            values.filter(|value| !value.is_empty()).map(|value| call.path(value)).collect()
        }
    };
    for part in parts {
        if let Some((prefix, suffix)) = part.split_once('*') {
            let folders = std::mem::take(&mut paths);
            for folder in folders {
                paths.extend(entries(&folder, prefix, suffix)?);
            }
            continue;
        }
        for path in &mut paths {
            if part == ".." {
                path.pop();
            } else {
                path.push(part);
            }
        }
    }
    Ok(paths)
}

fn entries(folder: &Path, prefix: &str, suffix: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        // A plugin's lock files come and go, and say nothing about its login.
        if text.starts_with(prefix) && text.ends_with(suffix) && !text.ends_with(".lock") {
            paths.push(folder.join(&name));
        }
    }
    paths.sort_unstable();
    Ok(paths)
}

/// `None` if there is no such file.
pub fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    unless_missing(fs::metadata(path))
}

/// Fails for a pipe or a device, because reading that would take the data from the plugin.
pub fn contents(path: &Path, metadata: &Metadata) -> io::Result<Vec<u8>> {
    if path == Path::new("/dev/null") {
        return Ok(Vec::new());
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_READ_SIZE {
        return Ok(version(metadata).into());
    }
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0) + 1);
    File::open(path)?.take(MAX_READ_SIZE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Text that changes whenever a file is written or replaced.
pub fn version(metadata: &Metadata) -> String {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    let modified = metadata.modified().ok();
    let modified = modified.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    format!("{inode} {} {}", metadata.len(), modified.unwrap_or_default().as_nanos())
}

/// The name and value of a line such as `name = value`.
pub fn setting(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(['=', ':'])?;
    Some((name.trim(), value.trim()))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
