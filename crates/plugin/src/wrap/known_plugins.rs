//! The plugins for which it is known what decides the identity. docs/wrap.md is made from this.
//!
//! A row may name too much, which costs a run of the plugin. A row that names too little serves
//! one user's credential to another.

use super::aws;
use super::call::{Call, flag_values};

pub struct KnownPlugin {
    /// A program's name, then words that are all among its arguments.
    pub commands: &'static [&'static str],
    /// A trailing `*` matches any ending.
    pub variables: &'static [&'static str],
    /// The places of files whose contents count. A place starts with `~`, `/`, a `$VARIABLE` or a
    /// flag of the plugin, and a `*` matches within one name. Every place counts, not only the one
    /// that the plugin prefers.
    pub files: &'static [&'static str],
    /// The places of files that count by size and time, since there may be many of them.
    pub caches: &'static [&'static str],
    /// Settings in `files` that name another file whose contents count.
    pub file_settings: &'static [&'static str],
    /// A setting in `files` that the plugin rewrites on every run, and that does not count.
    pub ignored_setting: Option<&'static str>,
    pub exception: Option<Exception>,
}

/// A case in which something outside the row decides the identity.
pub struct Exception {
    /// Completes "not cached if".
    pub condition: &'static str,
    /// Gets the text of the row's `files`.
    pub applies: fn(&Call<'_>, &[String]) -> bool,
}

impl KnownPlugin {
    pub fn of(call: &Call<'_>) -> Option<&'static Self> {
        let program = call.program_name();
        let has_word = |word: &str| {
            call.arguments.iter().any(|argument| argument.split('=').next() == Some(word))
        };
        let is_called = |command: &&str| {
            let mut words = command.split(' ');
            words.next() == Some(&program) && words.all(has_word)
        };
        KNOWN_PLUGINS.iter().find(|plugin| plugin.commands.iter().any(is_called))
    }
}

/// What a plugin that is not in the table has.
pub const EMPTY_ROW: KnownPlugin = KnownPlugin {
    commands: &[],
    variables: &[],
    files: &[],
    caches: &[],
    file_settings: &[],
    ignored_setting: None,
    exception: None,
};

const CREDENTIAL_PROCESS: Option<Exception> = Some(Exception {
    condition: "its profile has a `credential_process`",
    applies: aws::runs_credential_process,
});

pub static KNOWN_PLUGINS: [KnownPlugin; 9] = [
    KnownPlugin {
        commands: &["aws eks get-token"],
        variables: &["AWS_*", "BOTO_CONFIG"],
        files: &[
            "~/.aws/config",
            "~/.aws/credentials",
            "~/.boto",
            "/etc/boto.cfg",
            "$AWS_CONFIG_FILE",
            "$AWS_SHARED_CREDENTIALS_FILE",
            "$AWS_CREDENTIAL_FILE",
            "$AWS_WEB_IDENTITY_TOKEN_FILE",
            "$AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            "$BOTO_CONFIG",
        ],
        caches: &[
            "~/.aws/sso/cache/*",
            "~/.aws/cli/cache/*.json",
            "~/.aws/login/cache/*",
            "$AWS_LOGIN_CACHE_DIRECTORY/*",
        ],
        file_settings: &["web_identity_token_file"],
        exception: CREDENTIAL_PROCESS,
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["aws-iam-authenticator token"],
        variables: &["AWS_*", "DEFAULT_ROLE", "KUBERNETES_AWS_AUTHENTICATOR_*"],
        files: &[
            "~/.aws/config",
            "~/.aws/credentials",
            "~/.kube/cache/aws-iam-authenticator/credentials.yaml",
            "$AWS_CONFIG_FILE",
            "$AWS_SHARED_CREDENTIALS_FILE",
            "$AWS_WEB_IDENTITY_TOKEN_FILE",
            "$AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            "$AWS_IAM_AUTHENTICATOR_CACHE_FILE",
            "--config",
            "-c",
        ],
        caches: &["~/.aws/sso/cache/*", "~/.aws/login/cache/*", "$AWS_LOGIN_CACHE_DIRECTORY/*"],
        file_settings: &["web_identity_token_file"],
        exception: CREDENTIAL_PROCESS,
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["gke-gcloud-auth-plugin"],
        variables: &["CLOUDSDK_*", "GOOGLE_*", "GCE_METADATA_*"],
        files: &[
            "~/.config/gcloud/active_config",
            "~/.config/gcloud/configurations/*",
            "~/.config/gcloud/application_default_credentials.json",
            "~/.config/gcloud/credentials.db",
            "~/.config/gcloud/properties",
            "~/.kube/gke_gcloud_auth_plugin_cache",
            "$KUBECONFIG/../gke_gcloud_auth_plugin_cache",
            "$CLOUDSDK_CONFIG/active_config",
            "$CLOUDSDK_CONFIG/configurations/*",
            "$CLOUDSDK_CONFIG/application_default_credentials.json",
            "$CLOUDSDK_CONFIG/credentials.db",
            "$CLOUDSDK_CONFIG/properties",
            "$APPDATA/gcloud/active_config",
            "$APPDATA/gcloud/configurations/*",
            "$APPDATA/gcloud/application_default_credentials.json",
            "$APPDATA/gcloud/credentials.db",
            "$APPDATA/gcloud/properties",
            "$GOOGLE_APPLICATION_CREDENTIALS",
            "$CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
            "$CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
        ],
        file_settings: &["credential_file_override", "access_token_file"],
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &[
            "kubectl oidc-login get-token",
            "kubectl-oidc_login get-token",
            "kubelogin get-token --oidc-issuer-url",
        ],
        caches: &[
            "~/.kube/cache/oidc-login/*",
            "$KUBECACHEDIR/oidc-login/*",
            "--token-cache-dir/*",
        ],
        exception: Some(Exception {
            condition: "its `--token-cache-storage` is not `disk`",
            applies: |call, _| {
                let values = flag_values(call.arguments, "--token-cache-storage");
                values.iter().any(|storage| *storage != "disk")
            },
        }),
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["kubelogin get-token --server-id"],
        variables: &[
            "AAD_*",
            "ARM_*",
            "AZURE*",
            "AZD_*",
            "SYSTEM_ACCESSTOKEN",
            "SYSTEM_OIDCREQUESTURI",
            "ACTIONS_ID_TOKEN_*",
        ],
        files: &[
            "~/.azure/azureProfile.json",
            "~/.azure/config",
            "~/.azd/auth.json",
            "~/.azd/config.json",
            "$AZURE_CONFIG_DIR/azureProfile.json",
            "$AZURE_CONFIG_DIR/config",
            "$AZD_CONFIG_DIR/auth.json",
            "$AZD_CONFIG_DIR/config.json",
            "$AZURE_FEDERATED_TOKEN_FILE",
            "$AZURE_CLIENT_CERTIFICATE_PATH",
            "$AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE",
            "$ARM_CLIENT_CERTIFICATE_PATH",
            "--federated-token-file",
            "--client-certificate",
        ],
        caches: &[
            "~/.kube/cache/kubelogin/*.json",
            "$KUBECACHEDIR/*.json",
            "--cache-dir/*.json",
            "--token-cache-dir/*.json",
        ],
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["pinniped login oidc"],
        variables: &["PINNIPED_*"],
        files: &[
            "~/.config/pinniped/*.yaml",
            "$XDG_CONFIG_HOME/pinniped/*.yaml",
            "--session-cache",
            "--credential-cache",
        ],
        ignored_setting: Some("lastUsedTimestamp"),
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["tsh kube credentials"],
        variables: &["TELEPORT_*"],
        files: &[
            "~/.tsh/current-profile",
            "~/.tsh/*.yaml",
            "$TELEPORT_HOME/current-profile",
            "$TELEPORT_HOME/*.yaml",
            "$TELEPORT_IDENTITY_FILE",
            "--identity",
            "-i",
        ],
        caches: &["~/.tsh/keys/*/*", "$TELEPORT_HOME/keys/*/*"],
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["doctl kubeconfig exec-credential"],
        variables: &["DIGITALOCEAN_*"],
        files: &[
            "~/.config/doctl/config.yaml",
            "~/Library/Application Support/doctl/config.yaml",
            "$XDG_CONFIG_HOME/doctl/config.yaml",
            "$APPDATA/doctl/config.yaml",
            "$DIGITALOCEAN_CONFIG",
            "--config",
            "-c",
        ],
        caches: &[
            "~/.config/doctl/cache/exec-credential/*",
            "~/Library/Application Support/doctl/cache/exec-credential/*",
            "$XDG_CONFIG_HOME/doctl/cache/exec-credential/*",
            "$APPDATA/doctl/cache/exec-credential/*",
        ],
        ..EMPTY_ROW
    },
    KnownPlugin {
        commands: &["oci ce cluster generate-token"],
        variables: &["OCI_*"],
        files: &[
            "~/.oci/config",
            "~/.oraclebmc/config",
            "~/.oci/oci_cli_rc",
            "~/.oci/cli-defaults",
            "$OCI_CLI_CONFIG_FILE",
            "$OCI_CONFIG_FILE",
            "$OCI_CLI_RC_FILE",
            "$OCI_CLI_KEY_FILE",
            "$OCI_CLI_SECURITY_TOKEN_FILE",
            "$OCI_CLI_DELEGATION_TOKEN_FILE",
            "$OCI_KUBERNETES_SERVICE_ACCOUNT_TOKEN_PATH",
            "--config-file",
            "--cli-rc-file",
            "--defaults-file",
        ],
        file_settings: &["key_file", "security_token_file", "delegation_token_file"],
        ..EMPTY_ROW
    },
];
