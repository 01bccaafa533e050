//! Deciding whether the store in a home is this machine's.
//!
//! A home may be shared over NFS, or be a copy of another machine's. Two machines that used one
//! store would revoke and overwrite each other's logins. So `store/machine.json` describes the
//! machine that uses the store, and any other machine gets a root of its own under `machines/`.
//!
//! No single sign is reliable. macOS changes the host name, a container has no id, a clone of a
//! virtual machine may keep its id, a repair changes the network adapter, and a restored backup is a
//! new folder. A store is therefore another machine's only if two of those differ.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kubecred_daemon::{create_folders, has_store, is_listening, is_store_locked};
use kubecred_os::{FileLock, machine, write_atomically};
use kubecred_protocol::{Error, Key, Paths, Result, file_error, printable};
use serde::{Deserialize, Serialize};

use crate::output;

const RECORD: &str = "machine.json";
const LOCK_TIMEOUT: Duration = Duration::from_secs(20);
/// Longer than another command holds the store's lock in order to test it.
const PROBE_TIMEOUT: Duration = Duration::from_millis(200);
/// A machine with no permanent `/etc` has a new id after each restart.
const MAX_IDS: usize = 8;
const ADAPTERS: &str = "/sys/class/net";

/// The paths that this machine uses, or will use once it starts a daemon. Changes nothing.
pub fn find_own_root(paths: Paths) -> Paths {
    let Some(owner) = Machine::read(&paths) else { return paths };
    let current = Machine::current(&paths);
    if current.is_same_as(&owner) { paths } else { current.own_root(&paths, &owner) }
}

/// Records that this machine uses the store, or else creates a root for this machine alone.
pub fn claim_own_root(paths: Paths) -> Result<Paths> {
    if paths.root() != paths.home() || Paths::is_under_run() {
        return Ok(paths);
    }
    // With this lock, the record is up to date before this machine takes the store's lock.
    let lock_path = paths.run().join("machine.lock");
    let lock = FileLock::acquire(&lock_path, LOCK_TIMEOUT);
    let Some(_lock) = lock.map_err(|error| file_error("lock", &lock_path, &error))? else {
        let message = format!("another kubecred holds {}", lock_path.display());
        return Err(Error::transient(message).hint("end that process; your logins are kept"));
    };
    let current = Machine::current(&paths);
    let is_locked_elsewhere = || !is_listening(&paths) && is_store_locked(&paths, PROBE_TIMEOUT);
    let Some(owner) = Machine::read(&paths) else {
        // Release 0.1.0 writes no record, and may be running on another machine.
        if !is_locked_elsewhere() {
            current.write(&paths);
        }
        return Ok(paths);
    };
    if !current.is_same_as(&owner) {
        return create_root(current.own_root(&paths, &owner), &paths, &owner);
    }
    if current.may_run_beside(&owner) && is_locked_elsewhere() {
        return create_root(paths.for_host_name(), &paths, &owner);
    }
    let updated = current.succeeding(&owner);
    if updated != owner {
        updated.write(&paths);
    }
    Ok(paths)
}

fn create_root(own: Paths, shared: &Paths, owner: &Machine) -> Result<Paths> {
    let is_new = !own.root().exists();
    create_folders(&own).map_err(|(path, error)| file_error("use", &path, &error))?;
    if is_new && has_store(&shared.store()) {
        output::message(&format!(
            "note: the logins in {} were made on {}, or copied from there. This machine keeps its \
             own in {}.",
            shared.home().display(),
            printable(&owner.host_name),
            own.root().display(),
        ));
    }
    Ok(own)
}

/// A machine, and the store's folder as that machine sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Machine {
    host_name: String,
    /// Hashes of the ids that the machine and its containers have had, with the newest last.
    ids: Vec<String>,
    /// Hashes of the addresses of the network adapters that the machine has had, likewise.
    #[serde(default)]
    adapters: Vec<String>,
    /// Equal for processes that run on one kernel.
    kernel: Option<String>,
    folder: PathBuf,
    /// `None` if the file system does not say. A copy of a folder has a new time.
    folder_created_at: Option<SystemTime>,
}

impl Machine {
    fn current(paths: &Paths) -> Self {
        let hash = |id: String| Key::builder("machine id").part(id).finish().prefix();
        let id = machine::id().map(hash);
        Self {
            host_name: machine::host_name(),
            // Where there is no boot id, there are no containers either.
            kernel: machine::boot_id().map(hash).or_else(|| id.clone()),
            // A container sees no adapter of its own.
            adapters: id.iter().flat_map(|_| adapter_addresses()).map(hash).collect(),
            ids: id.into_iter().collect(),
            folder: paths.store(),
            folder_created_at: created_at(&paths.store()),
        }
    }

    fn read(paths: &Paths) -> Option<Self> {
        serde_json::from_slice(&fs::read(paths.store().join(RECORD)).ok()?).ok()
    }

    /// A full disk is no reason not to serve, and the next start tries again.
    fn write(&self, paths: &Paths) {
        if let Ok(bytes) = serde_json::to_vec(self) {
            let _ = write_atomically(&paths.store().join(RECORD), &bytes);
        }
    }

    fn is_same_as(&self, owner: &Self) -> bool {
        let is_new_folder = match (self.folder_created_at, owner.folder_created_at) {
            (Some(current), Some(recorded)) => current != recorded,
            _ => false,
        };
        if is_new_folder && created_at(&owner.folder) == owner.folder_created_at {
            // The original is still in its place, so this is a copy and not a move.
            return false;
        }
        let is_new_id = !self.shares_kernel_with(owner) && are_all_new(&self.ids, &owner.ids);
        let is_new_name = self.host_name != owner.host_name;
        let differences = [is_new_id, is_new_name, is_new_folder, self.has_new_adapters(owner)];
        differences.into_iter().filter(|differs| *differs).count() < 2
    }

    fn has_new_adapters(&self, owner: &Self) -> bool {
        !self.shares_kernel_with(owner) && are_all_new(&self.adapters, &owner.adapters)
    }

    /// The root of this machine, which is not `owner`.
    fn own_root(&self, paths: &Paths, owner: &Self) -> Paths {
        // A clone has the owner's id. If the two share the home, the owner would find its root too.
        let is_clone = self.has_new_adapters(owner) && !are_all_new(&self.ids, &owner.ids);
        if is_clone { paths.for_host_name() } else { paths.for_machine_id() }
    }

    /// Whether the owner could be another machine after all, such as a container on another host.
    fn may_run_beside(&self, owner: &Self) -> bool {
        let looks_different =
            self.host_name != owner.host_name || self.ids.last() != owner.ids.last();
        looks_different && !self.shares_kernel_with(owner)
    }

    fn shares_kernel_with(&self, other: &Self) -> bool {
        self.kernel.is_some() && self.kernel == other.kernel
    }

    /// The new record. It keeps earlier ids, so that a host is recognised after its container.
    fn succeeding(self, owner: &Self) -> Self {
        let ids = merged(&owner.ids, &self.ids);
        let adapters = merged(&owner.adapters, &self.adapters);
        Self { ids, adapters, ..self }
    }
}

/// An empty list says nothing about the machine.
fn are_all_new(current: &[String], recorded: &[String]) -> bool {
    !current.is_empty() && !recorded.is_empty() && current.iter().all(|id| !recorded.contains(id))
}

fn merged(recorded: &[String], current: &[String]) -> Vec<String> {
    let mut ids = recorded.to_vec();
    ids.retain(|id| !current.contains(id));
    ids.extend_from_slice(current);
    ids.drain(..ids.len().saturating_sub(MAX_IDS));
    ids
}

/// The built-in addresses of the network adapters, which a hypervisor changes for a clone. Only
/// Linux lists them here, and WSL makes up a new address at each start.
fn adapter_addresses() -> Vec<String> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default().trim().to_lowercase();
    if read(Path::new("/proc/sys/kernel/osrelease")).contains("microsoft") {
        return Vec::new();
    }
    // Type 0 is a permanent address. A bridge or a tunnel has no `device`.
    let is_built_in = |adapter: &PathBuf| {
        adapter.join("device").exists() && read(&adapter.join("addr_assign_type")) == "0"
    };
    let adapters = fs::read_dir(ADAPTERS).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut addresses: Vec<_> =
        adapters.filter(is_built_in).map(|adapter| read(&adapter.join("address"))).collect();
    addresses.sort();
    addresses
}

fn created_at(folder: &Path) -> Option<SystemTime> {
    fs::metadata(folder).ok()?.created().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An empty id stands for a container.
    fn machine(host_name: &str, id: &str, kernel: &str, folder_created_at: u64) -> Machine {
        Machine {
            host_name: host_name.into(),
            ids: id.split_whitespace().map(str::to_owned).collect(),
            adapters: Vec::new(),
            kernel: Some(kernel.into()),
            folder: "/no/such/store".into(),
            folder_created_at: Some(
                SystemTime::UNIX_EPOCH + Duration::from_secs(folder_created_at),
            ),
        }
    }

    #[test]
    fn a_store_is_another_machines_only_if_two_signs_differ() {
        let owner = machine("a", "id-a", "boot-1", 1);
        for (case, current, is_same) in [
            ("a restart", machine("a", "id-a", "boot-2", 1), true),
            ("a new host name", machine("b", "id-a", "boot-2", 1), true),
            ("a reinstalled system", machine("a", "id-b", "boot-2", 1), true),
            ("a restored backup", machine("a", "id-a", "boot-2", 2), true),
            ("a new container", machine("b", "", "boot-2", 1), true),
            ("a container with an id", machine("b", "id-b", "boot-1", 1), true),
            ("NFS, or a VM image", machine("b", "id-b", "boot-2", 1), false),
            ("a copy on a machine of the same name", machine("a", "id-b", "boot-2", 2), false),
            ("a copy in a container", machine("b", "", "boot-1", 2), false),
        ] {
            assert_eq!(current.is_same_as(&owner), is_same, "{case}");
        }
    }

    #[test]
    fn new_network_adapters_are_one_sign() {
        let with_adapters = |host_name, kernel, adapters: &str| Machine {
            adapters: adapters.split_whitespace().map(str::to_owned).collect(),
            ..machine(host_name, "id-a", kernel, 1)
        };
        let owner = with_adapters("a", "boot-1", "wifi");
        for (case, host_name, adapters, is_same) in [
            ("a repair", "a", "other", true),
            ("a new host name and a dock", "b", "dock wifi", true),
            ("a new host name and a random address", "b", "", true),
            ("a clone", "b", "other", false),
        ] {
            let current = with_adapters(host_name, "boot-2", adapters);
            assert_eq!(current.is_same_as(&owner), is_same, "{case}");
        }
    }

    #[test]
    fn a_host_is_recognised_after_its_containers_and_a_restart() {
        let mut record = machine("host", "id-host", "boot-1", 1);
        for container in [machine("x", "id-x", "boot-1", 1), machine("y", "", "boot-1", 1)] {
            record = container.succeeding(&record);
        }
        assert!(machine("host", "id-host", "boot-2", 1).is_same_as(&record));
        assert!(!machine("other", "id-other", "boot-2", 1).is_same_as(&record));
    }
}
