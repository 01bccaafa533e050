//! The policy files, in which the machine's administrator limits what kubecred does.
//!
//! A further file can only forbid more. A file that cannot be read is an error, and allows nothing.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kubecred_protocol::{Component, Error, Result, path_variable, variables};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::file_version::FileVersion;
use crate::flags::SHORTEST_TTL;
use crate::{input, parse_duration};

const ASK_ADMINISTRATOR: &str = "ask the machine's administrator";

/// The policy that was read last, and the version of each of its files.
static CACHE: Mutex<Option<(Vec<FileVersion>, Arc<Policy>)>> = Mutex::new(None);

/// Something that a policy file can forbid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    RollingLogin,
    KeyRotation,
    UnsealedStore,
    LoginWindow,
    UnscopedTokens,
    SkipVerify,
    Export,
}

impl Feature {
    pub const ALL: [Self; 7] = [
        Self::RollingLogin,
        Self::KeyRotation,
        Self::UnsealedStore,
        Self::LoginWindow,
        Self::UnscopedTokens,
        Self::SkipVerify,
        Self::Export,
    ];

    /// The feature's key in the file.
    pub fn key(self) -> &'static str {
        match self {
            Self::RollingLogin => "allow-rolling-login",
            Self::KeyRotation => "allow-key-rotation",
            Self::UnsealedStore => "allow-unsealed-store",
            Self::LoginWindow => "allow-login-window",
            Self::UnscopedTokens => "allow-unscoped-tokens",
            Self::SkipVerify => "allow-skip-verify",
            Self::Export => "allow-export",
        }
    }
}

#[derive(Debug, Default)]
pub struct Policy {
    files: Vec<PolicyFile>,
}

/// Unknown keys are refused: a misspelt key must not silently allow a feature.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct PolicyFile {
    #[serde(skip)]
    path: PathBuf,
    allow_rolling_login: Option<bool>,
    allow_key_rotation: Option<bool>,
    allow_unsealed_store: Option<bool>,
    allow_login_window: Option<bool>,
    allow_unscoped_tokens: Option<bool>,
    allow_skip_verify: Option<bool>,
    allow_export: Option<bool>,
    #[serde(deserialize_with = "token_ttl")]
    max_token_ttl: Option<Duration>,
    confirm: Vec<String>,
    record_to_syslog: bool,
}

impl Policy {
    /// The system's policy, tightened by the file in `KUBECRED_POLICY`.
    pub fn load() -> Result<Arc<Self>> {
        let paths = Self::paths();
        // Taken first, so that a file that changes while it is read is read again.
        let versions = settled_versions(&paths);
        let files = paths.iter().map(|path| PolicyFile::read(path));
        let policy = Arc::new(Self { files: files.collect::<Result<_>>()? });
        let cached = versions.map(|versions| (versions, policy.clone()));
        *CACHE.lock().unwrap_or_else(PoisonError::into_inner) = cached;
        Ok(policy)
    }

    /// Like [`Self::load`], for the thread that answers callers. It only compares the files'
    /// versions, and has another thread read them if they have changed.
    pub async fn current() -> Result<Arc<Self>> {
        let paths = Self::paths();
        if paths.is_empty() {
            return Ok(Arc::default());
        }
        if let Some(versions) = settled_versions(&paths)
            && let Some((cached, policy)) = &*CACHE.lock().unwrap_or_else(PoisonError::into_inner)
            && *cached == versions
        {
            return Ok(policy.clone());
        }
        let loaded = tokio::task::spawn_blocking(Self::load).await;
        loaded.map_err(|error| Error::permanent(error.to_string()))?
    }

    /// The files that make up the policy.
    pub fn paths() -> Vec<PathBuf> {
        // A broken link is an error: it must not silently allow every feature.
        let is_missing = |path: &PathBuf| {
            path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        let system = Some(Self::system_path()).filter(|path| !is_missing(path));
        system.into_iter().chain(path_variable(variables::POLICY)).collect()
    }

    pub fn system_path() -> PathBuf {
        if cfg!(windows) {
            PathBuf::from(r"C:\ProgramData\kubecred\policy.toml")
        } else {
            PathBuf::from("/etc/kubecred/policy.toml")
        }
    }

    /// The policy of these files' texts.
    pub fn parse(files: &[(&str, &Path)]) -> Result<Self> {
        let files = files.iter().map(|(text, path)| PolicyFile::parse(text, path));
        Ok(Self { files: files.collect::<Result<_>>()? })
    }

    /// The first file that forbids the feature.
    pub fn forbidding_file(&self, feature: Feature) -> Option<&Path> {
        self.files.iter().find(|file| file.forbids(feature)).map(|file| file.path.as_path())
    }

    /// Fails if the feature is forbidden. `what` follows "this machine's policy forbids".
    pub fn check(&self, feature: Feature, what: &str) -> Result<()> {
        match self.forbidding_file(feature) {
            Some(path) => Err(Self::refusal(what, feature.key(), path)),
            None => Ok(()),
        }
    }

    /// The error for something that `key` in the file at `path` forbids.
    pub fn refusal(what: &str, key: &str, path: &Path) -> Error {
        let path = path.display();
        Error::permanent(format!("this machine's policy forbids {what} ({key} in {path})"))
            .hint(ASK_ADMINISTRATOR)
    }

    /// The lowest `max-token-ttl`, and its file.
    pub fn max_token_ttl(&self) -> Option<(Duration, &Path)> {
        self.files.iter().filter_map(|file| Some((file.max_token_ttl?, file.path.as_path()))).min()
    }

    /// Each pattern of clusters that are always guarded, and its file.
    pub fn confirm(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.files.iter().flat_map(|file| {
            file.confirm.iter().map(|pattern| (pattern.as_str(), file.path.as_path()))
        })
    }

    /// The first file that sets `record-to-syslog`.
    pub fn record_to_syslog(&self) -> Option<&Path> {
        self.files.iter().find(|file| file.record_to_syslog).map(|file| file.path.as_path())
    }
}

impl PolicyFile {
    fn read(path: &Path) -> Result<Self> {
        let text = input::read_file(path, "the policy file");
        let file = text.and_then(|text| Self::parse(text.expose(), path));
        file.map_err(|error| error.component(Component::Store))
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let file = toml_edit::de::from_str(text).map_err(|error| {
            let line = input::line_at(text, error.span().map_or(0, |span| span.start));
            let (file, cause) = (path.display(), error.message().trim());
            Error::permanent(format!("{file}, line {line}, is not a valid policy: {cause}"))
                .hint(format!("{ASK_ADMINISTRATOR} to correct it"))
        })?;
        Ok(Self { path: path.to_owned(), ..file })
    }

    fn forbids(&self, feature: Feature) -> bool {
        let is_allowed = match feature {
            Feature::RollingLogin => self.allow_rolling_login,
            Feature::KeyRotation => self.allow_key_rotation,
            Feature::UnsealedStore => self.allow_unsealed_store,
            Feature::LoginWindow => self.allow_login_window,
            Feature::UnscopedTokens => self.allow_unscoped_tokens,
            Feature::SkipVerify => self.allow_skip_verify,
            Feature::Export => self.allow_export,
        };
        is_allowed == Some(false)
    }
}

/// `None` if a file is missing, or so new that its next change might not show.
fn settled_versions(paths: &[PathBuf]) -> Option<Vec<FileVersion>> {
    paths.iter().map(|path| FileVersion::of(path).filter(FileVersion::is_settled)).collect()
}

fn token_ttl<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let ttl = parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    if ttl < SHORTEST_TTL {
        return Err(D::Error::custom("a token must last 5s or more"));
    }
    Ok(Some(ttl))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(system: &str, extra: &str) -> Result<Policy> {
        Policy::parse(&[(system, Path::new("system.toml")), (extra, Path::new("extra.toml"))])
    }

    #[test]
    fn a_second_file_only_forbids_more_and_a_refusal_names_the_key_and_the_file() {
        for feature in Feature::ALL {
            let key = feature.key();
            let (allow, forbid) = (format!("{key} = true"), format!("{key} = false"));
            let refusal = |system, extra| {
                policy(system, extra).unwrap().check(feature, "it").err().map(|it| it.message)
            };
            let named = |file| Some(format!("this machine's policy forbids it ({key} in {file})"));
            assert_eq!(refusal(&allow, ""), None);
            assert_eq!(refusal(&forbid, &allow), named("system.toml"));
            assert_eq!(refusal(&allow, &forbid), named("extra.toml"));
        }
    }

    #[test]
    fn the_lowest_ttl_every_pattern_and_any_syslog_setting_hold() {
        let system = "max-token-ttl = '1h'\nconfirm = ['prod-*']\nrecord-to-syslog = true";
        let extra = "max-token-ttl = '2h'\nconfirm = ['local']\nrecord-to-syslog = false";
        let (system_path, extra_path) = (Path::new("system.toml"), Path::new("extra.toml"));
        let both = policy(system, extra).unwrap();
        assert_eq!(both.max_token_ttl(), Some((Duration::from_hours(1), system_path)));
        assert!(both.confirm().eq([("prod-*", system_path), ("local", extra_path)]));
        assert_eq!(both.record_to_syslog(), Some(system_path));
        let lower = policy(system, "max-token-ttl = '10m'").unwrap();
        assert_eq!(lower.max_token_ttl(), Some((Duration::from_mins(10), extra_path)));
    }

    #[test]
    fn a_value_that_could_be_misread_is_refused() {
        for line in ["max-token-ttl = 60", "max-token-ttl = '0s'", "confirm = 'a'", "path = 'a'"] {
            let message = policy("", &format!("\n{line}")).unwrap_err().message;
            assert!(message.starts_with("extra.toml, line 2, is not a valid policy"), "{message}");
        }
    }
}
