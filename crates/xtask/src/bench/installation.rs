//! The builds that are measured, each with a Rancher double of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use kubecred_testbed::rancher::User;
use kubecred_testbed::{Generation, Person, Rancher};

use super::compared::Compared;
use super::timing;

const EXEC_INFO: &str = r#"{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","spec":{"interactive":false}}"#;
/// The plugin reads every environment variable, and a desktop's shell has about this many.
const EXTRA_VARIABLES: usize = 40;

/// The round trip to a distant server.
pub const LATENCY: Duration = Duration::from_millis(100);

pub struct Builds {
    pub current: Installation,
    /// The build that `current` must not be worse than, if `--baseline` names one.
    pub baseline: Option<Installation>,
    /// The current plugin as it is packaged for Linux. `--binaries` may lack it.
    pub static_plugin: Option<PathBuf>,
}

impl Builds {
    pub fn each(&self) -> Compared<&Installation> {
        Compared { current: &self.current, baseline: self.baseline.as_ref() }
    }
}

pub struct Installation {
    pub binaries: PathBuf,
    /// The dynamically linked `kubecred-exec`.
    pub plugin: PathBuf,
    pub rancher: Rancher,
    pub user: User,
}

impl Installation {
    pub fn start(binaries: &Path) -> Result<Self> {
        for program in ["kubecred", "kubecred-exec"] {
            ensure!(binaries.join(program).is_file(), "{} has no {program}", binaries.display());
        }
        let (binaries, rancher) = (binaries.canonicalize()?, Rancher::start(Generation::V2_12));
        let (plugin, user) = (binaries.join("kubecred-exec"), rancher.add_user("ann"));
        Ok(Self { binaries, plugin, rancher, user })
    }

    /// The same build with a new double, which has [`LATENCY`] and offers HTTP/2.
    pub fn with_distant_server(&self) -> Result<Self> {
        let installation = Self::start(&self.binaries)?;
        installation.rancher.set_latency(LATENCY);
        installation.rancher.set_http2(true);
        Ok(installation)
    }

    /// A new sandbox with a running daemon, a login and a plain file store.
    pub fn logged_in(&self) -> Person {
        self.log_in(Person::new(&self.binaries))
    }

    pub fn log_in(&self, mut person: Person) -> Person {
        person.set_env("KUBERNETES_EXEC_INFO", EXEC_INFO);
        for index in 0..EXTRA_VARIABLES {
            person.set_env(&format!("SOME_VARIABLE_{index}"), "a value of an ordinary length");
        }
        person.login(&self.rancher, &self.user);
        person
    }

    pub fn server_flag(&self) -> String {
        format!("--server={}", self.rancher.host())
    }

    /// The call that kubectl makes for a Rancher token, with more `flags`.
    pub fn token_call(&self, person: &Person, flags: &[&str]) -> Command {
        self.token_call_with(&self.plugin, person, flags)
    }

    pub fn token_call_with(&self, plugin: &Path, person: &Person, flags: &[&str]) -> Command {
        let arguments = ["token", &self.server_flag(), "--user=prod"];
        timing::command(person, plugin, &[&arguments, flags].concat())
    }
}
