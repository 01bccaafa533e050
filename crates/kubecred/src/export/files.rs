//! The names and contents of an export's files.
//!
//! A kubeconfig user has both `token` and `tokenFile`. Go clients follow the file, which most other
//! libraries ignore or look for in the wrong folder.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_kubeconfig::Impersonation;
use kubecred_protocol::{Credential, Secret};
use serde_json::{Value, json};

use super::contexts::{Export, ExportedContext};

pub const KUBECONFIG_FILE: &str = "kubeconfig";
const TOKEN_FILE: &str = "token";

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

/// The kubeconfig with a token file's new contents in the user that names the file. Everything else
/// stays, such as a context that was chosen with kubectl. As in `remote.sh`, the `token` line is the
/// one before the `tokenFile` line, where both kubecred and kubectl write it.
pub fn with_token(kubeconfig: &str, token_file: &File) -> Secret {
    let is_punctuation = |character: char| character.is_whitespace() || "\",".contains(character);
    let field = |line: &str| {
        let (key, value) = line.split_once(':').unwrap_or_default();
        [key, value].map(|part| part.trim_matches(is_punctuation).to_owned())
    };
    let mut text = String::new();
    let mut lines = kubeconfig.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let is_before_file =
            lines.peek().is_some_and(|next| field(next) == ["tokenFile", token_file.name.as_str()]);
        match line.split_once(':') {
            Some((key, value)) if is_before_file && field(line)[0] == "token" => {
                let comma = if value.trim_end().ends_with(',') { "," } else { "" };
                text.extend([key, ": ", token_file.quoted_contents().expose(), comma, "\n"]);
            }
            _ => text.push_str(line),
        }
    }
    text.into()
}

/// Every file of the folder. The kubeconfig is last, so that it appears after the files that it
/// names. `credentials` has one for each context.
pub fn folder_files(export: &Export, credentials: &[Credential]) -> Vec<File> {
    let mut files = Vec::new();
    let is_single = export.contexts.len() == 1;
    let kubeconfig = kubeconfig(export, credentials, |index, user| {
        let number = if is_single { String::new() } else { format!("-{}", index + 1) };
        let mut add = |name: String, contents: Secret| {
            files.push(File { name: name.clone(), contents });
            Value::from(name)
        };
        let (context, credential) = (&export.contexts[index], &credentials[index]);
        if let Some(pem) = &context.ca {
            add(format!("ca{number}.crt"), pem.as_str().into());
        }
        if let Some(token) = &credential.token {
            user["tokenFile"] = add(format!("{TOKEN_FILE}{number}"), token.clone());
        }
        // One file holds both, so that no client reads a new certificate with an old key.
        if let Some((certificate, key)) = certificate_and_key(credential) {
            let name = add(format!("client{number}.pem"), format!("{certificate}\n{key}").into());
            user["client-certificate"] = name.clone();
            user["client-key"] = name;
        }
        if is_single {
            add("namespace".into(), context.namespace.as_deref().unwrap_or("default").into());
        }
    });
    files.push(File { name: KUBECONFIG_FILE.into(), contents: kubeconfig });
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
