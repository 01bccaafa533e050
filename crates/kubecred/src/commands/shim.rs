//! `shim install | status | remove`, and passing other commands on to the real `rancher`.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};
#[cfg(unix)]
use std::{fs::remove_file as remove_link, os::unix::fs::symlink as make_link};

#[cfg(windows)]
use kubecred_plugin::noted_copy::{copy_with_note as make_link, remove_with_note as remove_link};
use kubecred_protocol::{Error, Result};

use crate::installation::{is_kubecred, plugin_path};
use crate::output;

#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  kubecred shim install")]
pub enum Command {
    /// Make a link named `rancher` to kubecred-exec; no file is overwritten
    #[command(after_help = "Example:\n  kubecred shim install --dir ~/bin")]
    Install(Folder),
    /// Say whether `rancher` on PATH is the shim; the exit status is 1 if it is not
    #[command(after_help = "Example:\n  kubecred shim status")]
    Status,
    /// Remove the link that `shim install` made
    #[command(after_help = "Example:\n  kubecred shim remove")]
    Remove(Folder),
    /// Run a command that the shim received
    #[command(hide = true)]
    Forward {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
}

#[derive(clap::Args)]
pub struct Folder {
    /// The link's folder [default: ~/.local/bin, or kubecred's own if only that is on PATH]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

/// For `rancher token ...`, returns the kubecred command line to run instead.
pub fn run(command: Command) -> Result<Option<Vec<OsString>>> {
    match command {
        Command::Install(folder) => install(&folder.link()?).map(|()| None),
        Command::Status => status().map(|()| None),
        Command::Remove(folder) => remove(&folder).map(|()| None),
        Command::Forward { arguments } => forward(&arguments).map(Some),
    }
}

impl Folder {
    /// The path of the link named `rancher`.
    fn link(&self) -> Result<PathBuf> {
        let invocation = kubecred_plugin::current_invocation(&[]);
        let folder = match (&self.dir, invocation.home()) {
            (Some(folder), _) => invocation.path(folder),
            (None, Some(home)) => default_folder(home)?,
            (None, None) => Err(Error::permanent("there is no home folder").hint("add --dir DIR"))?,
        };
        Ok(folder.join(format!("rancher{EXE_SUFFIX}")))
    }
}

fn default_folder(home: &Path) -> Result<PathBuf> {
    let local_bin = home.join(".local").join("bin");
    let is_better = |it: &&Path| it.starts_with(home) && is_on_path(it) && !is_on_path(&local_bin);
    Ok(plugin_path()?.parent().filter(is_better).unwrap_or(&local_bin).to_owned())
}

fn install(link: &Path) -> Result<()> {
    let (plugin, folder) = (plugin_path()?, link.parent().unwrap_or(link));
    let failed = |error: io::Error| {
        Error::permanent(format!("cannot make {}: {error}", link.display()))
            .hint("name another folder with --dir")
    };
    kubecred_os::check_may_create(folder).map_err(failed)?;
    if link.symlink_metadata().is_ok() {
        if !is_kubecred(link) {
            let hint = "name a folder that comes earlier on PATH with --dir; \
                        that `rancher` then still gets its own commands";
            return Err(foreign_file(link).hint(hint));
        }
        remove_link(link).map_err(failed)?;
    }
    fs::create_dir_all(folder).and_then(|()| make_link(&plugin, link)).map_err(failed)?;
    output::message(&format!("Installed {}.", link.display()));
    match which::which("rancher") {
        Ok(found) if is_kubecred(&found) => {}
        Ok(found) => output::message(&format!(
            "warning: {} comes first on PATH and would be used instead; put {} before it.",
            found.display(),
            folder.display()
        )),
        Err(_) => {
            output::message(&format!("warning: {} is not on PATH; add it.", folder.display()));
        }
    }
    Ok(())
}

fn status() -> Result<()> {
    let on_path: Vec<_> = which::which_all("rancher").into_iter().flatten().collect();
    let real = on_path.iter().find(|path| !is_kubecred(path));
    let usual = Folder { dir: None }.link().ok();
    let Some(shim) = on_path.iter().chain(&usual).find(|path| is_kubecred(path)) else {
        let error = Error::permanent("the shim is not installed on PATH");
        return Err(error.hint("run `kubecred shim install`"));
    };
    let (name, folder) = (shim.display(), shim.parent().unwrap_or(shim).display());
    let (cause, hint): (String, String) = match on_path.first() {
        _ if !shim.exists() => ("its link is broken".into(), "run `kubecred shim install`".into()),
        None => ("it is not on PATH".into(), format!("add {folder} to PATH")),
        Some(first) if first != shim => {
            (format!("{} comes first on PATH", first.display()), format!("put {folder} before it"))
        }
        Some(_) => {
            output::line(&format!("`rancher token` runs kubecred, through {name}."))?;
            return real.map_or(Ok(()), |real| {
                output::line(&format!("Other `rancher` commands run {}.", real.display()))
            });
        }
    };
    Err(Error::permanent(format!("the shim {name} is not used: {cause}")).hint(hint))
}

fn remove(folder: &Folder) -> Result<()> {
    let expected = folder.link()?;
    let on_path =
        which::which_all("rancher").into_iter().flatten().filter(|_| folder.dir.is_none());
    let mut removed = false;
    for link in [expected.clone()].into_iter().chain(on_path).filter(|link| is_kubecred(link)) {
        remove_link(&link)
            .map_err(|it| Error::permanent(format!("cannot remove {}: {it}", link.display())))?;
        output::message(&format!("Removed {}.", link.display()));
        removed = true;
    }
    if !removed && expected.exists() {
        return Err(
            foreign_file(&expected).hint("if the shim is in another folder, name it with --dir")
        );
    }
    if !removed {
        output::message("There is no shim to remove.");
    }
    Ok(())
}

fn foreign_file(path: &Path) -> Error {
    Error::permanent(format!("{} is not kubecred's, so it was left alone", path.display()))
}

/// Returns kubecred's command line for `token`. For any other command, it replaces this process
/// with the real Rancher CLI.
fn forward(arguments: &[OsString]) -> Result<Vec<OsString>> {
    if let Some(index) = token_position(arguments) {
        return Ok([&["kubecred".into()], &arguments[index..]].concat());
    }
    let real = which::which_all("rancher").into_iter().flatten().find(|it| !is_kubecred(it));
    let real = real.ok_or_else(|| {
        let message = "this `rancher` is kubecred's shim, which has only `token`, \
                       and the Rancher CLI is not on PATH";
        Error::permanent(message).hint("install the Rancher CLI in another folder on PATH")
    })?;
    let error = kubecred_os::exec(std::process::Command::new(&real).args(arguments));
    Err(Error::permanent(format!("cannot run {}: {error}", real.display())))
}

/// The index of `token`, if that is the first word after the Rancher CLI's global flags.
fn token_position(arguments: &[OsString]) -> Option<usize> {
    let mut index = 0;
    loop {
        index += match arguments.get(index)?.to_str()? {
            "token" => return Some(index),
            "--config" | "-c" => 2,
            "--debug" => 1,
            flag if flag.starts_with("--config=") || flag.starts_with("-c=") => 1,
            _ => return None,
        };
    }
}

fn is_on_path(folder: &Path) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|entry| entry == folder)
}
