//! What a process tells the daemon about itself.

use std::env;

use kubecred_protocol::{Invocation, sys, variables};

use crate::environment_digest;

/// The invocation that this process makes with these arguments.
pub fn current_invocation(arguments: &[String]) -> Invocation {
    capture(arguments, environment_digest::is_needed(arguments))
}

/// The base for [`Invocation::for_exec_entry`]. It always has the environment's digest, as the
/// entry may run a wrapped plugin.
pub fn current_invocation_with_digest() -> Invocation {
    capture(&[], true)
}

fn capture(arguments: &[String], with_digest: bool) -> Invocation {
    let environment: Vec<_> = env::vars_os().collect();
    let directory = env::current_dir().ok().and_then(|path| path.to_str().map(str::to_owned));
    let forwarded = environment.iter().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| is_forwarded(name))?;
        Some((name.to_owned(), value.to_string_lossy().as_ref().into()))
    });
    Invocation {
        arguments: arguments.iter().map(|argument| argument.as_str().into()).collect(),
        variables: forwarded.collect(),
        parent_pid: sys::parent_process(),
        environment_digest: with_digest
            .then(|| environment_digest::digest(arguments, &environment, directory.as_deref())),
        directory,
        exec_env: Vec::new(),
        export_id: None,
    }
}

/// Whether this variable is sent to the daemon with every call. A source can read only these, and
/// docs/configuration.md has the same list. A command that may run a wrapped plugin also sends
/// `PATH` and the variables that name paths (`path_variables.rs`). No other value leaves the caller.
fn is_forwarded(name: &str) -> bool {
    let is_secret = matches!(
        name.strip_suffix("_FILE").unwrap_or(name),
        "KUBECRED_RANCHER_TOKEN"
            | "KUBECRED_RANCHER_USERNAME"
            | "KUBECRED_RANCHER_PASSWORD"
            | "KUBECRED_ID_TOKEN"
            | "KUBECRED_OIDC_CLIENT_SECRET"
    );
    let is_setting = matches!(
        name,
        variables::STORE
            | variables::EXEC_INFO
            | variables::KUBECONFIG
            | variables::CERT_FILE
            | variables::CERT_DIR
            // Rancher, its Terraform provider and its CLI.
            | "KUBECRED_RANCHER_SERVER"
            | "KUBECRED_RANCHER_CACERTS"
            | "KUBECRED_RANCHER_AUTH_PROVIDER"
            | "RANCHER_URL"
            | "RANCHER_TOKEN_KEY"
            | "RANCHER_ACCESS_KEY"
            | "RANCHER_SECRET_KEY"
            | "RANCHER_CA_CERTS"
            | "RANCHER_CONFIG_DIR"
            | "CATTLE_OAUTH_AUTH_FLOW"
            | "CATTLE_OAUTH_CALLBACK_PORT"
            // The identity token of a GitHub Actions job.
            | "ACTIONS_ID_TOKEN_REQUEST_URL"
            | "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
            // The API server's address inside a pod.
            | "KUBERNETES_SERVICE_HOST"
            | "KUBERNETES_SERVICE_PORT"
            // Where cloud providers' plugins keep the active account.
            | "AWS_CONFIG_FILE"
            | "AWS_SHARED_CREDENTIALS_FILE"
            | "AWS_WEB_IDENTITY_TOKEN_FILE"
            | "CLOUDSDK_CONFIG"
            | "CLOUDSDK_ACTIVE_CONFIG_NAME"
            | "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"
            | "GOOGLE_APPLICATION_CREDENTIALS"
            | "AZURE_CONFIG_DIR"
            | "AZURE_FEDERATED_TOKEN_FILE"
            | "APPDATA"
    );
    is_secret
        || is_setting
        || variables::PROXY.contains(&name)
        || variables::NO_PROXY.contains(&name)
        || variables::USER_HOME.contains(&name)
        || variables::WINDOWS_HOME.contains(&name)
}
