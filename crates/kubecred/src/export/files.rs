//! The names and contents of an export's files.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_kubeconfig::Impersonation;
use kubecred_protocol::{Credential, Secret};
use serde_json::{Value, json};

use super::contexts::{Export, ExportedContext};

pub const KUBECONFIG_FILE: &str = "kubeconfig";

/// A file's name never comes from the user's text.
#[derive(PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub contents: Secret,
}

/// Every file of the folder. The kubeconfig is last, so that it appears after the files that it
/// names. `credentials` has one for each context.
pub fn folder_files(export: &Export, credentials: &[Credential]) -> Vec<File> {
    let mut files = Vec::new();
    let is_single = export.contexts.len() == 1;
    let kubeconfig = kubeconfig(export, |index, cluster, user| {
        let number = if is_single { String::new() } else { format!("-{}", index + 1) };
        let mut add = |name: String, contents: Secret| {
            files.push(File { name: name.clone(), contents });
            Value::from(name)
        };
        let (context, credential) = (&export.contexts[index], &credentials[index]);
        if let Some(pem) = &context.ca {
            cluster["certificate-authority"] = add(format!("ca{number}.crt"), pem.as_str().into());
        }
        if let Some(token) = &credential.token {
            user["tokenFile"] = add(format!("token{number}"), token.clone());
        }
        // One file holds both, so that no client reads a new certificate with an old key.
        if let Some((certificate, key)) = certificate_and_key(credential) {
            let name = add(format!("client{number}.pem"), format!("{certificate}\n{key}").into());
            (user["client-certificate"], user["client-key"]) = (name.clone(), name);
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
    kubeconfig(export, |index, cluster, user| {
        if let Some(pem) = &export.contexts[index].ca {
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(pem).into();
        }
        if let Some(token) = &credentials[index].token {
            user["token"] = token.expose().into();
        }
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
/// and adds the CA to the cluster and the credential to the user. The text is JSON, which is YAML.
fn kubeconfig(export: &Export, mut complete: impl FnMut(usize, &mut Value, &mut Value)) -> Secret {
    let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    for (index, context) in export.contexts.iter().enumerate() {
        let ExportedContext { name, namespace, cluster, impersonation, .. } = context;
        let mut cluster = without_unset(json!({
            "server": cluster.server,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "tls-server-name": cluster.tls_server_name,
            "proxy-url": cluster.proxy_url,
        }));
        let Impersonation { user, uid, groups, extra } = impersonation;
        let mut user = without_unset(
            json!({"as": user, "as-uid": uid, "as-groups": groups, "as-user-extra": extra}),
        );
        complete(index, &mut cluster, &mut user);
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
