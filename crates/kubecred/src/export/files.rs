//! The names and contents of an export's files.
//!
//! A kubeconfig user has both `token` and `tokenFile`. Go clients follow the file, which most other
//! libraries ignore or look for in the wrong folder.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_kubeconfig::Impersonation;
use kubecred_protocol::{Credential, Secret};
use serde_json::{Value, json};

use super::contexts::{Export, ExportedContext};

pub const KUBECONFIG_FILE: &str = "kubeconfig";
const TOKEN_FILE: &str = "token";
const CLIENT_FILE: &str = "client";

/// A file's name never comes from the user's text.
pub struct File {
    pub name: String,
    pub contents: Secret,
}

impl File {
    pub fn is_token(&self) -> bool {
        self.name.starts_with(TOKEN_FILE)
    }

    /// The contents as a string of JSON, and so of YAML.
    pub fn quoted_contents(&self) -> Secret {
        Value::from(self.contents.expose()).to_string().into()
    }
}

/// The kubeconfig with each token file's new contents in the user that names the file. Everything
/// else stays, such as a context that was chosen with kubectl. As in `remote.sh`, the `token` line
/// is the one before the `tokenFile` line, where both kubecred and kubectl write it.
pub fn with_tokens(kubeconfig: &str, token_files: &[File]) -> Secret {
    let by_name: HashMap<_, _> = token_files.iter().map(|it| (it.name.as_str(), it)).collect();
    let mut text = String::with_capacity(kubeconfig.len());
    let mut lines = kubeconfig.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let next_file = lines.peek().and_then(|next| by_name.get(field(next, "tokenFile")?));
        match (line.split_once(':'), next_file) {
            (Some((key, value)), Some(file)) if field(line, "token").is_some() => {
                let comma = if value.trim_end().ends_with(',') { "," } else { "" };
                text.extend([key, ": ", file.quoted_contents().expose(), comma, "\n"]);
            }
            _ => text.push_str(line),
        }
    }
    text.into()
}

/// The value in a line of JSON or YAML, if the line has this key.
fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let is_punctuation = |character: char| character.is_whitespace() || "\",".contains(character);
    let (found, value) = line.split_once(':')?;
    (found.trim_matches(is_punctuation) == key).then(|| value.trim_matches(is_punctuation))
}

/// Every file of the folder. The kubeconfig is last, so that it appears after the files that it
/// names. `credentials` has one for each context.
pub fn folder_files(export: &Export, credentials: &[Credential]) -> Vec<File> {
    let mut files = Vec::new();
    let kubeconfig = kubeconfig(export, credentials, |index, user| {
        for file in context_files(export, index, &credentials[index]) {
            if file.is_token() {
                user["tokenFile"] = file.name.as_str().into();
            } else if file.name.starts_with(CLIENT_FILE) {
                user["client-certificate"] = file.name.as_str().into();
                user["client-key"] = file.name.as_str().into();
            }
            files.push(file);
        }
    });
    files.push(File { name: KUBECONFIG_FILE.into(), contents: kubeconfig });
    files
}

/// The files of the context at this index.
pub fn context_files(export: &Export, index: usize, credential: &Credential) -> Vec<File> {
    let (context, is_single) = (&export.contexts[index], export.contexts.len() == 1);
    let number = if is_single { String::new() } else { format!("-{}", index + 1) };
    let mut files = Vec::new();
    let mut add = |name: String, contents: Secret| files.push(File { name, contents });
    if let Some(pem) = &context.ca {
        add(format!("ca{number}.crt"), pem.as_str().into());
    }
    if let Some(token) = &credential.token {
        add(format!("{TOKEN_FILE}{number}"), token.clone());
    }
    // One file holds both, so that no client reads a new certificate with an old key.
    if let Some((certificate, key)) = certificate_and_key(credential) {
        add(format!("{CLIENT_FILE}{number}.pem"), format!("{certificate}\n{key}").into());
    }
    if is_single {
        add("namespace".into(), context.namespace.as_deref().unwrap_or("default").into());
    }
    files
}

/// A kubeconfig that names no other file.
pub fn self_contained_kubeconfig(export: &Export, credentials: &[Credential]) -> Secret {
    kubeconfig(export, credentials, |index, user| {
        if let Some((certificate, key)) = certificate_and_key(&credentials[index]) {
            user["client-certificate-data"] = BASE64_STANDARD.encode(certificate).into();
            user["client-key-data"] = BASE64_STANDARD.encode(key).into();
        }
    })
}

fn certificate_and_key(credential: &Credential) -> Option<(&str, &str)> {
    let key = credential.client_key_data.as_ref().map(Secret::expose);
    credential.client_certificate_data.as_deref().zip(key)
}

/// Each context gets a cluster and a user of its own name. `complete` is given the context's index,
/// and adds to its user whatever is not the token. The text is JSON, which is YAML.
fn kubeconfig(
    export: &Export,
    credentials: &[Credential],
    mut complete: impl FnMut(usize, &mut Value),
) -> Secret {
    let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    for (index, context) in export.contexts.iter().enumerate() {
        let ExportedContext { name, namespace, cluster, ca, impersonation, .. } = context;
        let cluster = without_unset(json!({
            "server": cluster.server,
            "certificate-authority-data": ca.as_ref().map(|pem| BASE64_STANDARD.encode(pem)),
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "tls-server-name": cluster.tls_server_name,
            "proxy-url": cluster.proxy_url,
        }));
        let Impersonation { user, uid, groups, extra } = impersonation;
        let mut user = without_unset(
            json!({"as": user, "as-uid": uid, "as-groups": groups, "as-user-extra": extra}),
        );
        if let Some(token) = &credentials[index].token {
            user["token"] = token.expose().into();
        }
        complete(index, &mut user);
        let context = without_unset(json!({"cluster": name, "user": name, "namespace": namespace}));
        clusters.push(json!({"name": name, "cluster": cluster}));
        users.push(json!({"name": name, "user": user}));
        contexts.push(json!({"name": name, "context": context}));
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": export.current_context,
        "clusters": clusters,
        "users": users,
        "contexts": contexts,
    });
    format!("{config:#}\n").into()
}

fn without_unset(mut entry: Value) -> Value {
    let unset = [json!(null), json!(false), json!([]), json!({})];
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !unset.contains(value));
    }
    entry
}
