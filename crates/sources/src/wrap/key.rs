//! The lease key of a wrapped plugin. It covers everything that could decide whose credential the
//! plugin prints: a needless cache miss costs one run, but a wrong hit acts as another user.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_protocol::{ClusterInfo, Error, Invocation, Key, KeyBuilder, Result, Secret};
use zeroize::Zeroizing;

use super::flags::WrapFlags;
use super::named_paths::{self, NamedPaths};
use super::snapshot::{Snapshot, is_descriptor};
use crate::call_id::call_id;
use crate::input::{MAX_FILE_SIZE, check_file};
use crate::to_json;

/// Variables that name a file with a cloud credential.
const CREDENTIAL_FILE_VARIABLES: [&str; 4] = [
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_FEDERATED_TOKEN_FILE",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
];

/// What a lease key is made of.
pub struct KeyInputs {
    /// Every input except the named files. A plugin may write to those, so they are read again
    /// after it has run.
    fixed: KeyBuilder,
    pub paths: NamedPaths,
    pub files: Snapshot,
}

impl KeyInputs {
    pub fn key_with(&self, files: &Snapshot) -> Key {
        files.finish_key(self.fixed.clone())
    }
}

pub fn key_inputs(
    flags: &WrapFlags,
    ttl: Option<Duration>,
    cluster: Option<&ClusterInfo>,
    invocation: &Invocation,
) -> Result<KeyInputs> {
    let environment = invocation.environment_digest;
    let environment =
        environment.ok_or_else(|| Error::permanent("the caller sent no environment digest"))?;
    if let Some(folder) = flags.key_file.iter().find(|path| invocation.path(path).is_dir()) {
        return Err(Error::permanent(format!("--key-file {} is a folder", folder.display()))
            .hint("name each file that decides the identity"));
    }
    for path in &flags.key_file {
        check_file(&invocation.path(path), "--key-file")?;
    }
    let mut key = Key::builder("wrap")
        .part(environment.0)
        .optional_part(ttl.map(|it| it.as_secs().to_le_bytes()))
        .optional_part(cluster.map(to_json).as_ref().map(Secret::expose));
    for (name, value) in &invocation.exec_env {
        key = key.part("variable").part(name).part(value.expose());
    }
    for word in &flags.command {
        key = key.part("word").part(word);
    }
    let directory = invocation.directory.as_ref();
    key = key.optional_part(directory.filter(|_| names_relative_path(&flags.command, invocation)));
    let key_files = flags.key_file.iter().map(|path| invocation.path(path));
    let files: Vec<_> = cloud_account_files(invocation).into_iter().chain(key_files).collect();
    let fixed = files.iter().fold(key, |key, path| add_file(key, path));
    let mut paths = named_paths::find(&flags.command, invocation);
    paths.retain(|(path, _)| !files.contains(path) || is_descriptor(path));
    let files = Snapshot::take(&paths);
    // If the files cannot all be compared, no other call may have this key.
    let fixed = if files.is_incomplete { fixed.part(call_id(invocation)) } else { fixed };
    Ok(KeyInputs { fixed, paths, files })
}

/// Whether an argument, or a part of one as in `sh -c`, names a file in the working directory.
fn names_relative_path(command: &[String], invocation: &Invocation) -> bool {
    let words = command.iter().flat_map(|word| {
        let parts = word.split([' ', '=', '\'', '"']).filter(|part| part.len() < word.len());
        parts.chain([word.as_str()])
    });
    words
        .filter(|word| !word.is_empty() && !word.starts_with('-') && Path::new(word).is_relative())
        .any(|word| !Path::new(word).starts_with("~") && invocation.path(word).exists())
}

/// The files in which aws, az and gcloud keep the active account.
fn cloud_account_files(invocation: &Invocation) -> Vec<PathBuf> {
    let from_variable = |name| invocation.variable(name).map(|path| invocation.path(path));
    let in_home = |path| Some(invocation.home()?.join(path));
    let azure = from_variable("AZURE_CONFIG_DIR").or_else(|| in_home(".azure"));
    let mut files = Vec::new();
    files.extend(from_variable("AWS_CONFIG_FILE").or_else(|| in_home(".aws/config")));
    files.extend(
        from_variable("AWS_SHARED_CREDENTIALS_FILE").or_else(|| in_home(".aws/credentials")),
    );
    files.extend(azure.map(|folder| folder.join("azureProfile.json")));
    files.extend(CREDENTIAL_FILE_VARIABLES.into_iter().filter_map(from_variable));
    let gcloud = from_variable("CLOUDSDK_CONFIG")
        .or_else(|| Some(from_variable("APPDATA").filter(|_| cfg!(windows))?.join("gcloud")))
        .or_else(|| in_home(".config/gcloud"));
    if let Some(folder) = gcloud.filter(|folder| folder.exists()) {
        files.extend(gcloud_files(&folder, invocation));
    }
    files
}

fn gcloud_files(folder: &Path, invocation: &Invocation) -> [PathBuf; 3] {
    let saved_name = read_small_file(&folder.join("active_config"));
    let saved_name = saved_name.as_ref().map(|bytes| String::from_utf8_lossy(bytes));
    let name = invocation.variable("CLOUDSDK_ACTIVE_CONFIG_NAME").or(saved_name.as_deref());
    let configuration = format!("configurations/config_{}", name.unwrap_or("default").trim());
    [&configuration, "active_config", "application_default_credentials.json"]
        .map(|it| folder.join(it))
}

/// Adds a file's content, because cloud tools often rewrite a file without changing it. A file that
/// is too large or cannot be read adds its size and modification time instead.
fn add_file(key: KeyBuilder, path: &Path) -> KeyBuilder {
    let Ok(metadata) = fs::metadata(path) else { return key.part("no file") };
    if let Some(bytes) = read_small_file(path) {
        return key.part("file").part(bytes);
    }
    let (size, modified) = (metadata.len(), metadata.modified().ok());
    key.part("unread file").part(format!("{} {size} {modified:?}", path.display()))
}

fn read_small_file(path: &Path) -> Option<Zeroizing<Vec<u8>>> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_SIZE)?;
    fs::read(path).ok().map(Into::into)
}
