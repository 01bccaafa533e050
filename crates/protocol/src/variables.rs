//! Every environment variable that kubecred reads.

pub const HOME: &str = "KUBECRED_HOME";
pub const DAEMON: &str = "KUBECRED_DAEMON";
pub const STORE: &str = "KUBECRED_STORE";
pub const LOG: &str = "KUBECRED_LOG";
/// How long a prompt or browser login waits, or `off` to never prompt.
pub const PROMPT: &str = "KUBECRED_PROMPT";
pub const NOTIFY: &str = "KUBECRED_NOTIFY";
/// A second policy file. It can only forbid more than the system's.
pub const POLICY: &str = "KUBECRED_POLICY";
/// Set by `kubecred run`: the folder of the job's private daemon.
pub const JOB: &str = "KUBECRED_JOB";

/// Set for a wrapped plugin: how many wrapped plugins deep it runs.
pub const WRAP_DEPTH: &str = "KUBECRED_WRAP_DEPTH";

pub const EXEC_INFO: &str = "KUBERNETES_EXEC_INFO";
pub const KUBECONFIG: &str = "KUBECONFIG";
pub const CERT_FILE: &str = "SSL_CERT_FILE";
pub const CERT_DIR: &str = "SSL_CERT_DIR";
pub const HTTPS_PROXY: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
pub const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
pub const USER_HOME: [&str; 2] =
    if cfg!(windows) { ["USERPROFILE", "HOME"] } else { ["HOME", "USERPROFILE"] };

pub const RANCHER_SERVER: &str = "KUBECRED_RANCHER_SERVER";
pub const RANCHER_CACERTS: &str = "KUBECRED_RANCHER_CACERTS";
pub const RANCHER_PROVIDER: &str = "KUBECRED_RANCHER_AUTH_PROVIDER";
pub const RANCHER_TOKEN: &str = "KUBECRED_RANCHER_TOKEN";
pub const RANCHER_USERNAME: &str = "KUBECRED_RANCHER_USERNAME";
pub const RANCHER_PASSWORD: &str = "KUBECRED_RANCHER_PASSWORD";
pub const TERRAFORM_URL: &str = "RANCHER_URL";
pub const TERRAFORM_TOKEN: &str = "RANCHER_TOKEN_KEY";
pub const TERRAFORM_ACCESS_KEY: &str = "RANCHER_ACCESS_KEY";
pub const TERRAFORM_SECRET_KEY: &str = "RANCHER_SECRET_KEY";
pub const TERRAFORM_CA: &str = "RANCHER_CA_CERTS";
pub const RANCHER_CONFIG_DIR: &str = "RANCHER_CONFIG_DIR";
pub const RANCHER_AUTH_FLOW: &str = "CATTLE_OAUTH_AUTH_FLOW";
pub const RANCHER_CALLBACK_PORT: &str = "CATTLE_OAUTH_CALLBACK_PORT";

pub const ID_TOKEN: &str = "KUBECRED_ID_TOKEN";
pub const OIDC_CLIENT_SECRET: &str = "KUBECRED_OIDC_CLIENT_SECRET";
pub const GITHUB_REQUEST_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
pub const GITHUB_REQUEST_TOKEN: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
pub const SERVICE_HOST: &str = "KUBERNETES_SERVICE_HOST";
pub const SERVICE_PORT: &str = "KUBERNETES_SERVICE_PORT";

pub const AWS_CONFIG: &str = "AWS_CONFIG_FILE";
pub const AWS_CREDENTIALS: &str = "AWS_SHARED_CREDENTIALS_FILE";
pub const GCLOUD_CONFIG: &str = "CLOUDSDK_CONFIG";
pub const GCLOUD_ACTIVE: &str = "CLOUDSDK_ACTIVE_CONFIG_NAME";
pub const GOOGLE_CREDENTIALS: &str = "GOOGLE_APPLICATION_CREDENTIALS";
pub const AZURE_CONFIG: &str = "AZURE_CONFIG_DIR";
/// Name files whose contents are the identity.
pub const CLOUD_TOKEN_FILES: [&str; 3] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_FEDERATED_TOKEN_FILE",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
];
pub const APP_DATA: &str = "APPDATA";

/// Secrets that may also be given as `NAME_FILE`.
const FROM_FILE: [&str; 5] =
    [RANCHER_TOKEN, RANCHER_USERNAME, RANCHER_PASSWORD, ID_TOKEN, OIDC_CLIENT_SECRET];

/// Whether a call carries this variable to the daemon. No other variable's value leaves a caller.
pub fn is_forwarded(name: &str) -> bool {
    matches!(
        name,
        STORE
            | EXEC_INFO
            | KUBECONFIG
            | CERT_FILE
            | CERT_DIR
            | RANCHER_SERVER
            | RANCHER_CACERTS
            | RANCHER_PROVIDER
            | TERRAFORM_URL
            | TERRAFORM_TOKEN
            | TERRAFORM_ACCESS_KEY
            | TERRAFORM_SECRET_KEY
            | TERRAFORM_CA
            | RANCHER_CONFIG_DIR
            | RANCHER_AUTH_FLOW
            | RANCHER_CALLBACK_PORT
            | GITHUB_REQUEST_URL
            | GITHUB_REQUEST_TOKEN
            | SERVICE_HOST
            | SERVICE_PORT
            | AWS_CONFIG
            | AWS_CREDENTIALS
            | GCLOUD_CONFIG
            | GCLOUD_ACTIVE
            | GOOGLE_CREDENTIALS
            | AZURE_CONFIG
            | APP_DATA
    ) || HTTPS_PROXY.contains(&name)
        || CLOUD_TOKEN_FILES.contains(&name)
        || NO_PROXY.contains(&name)
        || USER_HOME.contains(&name)
        || FROM_FILE.contains(&name.strip_suffix("_FILE").unwrap_or(name))
}

/// All that the daemon inherits from whoever starts it: its own settings, and what the keyring
/// and desktop notifications need.
pub const DAEMON_INHERITS: [&str; 8] = [
    STORE,
    LOG,
    NOTIFY,
    POLICY,
    "HOME",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "SYSTEMROOT",
];
