//! All that could decide whose credential a plugin prints. When in doubt it counts: a miss costs
//! one run, but a wrong hit acts as somebody else.

use std::fs;
use std::path::{Path, PathBuf};

use kubecred_protocol::{Call, Key, KeyBuilder, Problem, variables};

use super::Wrapped;
use crate::input::FILE_LIMIT;

pub fn key(wrapped: &Wrapped) -> Result<Key, Problem> {
    let Wrapped { arguments, ttl, cluster, call } = wrapped;
    let environment = call
        .environment
        .ok_or_else(|| Problem::lasting("the call does not describe its variables"))?;
    let mut key =
        Key::of("wrap").and(environment.0).and_maybe(ttl.map(|it| it.as_secs().to_le_bytes()));
    key =
        key.and_maybe(cluster.as_ref().map(|it| serde_json::to_vec(it).expect("it is plain data")));
    for (name, value) in &call.additions {
        key = key.and("variable").and(name).and(value.expose());
    }
    for word in &arguments.command {
        key = key.and("word").and(word);
    }
    // The folder counts only where a word, or a part of one as in `sh -c`, names something in it.
    let parts = arguments.command.iter().flat_map(|word| {
        let inner = word.split([' ', '=', '\'', '"']).filter(|part| part.len() < word.len());
        inner.chain([word.as_str()])
    });
    let mut relative =
        parts.filter(|it| !it.is_empty() && !it.starts_with('-') && Path::new(it).is_relative());
    key = key
        .and_maybe(call.directory.as_ref().filter(|_| relative.any(|it| call.path(it).exists())));
    if let Some(folder) = arguments.key_file.iter().find(|path| call.path(path).is_dir()) {
        return Err(Problem::lasting(format!("--key-file {} is a folder", folder.display()))
            .hint("name each file that decides the identity"));
    }
    let chosen = arguments.key_file.iter().map(|path| call.path(path));
    Ok(account_files(call)
        .into_iter()
        .chain(chosen)
        .fold(key, |key, path| and_file(key, &path))
        .finish())
}

/// Where aws, gcloud and az keep the active account.
fn account_files(call: &Call) -> Vec<PathBuf> {
    let named = |variable| call.variable(variable).map(|path| call.path(path));
    let named_or = |variable, usual| named(variable).or_else(|| Some(call.home()?.join(usual)));
    let mut files = Vec::with_capacity(8);
    files.extend(named_or(variables::AWS_CONFIG, ".aws/config"));
    files.extend(named_or(variables::AWS_CREDENTIALS, ".aws/credentials"));
    files
        .extend(named_or(variables::AZURE_CONFIG, ".azure").map(|it| it.join("azureProfile.json")));
    files.extend(named(variables::GOOGLE_CREDENTIALS));
    files.extend(variables::CLOUD_TOKEN_FILES.into_iter().filter_map(named));
    let on_windows =
        named(variables::APP_DATA).filter(|_| cfg!(windows)).map(|it| it.join("gcloud"));
    let gcloud = named(variables::GCLOUD_CONFIG)
        .or(on_windows)
        .or_else(|| Some(call.home()?.join(".config/gcloud")));
    if let Some(gcloud) = gcloud.filter(|folder| folder.exists()) {
        let chosen = read(&gcloud.join("active_config"))
            .map(|name| String::from_utf8_lossy(&name).into_owned());
        let active =
            call.variable(variables::GCLOUD_ACTIVE).or(chosen.as_deref()).unwrap_or("default");
        files.push(gcloud.join(format!("configurations/config_{}", active.trim())));
        files.extend(
            ["active_config", "application_default_credentials.json"].map(|it| gcloud.join(it)),
        );
    }
    files
}

/// By content, as these tools rewrite their files unchanged. One too large or odd to read counts
/// by its size and time.
fn and_file(key: KeyBuilder, path: &Path) -> KeyBuilder {
    let Ok(file) = fs::metadata(path) else { return key.and("no file") };
    match read(path) {
        Some(bytes) => key.and("file").and(bytes),
        None => key.and("unread file").and(format!(
            "{} {} {:?}",
            path.display(),
            file.len(),
            file.modified().ok()
        )),
    }
}

fn read(path: &Path) -> Option<zeroize::Zeroizing<Vec<u8>>> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= FILE_LIMIT)?;
    fs::read(path).ok().map(Into::into)
}
