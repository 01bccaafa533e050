//! Puts Keycloak in the tool cache, built and with its database made.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;
use sha2::{Digest, Sha256};

use crate::tools;

const VERSION: &str = "26.4.7";
const SHA256: &str = "aca60ab72ae4d67adc6b8fe7fca5e08d16a6bb5e4a4f2ebb54050e3f5503fd2b";

/// The name and the password of the administrator.
pub(super) const ADMIN: &str = "admin";
/// Making the database takes most of a first start, so each server begins with a copy of this one.
pub(super) const DATABASE: &str = "data/h2/keycloakdb.mv.db";

/// Installs Keycloak with Maven if the cache lacks it. A failure is reported on stderr, and the
/// tests that need it are then skipped.
pub fn install() {
    if let Err(error) = tools::cached(prefix(), fill) {
        tools::say(&format!("could not install Keycloak {VERSION}: {error:#}"));
    }
}

/// Keycloak's folder, if it is installed and there is a Java to run it.
pub(super) fn find() -> Option<PathBuf> {
    Some(prefix()).filter(|it| it.join(tools::INSTALLED).exists() && which::which("java").is_ok())
}

/// A command with the environment that `kc.sh` needs, and none of the user's `KC_` settings.
pub(super) fn command(program: impl AsRef<OsStr>) -> Command {
    // The optimising compiler costs more time than it saves in a short run.
    let java_options = "-Djava.net.preferIPv4Stack=true -XX:TieredStopAtLevel=1";
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("JAVA_OPTS_KC_HEAP", "-Xms64m -Xmx512m")
        .env("JAVA_OPTS_APPEND", java_options);
    command
}

fn prefix() -> PathBuf {
    tools::cache_folder().join(format!("keycloak-{VERSION}"))
}

fn fill(prefix: &Path) -> anyhow::Result<()> {
    let download = tempfile::tempdir()?;
    tools::run(
        tools::maven("copy", download.path())
            .arg("-DoutputDirectory=.")
            .arg(format!("-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz")),
    )?;
    let archive = download.path().join(format!("keycloak-quarkus-dist-{VERSION}.tar.gz"));
    let digest = hex::encode(Sha256::digest(fs::read(&archive)?));
    ensure!(digest == SHA256, "the archive's SHA-256 is {digest}, not {SHA256}");

    // An interrupted installation may have left half a database.
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    fs::create_dir_all(prefix)?;
    tools::run(
        Command::new("tar")
            .arg("-xzf")
            .arg(archive)
            .arg("--strip-components=1")
            .current_dir(prefix),
    )?;
    let script = prefix.join("bin/kc.sh");
    tools::run(command(&script).args(["build", "--db=dev-file"]))?;
    let arguments = ["bootstrap-admin", "user", "--optimized", "--username", ADMIN];
    tools::run(
        command(&script).args(arguments).args(["--password:env", "ADMIN"]).env("ADMIN", ADMIN),
    )
}
