//! The record's two files, which have one JSON object on each line.
//!
//! The daemon, a job's daemon and commands may all append, so each takes a lock.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_os::{FileLock, create_private_folder, open_private_file};
use kubecred_protocol::history::Entry;
use kubecred_protocol::printable_json;
use memchr::{memmem, memrchr};
use serde::{Deserialize, Serialize};

/// About 8,000 entries.
const MAX_FILE_SIZE: u64 = 4 << 20;
/// How much of the file's end is searched for an entry that a new one repeats: about 200 entries.
const SEARCHED_SIZE: u64 = 100 << 10;
const LOCK_FILE: &str = "history.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// One line.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
    /// A record with the same key repeats this one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Appended {
    New,
    Repeat,
}

impl Record {
    pub(super) fn to_json(&self) -> String {
        printable_json(&serde_json::to_string(self).expect("a record has only text keys"))
    }
}

/// The older file, then the current one.
pub fn files(folder: &Path) -> [PathBuf; 2] {
    ["history.jsonl.1", "history.jsonl"].map(|name| folder.join(name))
}

pub fn can_append(folder: &Path) -> bool {
    open_private_file(&folder.join(LOCK_FILE), OpenOptions::new().append(true)).is_ok()
}

/// Writes the record, unless it repeats one that is less than `period` older.
pub fn append(folder: &Path, record: &Record, period: Duration) -> io::Result<Appended> {
    create_private_folder(folder)?;
    let _lock = FileLock::acquire(&folder.join(LOCK_FILE), LOCK_TIMEOUT)?
        .ok_or_else(|| io::Error::other("another process holds its lock"))?;
    let [older, current] = files(folder);
    let open = || open_private_file(&current, OpenOptions::new().read(true).append(true));
    let mut file = open()?;
    let length = file.metadata()?.len();
    let end = read_end(&mut file, length)?;
    if is_repeat(record, &end, period) {
        return Ok(Appended::Repeat);
    }
    let mut line = record.to_json() + "\n";
    if length + line.len() as u64 >= MAX_FILE_SIZE {
        drop(file);
        fs::rename(&current, older)?;
        file = open()?;
    } else if !end.is_empty() && !end.ends_with(b"\n") {
        // A crash or a full disk has left part of a line.
        line.insert(0, '\n');
    }
    file.write_all(line.as_bytes())?;
    Ok(Appended::New)
}

fn read_end(file: &mut File, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(length.saturating_sub(SEARCHED_SIZE)))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn is_repeat(record: &Record, lines: &[u8], period: Duration) -> bool {
    let ending = format!("\"key\":\"{}\"}}", record.key);
    let mut earlier = memmem::find_iter(lines, &ending).filter_map(|position| {
        let start = memrchr(b'\n', &lines[..position]).map_or(0, |newline| newline + 1);
        serde_json::from_slice::<Record>(&lines[start..position + ending.len()]).ok()
    });
    earlier.any(|earlier| record.time.duration_since(earlier.time).unsigned_abs() < period)
}

#[cfg(test)]
mod tests {
    use kubecred_protocol::Label;
    use kubecred_protocol::history::{Outcome, Program};

    use super::Appended::{New, Repeat};
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn record(key: &str, second: i64) -> Record {
        let label = Label { scope: "生".repeat(1000), ..Label::default() };
        let entry = Entry::new(Outcome::Denied, &label, None, Program::default());
        Record { time: jiff::Timestamp::from_second(second).unwrap(), entry, key: key.into() }
    }

    #[test]
    fn a_repeat_is_written_only_after_its_period() {
        let folder = tempfile::tempdir().unwrap();
        let written = [("a", 0), ("a", 59), ("b", 59), ("a", 60), ("a", 61)]
            .map(|(key, second)| append(folder.path(), &record(key, second), MINUTE).unwrap());
        assert_eq!(written, [New, Repeat, New, New, Repeat]);
    }

    #[test]
    fn a_full_file_replaces_the_older_one() {
        let folder = tempfile::tempdir().unwrap();
        let [older, current] = files(folder.path());
        let nearly_full = "\n".repeat(usize::try_from(MAX_FILE_SIZE).unwrap() - 2000);
        fs::write(&older, "oldest\n").unwrap();
        fs::write(&current, &nearly_full).unwrap();
        let [first, second] = ["a", "b"].map(|key| {
            assert_eq!(append(folder.path(), &record(key, 0), MINUTE).unwrap(), New);
            record(key, 0).to_json() + "\n"
        });
        assert!(fs::read_to_string(older).unwrap() == nearly_full + &first);
        assert_eq!(fs::read_to_string(current).unwrap(), second);
    }
}
