//! File locks, and who owns the store.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubecred_protocol::{Connection, Places, Problem, Unanswered, sys};

use crate::file_problem;

const POLL: Duration = Duration::from_millis(10);
/// Long enough for a daemon to finish stopping.
const DAEMON_PATIENCE: Duration = Duration::from_secs(20);
/// A lone command holds the store while its person is at a prompt.
const COMMAND_PATIENCE: Duration = Duration::from_mins(5);

/// An exclusive lock, which ends with its process at the latest.
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// `None` if another process holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let file = sys::private_file(path, OpenOptions::new().write(true))?;
        match fs2::FileExt::try_lock_exclusive(&file) {
            Ok(()) => Ok(Some(Self { file, path: path.to_owned() })),
            Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the file has been deleted, after which the lock keeps nobody out.
    pub(crate) fn is_lost(&self) -> bool {
        !crate::sys::is_file_at(&self.file, &self.path)
    }

    /// Says which process to nudge if the socket goes missing.
    pub(crate) fn sign_as_daemon(&self) {
        let file = sys::private_file(
            &owner_file(&self.path),
            OpenOptions::new().write(true).truncate(true),
        );
        // Without it, on a full disk, a lost socket is mended by stopping the daemon.
        let _ = file.and_then(|mut file| write!(file, "{} {}", std::process::id(), namespace()));
    }

    pub(crate) fn release(&self) {
        if !self.is_lost() {
            let _ = fs::remove_file(owner_file(&self.path));
        }
        let _ = fs2::FileExt::unlock(&self.file);
    }
}

pub enum Ownership {
    Ours(Lock),
    /// A daemon owns the store, and listens.
    Daemons,
}

impl Ownership {
    /// Makes kubecred's folders, and sees that they can be written.
    pub fn prepare(places: &Places) -> Result<(), Problem> {
        for folder in [places.store(), places.run(), places.logs()] {
            sys::private_folder(&folder).map_err(|error| file_problem("use", &folder, &error))?;
        }
        let path = lock_file(places);
        let opened = sys::private_file(&path, OpenOptions::new().write(true));
        opened.map(drop).map_err(|error| file_problem("write", &path, &error))
    }

    /// Waits until the store is free, or its owner answers on the socket.
    pub fn settle(places: &Places) -> Result<Self, Problem> {
        let (path, began) = (lock_file(places), Instant::now());
        loop {
            if let Some(lock) =
                Lock::try_take(&path).map_err(|it| file_problem("lock", &path, &it))?
            {
                let _ = fs::remove_file(owner_file(&path));
                return Ok(Self::Ours(lock));
            }
            if matches!(Connection::open(places), Ok(_) | Err(Unanswered::Silent)) {
                return Ok(Self::Daemons);
            }
            nudge_owner(places);
            let is_daemons = owner_file(&path).exists();
            let patience = if is_daemons { DAEMON_PATIENCE } else { COMMAND_PATIENCE };
            if began.elapsed() > patience {
                return Err(Problem::passing(format!("another kubecred holds {} and does not answer", path.display()))
                    .hint("end that process; if machines share this home folder, give each its own KUBECRED_HOME"));
            }
            sleep(POLL);
        }
    }
}

/// Resumes the daemon that owns the store and has it mend its socket. Returns its process id,
/// unless it is in another PID namespace: that id would be some other process's here.
pub fn nudge_owner(places: &Places) -> Option<u32> {
    let signature = fs::read_to_string(owner_file(&lock_file(places))).ok()?;
    let (owner, _) = signature.split_once(' ').filter(|(_, theirs)| *theirs == namespace())?;
    let owner = owner.parse().ok()?;
    sys::nudge(owner);
    Some(owner)
}

/// Names this process's PID namespace. Empty where there are none.
fn namespace() -> String {
    let link = cfg!(target_os = "linux").then(|| fs::read_link("/proc/self/ns/pid").ok());
    link.flatten().unwrap_or_default().display().to_string()
}

fn lock_file(places: &Places) -> PathBuf {
    places.store().join("lock")
}

/// Apart from the lock file, which on Windows cannot be read while it is held.
fn owner_file(lock: &Path) -> PathBuf {
    lock.with_file_name("owner")
}
