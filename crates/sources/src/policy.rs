//! The policy file, in which the machine's administrator can forbid features.

use std::env;
use std::path::{Path, PathBuf};

use kubecred_protocol::{Component, Error, Result, variables};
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
        let system =
            Some(Self::system_path()).filter(|path| !matches!(path.try_exists(), Ok(false)));
        let extra = env::var_os(variables::POLICY).filter(|path| !path.is_empty());
        system.into_iter().chain(extra.map(PathBuf::from)).try_fold(Self::default(), |all, path| {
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
        toml_edit::de::from_str(
            input::read_file(path, "the policy file")
                .map_err(|it| it.component(Component::Store))?
                .expose(),
        )
        .map_err(|error| {
            Error::permanent(format!(
                "{} is not a valid policy: {}",
                path.display(),
                error.message()
            ))
            .hint("ask the machine's administrator to correct it")
            .component(Component::Store)
        })
    }
}
