//! Whether an open file still has its name.

use std::fs::File;
use std::path::Path;

use same_file::Handle;

pub fn is_same_file(file: &File, path: &Path) -> bool {
    let open = file.try_clone().and_then(Handle::from_file);
    open.is_ok_and(|open| Handle::from_path(path).is_ok_and(|named| named == open))
}
