//! The policy file, in which the machine's administrator can forbid features.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kubecred_protocol::{Component, Error, Result, path_variable, variables};
use serde::Deserialize;

use crate::input;

/// Unknown keys are refused: a misspelt key must not silently allow a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is one key of the file")]
pub struct Policy {
    #[serde(rename = "allow-rolling-login")]
    pub rolling: bool,
    #[serde(rename = "allow-key-rotation")]
    pub rotation: bool,
    #[serde(rename = "allow-unsealed-store")]
    pub unsealed_store: bool,
    #[serde(rename = "allow-login-window")]
    pub login_window: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { rolling: true, rotation: true, unsealed_store: true, login_window: true }
    }
}

impl Policy {
    /// The system's policy, tightened by the file in `KUBECRED_POLICY`.
    pub fn load() -> Result<Self> {
        // A broken link is an error: it must not silently allow every feature.
        let is_missing = |path: &PathBuf| {
            path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        let system = Some(Self::system_path()).filter(|path| !is_missing(path));
        let extra = path_variable(variables::POLICY);
        system.into_iter().chain(extra).try_fold(Self::default(), |all, path| {
            let one = Self::read(&path)?;
            Ok(Self {
                rolling: all.rolling && one.rolling,
                rotation: all.rotation && one.rotation,
                unsealed_store: all.unsealed_store && one.unsealed_store,
                login_window: all.login_window && one.login_window,
            })
        })
    }

    pub fn system_path() -> PathBuf {
        if cfg!(windows) {
            PathBuf::from(r"C:\ProgramData\kubecred\policy.toml")
        } else {
            PathBuf::from("/etc/kubecred/policy.toml")
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let text = input::read_file(path, "the policy file");
        let policy = text.and_then(|text| Self::parse(text.expose(), path));
        policy.map_err(|error| error.component(Component::Store))
    }

    /// `path` is the name that an error gives the text.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        toml_edit::de::from_str(text).map_err(|error| {
            let line = input::line_at(text, error.span().map_or(0, |span| span.start));
            let (file, cause) = (path.display(), error.message().trim());
            Error::permanent(format!("{file}, line {line}, is not a valid policy: {cause}"))
                .hint("ask the machine's administrator to correct it")
        })
    }
}
