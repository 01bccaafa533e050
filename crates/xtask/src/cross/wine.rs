//! A Wine installation of the project's own, and running Windows programs in it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use kubecred_testbed::Person;

use crate::workspace;

pub const WINDOWS_COMPILER: &str = "x86_64-w64-mingw32-gcc";
/// A Wine prefix. Dropping it ends every program that runs in it.
pub struct Wine {
    prefix: PathBuf,
}

impl Wine {
    /// Starts Wine's services now, so that they do not inherit a later command's pipes.
    pub fn start(prefix: &Path) -> Result<Self> {
        fs::create_dir_all(prefix)?;
        let wine = Self { prefix: prefix.to_owned() };
        workspace::run(wine.command("wineserver").arg("--persistent"))?;
        workspace::run(wine.command("wine").arg("wineboot"))?;
        let library = prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            let source = workspace::root().join("crates/xtask/src/cross/process_prng.c");
            let mut compiler = Command::new(WINDOWS_COMPILER);
            workspace::run(
                compiler.arg("-shared").arg(source).arg("-o").arg(library).arg("-ladvapi32"),
            )?;
        }
        Ok(wine)
    }

    /// Lets `person` run the Windows program at `program` as `name`.
    pub fn add_program(&self, person: &mut Person, name: &str, program: &Path) -> Result<()> {
        for (variable, value) in self.variables() {
            person.set_env(variable, value);
        }
        // Wine gives each process the Unix standard error of its parent, whatever handles it
        // inherits, so a daemon would hold that pipe open. Standard output has no such flaw.
        let script = format!(
            "errors=$(mktemp)\n'{}' '{}' \"$@\" 2>\"$errors\"\ncode=$?\n\
             cat \"$errors\" >&2\nrm \"$errors\"\nexit $code",
            which::which("wine")?.display(),
            program.display(),
        );
        person.add_script(name, &script);
        Ok(())
    }

    /// Puts a stand-in where Chrome installs itself, because Chrome does not run under Wine 8.
    pub fn install_fake_browser(&self) -> Result<()> {
        let folder = self.prefix.join("drive_c/Program Files/Google/Chrome/Application");
        fs::create_dir_all(&folder)?;
        let source = workspace::root().join("crates/xtask/src/cross/fake_browser.c");
        let mut compiler = Command::new(WINDOWS_COMPILER);
        workspace::run(compiler.arg(source).arg("-o").arg(folder.join("chrome.exe")))
    }

    /// Ends every program that runs in the prefix.
    pub fn stop(&self) {
        for flag in ["--kill", "--wait"] {
            let _ = self.command("wineserver").arg(flag).status();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // With no display, nothing can open a window on a developer's desktop.
        command.envs(self.variables()).env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn variables(&self) -> [(&str, &OsStr); 4] {
        [
            ("WINEPREFIX", self.prefix.as_ref()),
            ("WINEDEBUG", "-all".as_ref()),
            ("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=".as_ref()),
            ("LC_ALL", "C.UTF-8".as_ref()),
        ]
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        self.stop();
    }
}
