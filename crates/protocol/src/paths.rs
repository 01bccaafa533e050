//! Where the store, the logs and the socket are.

use std::env;
use std::path::{Path, PathBuf};

use kubecred_os::machine;

use crate::{Key, variables};

/// The folder that holds the roots of further machines that share a home.
const MACHINES: &str = "machines";

/// The folders of one daemon.
///
/// The socket sits beside the store rather than in `XDG_RUNTIME_DIR`: a desktop, an SSH session
/// and a cron job share one store, so they must find one daemon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    /// What `KUBECRED_HOME` names, or its default. Empty for a user with no home folder.
    home: PathBuf,
    root: PathBuf,
    location: Location,
}

/// Where the root is.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Location {
    /// In the home, or in a machine's folder below it.
    Home,
    /// Under `TMPDIR`, because the usual root cannot be written or there is none.
    Temporary { usual_store: Option<PathBuf> },
}

impl Paths {
    pub fn under(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self { home: root.clone(), root, location: Location::Home }
    }

    /// The paths of the private daemon under `kubecred run`, or else those of the user's daemon.
    pub fn from_environment() -> Self {
        path_variable(variables::JOB).map_or_else(Self::of_user, Self::under)
    }

    /// The paths of the user's daemon, even under `kubecred run`.
    pub fn of_user() -> Self {
        let home = path_variable(variables::HOME).or_else(|| {
            let folders = directories::ProjectDirs::from("", "", "kubecred")?;
            Some(folders.state_dir().unwrap_or(folders.data_local_dir()).to_owned())
        });
        match home {
            Some(home) => Self::under(home).on_this_machine(),
            None => Self::under("").temporary(),
        }
    }

    /// A machine that has been given a root of its own keeps using it.
    fn on_this_machine(self) -> Self {
        // Most homes have one machine, and their warm calls pay for only this test.
        if !self.home.join(MACHINES).exists() {
            return self;
        }
        let own_roots = [self.for_host_name(), self.for_machine_id()];
        own_roots.into_iter().find(|paths| paths.root.exists()).unwrap_or(self)
    }

    /// This machine's own root. It outlasts a new host name, and all containers share it.
    pub fn for_machine_id(&self) -> Self {
        self.for_machine(None)
    }

    /// The own root of a machine that only its host name tells from another.
    pub fn for_host_name(&self) -> Self {
        self.for_machine(Some(machine::host_name()))
    }

    fn for_machine(&self, host_name: Option<String>) -> Self {
        let name = Key::builder("machine").optional_part(machine::id()).optional_part(host_name);
        Self { root: self.home.join(MACHINES).join(name.finish().prefix()), ..self.clone() }
    }

    /// Whether this process runs under `kubecred run`.
    pub fn is_under_run() -> bool {
        env::var_os(variables::JOB).is_some_and(|root| !root.is_empty())
    }

    /// The paths to use when this root cannot be written.
    pub fn temporary(&self) -> Self {
        if self.is_temporary() {
            return self.clone();
        }
        let name = format!("kubecred-{}-{}", kubecred_os::user_name(), self.digest().prefix());
        let usual_store = if self.home.as_os_str().is_empty() { None } else { Some(self.store()) };
        Self {
            home: self.home.clone(),
            root: env::temp_dir().join(name),
            location: Location::Temporary { usual_store },
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.location != Location::Home
    }

    /// The store folder that temporary paths stand in for.
    pub fn read_only_store(&self) -> Option<&Path> {
        match &self.location {
            Location::Temporary { usual_store } => usual_store.as_deref(),
            Location::Home => None,
        }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A hash of the root path, for use in the name of a folder or pipe.
    fn digest(&self) -> Key {
        Key::builder("root").part(self.root.as_os_str().as_encoded_bytes()).finish()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("store")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn run(&self) -> PathBuf {
        self.root.join("run")
    }

    pub fn socket(&self) -> PathBuf {
        #[cfg(windows)]
        {
            // Windows ignores letter case in paths, and all users share one namespace of pipes.
            let root = Self::under(self.root.as_os_str().to_ascii_lowercase()).digest();
            format!(r"\\.\pipe\kubecred-{}-{}", kubecred_os::user_name(), root.prefix()).into()
        }
        #[cfg(unix)]
        self.root.join("run/daemon.sock")
    }
}

/// The absolute path in one of this process's variables, unless that is empty.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    let typed = env::var_os(name).filter(|value| !value.is_empty())?;
    let path = expand_home(Path::new(&typed), env::home_dir().as_deref());
    // Collecting the components drops a trailing slash, so that one folder has one name.
    Some(std::path::absolute(&path).unwrap_or(path).components().collect())
}

/// Expands a leading `~`. No shell does that in a kubeconfig, in quotes, or after `--flag=`.
pub fn expand_home(path: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
