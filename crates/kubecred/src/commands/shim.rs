//! `shim install | remove`, and passing other commands on to the real `rancher`.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};
#[cfg(unix)]
use std::{fs::remove_file as remove_link, os::unix::fs::symlink as make_link};

#[cfg(windows)]
use kubecred_protocol::sys::{copy_with_note as make_link, remove_with_note as remove_link};
use kubecred_protocol::{Call, Problem, sys};

use crate::{cli, output};

const PLUGIN: &str = "kubecred-exec";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a link named `rancher` to kubecred-exec; no file is overwritten
    Install(Folder),
    /// Remove that link
    Remove(Folder),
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

pub fn run(command: Command) -> Result<ExitCode, Problem> {
    match command {
        Command::Install(folder) => install(&folder.link()?)?,
        Command::Remove(folder) => remove(&folder)?,
        Command::Forward { arguments } => return forward(arguments),
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether this program is some copy of kubecred, or a link to one that has since moved.
pub fn is_ours(program: &Path) -> bool {
    let target = program.canonicalize().or_else(|_| fs::read_link(program));
    let by_name = target
        .is_ok_and(|it| it.file_stem().is_some_and(|stem| stem == PLUGIN || stem == "kubecred"));
    #[cfg(windows)]
    let by_name = by_name || sys::is_noted_copy(program);
    let length = |path: &Path| fs::metadata(path).map(|file| file.len()).ok();
    by_name
        || kubecred_plugin::sibling(PLUGIN).is_ok_and(|plugin| {
            length(&plugin).is_some_and(|it| Some(it) == length(program))
                && fs::read(plugin).ok() == fs::read(program).ok()
        })
}

/// The path by which a kubeconfig or link should name the plugin. The one on PATH outlasts
/// upgrades, where package managers move the file itself.
pub fn plugin_path() -> Result<PathBuf, Problem> {
    let plugin =
        kubecred_plugin::sibling(PLUGIN).ok().filter(|path| path.exists()).ok_or_else(|| {
            Problem::lasting("kubecred-exec is not beside kubecred")
                .hint("install both in the same folder")
        })?;
    let on_path = which::which(PLUGIN)
        .ok()
        .filter(|found| found.canonicalize().ok().as_ref() == Some(&plugin));
    let on_path = on_path.and_then(|path| std::path::absolute(path).ok());
    Ok(on_path.unwrap_or_else(|| dunce::simplified(&plugin).to_owned()))
}

impl Folder {
    fn link(&self) -> Result<PathBuf, Problem> {
        let call = Call::here(&[]);
        let folder = match (&self.dir, call.home()) {
            (Some(folder), _) => call.path(folder),
            (None, Some(home)) => {
                let usual = home.join(".local").join("bin");
                let own = plugin_path()?.parent().map(Path::to_owned);
                let own = own
                    .filter(|own| own.starts_with(home) && is_on_path(own) && !is_on_path(&usual));
                own.unwrap_or(usual)
            }
            (None, None) => {
                return Err(Problem::lasting("there is no home folder").hint("add --dir DIR"));
            }
        };
        Ok(folder.join(format!("rancher{EXE_SUFFIX}")))
    }
}

fn install(link: &Path) -> Result<(), Problem> {
    let (plugin, folder) = (plugin_path()?, link.parent().unwrap_or(link));
    let failed = |error: io::Error| {
        Problem::lasting(format!("cannot make {}: {error}", link.display()))
            .hint("name another folder with --dir")
    };
    if link.symlink_metadata().is_ok() {
        if !is_ours(link) {
            return Err(Problem::lasting(format!("{} exists and is not kubecred's, so it was left alone", link.display()))
                .hint("name a folder that comes earlier on PATH with --dir; that `rancher` then still gets its own commands"));
        }
        remove_link(link).map_err(failed)?;
    }
    fs::create_dir_all(folder).and_then(|()| make_link(&plugin, link)).map_err(failed)?;
    output::note(&format!("Installed {}.", link.display()));
    match which::which("rancher") {
        Ok(winner) if is_ours(&winner) => {}
        Ok(winner) => output::note(&format!(
            "warning: {} comes first on PATH and would be used instead; put {} before it.",
            winner.display(),
            folder.display()
        )),
        Err(_) => output::note(&format!("warning: {} is not on PATH; add it.", folder.display())),
    }
    Ok(())
}

fn remove(folder: &Folder) -> Result<(), Problem> {
    let named = folder.link()?;
    let on_path =
        which::which_all("rancher").into_iter().flatten().filter(|_| folder.dir.is_none());
    let mut removed = false;
    for link in [named.clone()].into_iter().chain(on_path).filter(|link| is_ours(link)) {
        remove_link(&link)
            .map_err(|it| Problem::lasting(format!("cannot remove {}: {it}", link.display())))?;
        output::note(&format!("Removed {}.", link.display()));
        removed = true;
    }
    if !removed && named.exists() {
        return Err(Problem::lasting(format!(
            "{} is not kubecred's, so it was left alone",
            named.display()
        ))
        .hint("if the shim is in another folder, name it with --dir"));
    }
    if !removed {
        output::note("There is no shim to remove.");
    }
    Ok(())
}

fn forward(arguments: Vec<OsString>) -> Result<ExitCode, Problem> {
    if let Some(index) = token_position(&arguments) {
        return cli::run(
            [OsString::from("kubecred")]
                .into_iter()
                .chain(arguments.into_iter().skip(index))
                .collect(),
        );
    }
    let real = which::which_all("rancher").into_iter().flatten().find(|program| !is_ours(program));
    let real = real.ok_or_else(|| {
        Problem::lasting("this `rancher` is kubecred's shim, which has only `token`, and the Rancher CLI is not on PATH")
            .hint("install the Rancher CLI in another folder on PATH")
    })?;
    let error = sys::hand_over(std::process::Command::new(&real).args(arguments));
    Err(Problem::lasting(format!("cannot run {}: {error}", real.display())))
}

/// Where `token` stands after the CLI's global flags, if it is the command.
fn token_position(arguments: &[OsString]) -> Option<usize> {
    let mut index = 0;
    loop {
        index += match arguments.get(index)?.to_str()? {
            "token" => return Some(index),
            "--config" | "-c" => 2,
            flag if flag == "--debug"
                || flag.starts_with("--config=")
                || flag.starts_with("-c=") =>
            {
                1
            }
            _ => return None,
        };
    }
}

fn is_on_path(folder: &Path) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|entry| entry == folder)
}
