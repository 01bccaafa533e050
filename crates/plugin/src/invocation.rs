//! What a process tells the daemon about itself.

use std::env;

use kubecred_protocol::{Invocation, variables};

use crate::wrap::plugin_key;

/// The invocation that this process makes with these arguments.
pub fn current_invocation(arguments: &[String]) -> Invocation {
    let environment: Vec<_> = env::vars_os().collect();
    let directory = env::current_dir().ok().and_then(|path| path.to_str().map(str::to_owned));
    let forwarded = environment.iter().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| is_forwarded(name))?;
        Some((name.to_owned(), value.to_string_lossy().as_ref().into()))
    });
    let key = is_wrap(arguments).then(|| plugin_key(arguments, &[]).ok()).flatten();
    Invocation {
        arguments: arguments.iter().map(|argument| argument.as_str().into()).collect(),
        variables: forwarded.collect(),
        parent_pid: kubecred_os::parent_process(),
        plugin_key: key.map(|key| key.key),
        directory,
        exec_env: Vec::new(),
        export_id: None,
    }
}

pub fn is_wrap(arguments: &[String]) -> bool {
    arguments.first().is_some_and(|command| command == "wrap")
}

/// Whether this variable is sent to the daemon with every call. A source can read only these, and
/// the list in docs/configuration.md is made from this. No other value leaves the caller.
pub fn is_forwarded(name: &str) -> bool {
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
            | variables::SESSION_BUS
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
    );
    is_secret
        || is_setting
        || variables::PROXY.contains(&name)
        || variables::DISPLAY.contains(&name)
        || variables::NO_PROXY.contains(&name)
        || variables::USER_HOME.contains(&name)
        || variables::WINDOWS_HOME.contains(&name)
        || variables::CI_JOBS.iter().any(|(_, names)| names.contains(&name))
}
