//! What a command line says about a login.

use std::time::Duration;

use kubecred_api::http::Trust;
use kubecred_api::rancher::{Bearer, Server};
use kubecred_protocol::Secret;

use crate::rancher::flags::{LoginFlags, ProviderFlags};
use crate::{DEFAULT_ACCOUNT, InteractiveLogin};

pub struct InteractiveRancherLogin {
    pub options: LoginOptions,
    /// The trust settings that flags or variables name.
    pub trust: Option<Trust>,
    /// Use the last login's provider and user name without asking.
    pub reuses_defaults: bool,
}

impl InteractiveLogin for InteractiveRancherLogin {
    fn login_arguments(&self) -> Vec<String> {
        self.options.to_arguments()
    }

    fn to_json(&self) -> Secret {
        crate::to_json(&(&self.options.flags, &self.options.provider_flags))
    }
}

pub struct LoginOptions {
    pub server: Server,
    pub flags: LoginFlags,
    pub provider_flags: ProviderFlags,
    pub username: Option<String>,
    pub stdin_secret: Option<StdinSecret>,
    /// Trust the server's private CA if it has this SHA-256 fingerprint.
    pub ca_fingerprint: Option<String>,
    /// Replace the API key before it expires.
    pub rotate: bool,
    /// End the login after this long.
    pub time_limit: Option<Duration>,
}

/// The secret from `--password-stdin` or `--token-stdin`.
pub enum StdinSecret {
    Password(Secret),
    ApiKey(Bearer),
}

impl LoginOptions {
    /// The options of a command that lacks the extra flags of `kubecred login`.
    pub fn new(server: Server, flags: LoginFlags, provider_flags: ProviderFlags) -> Self {
        Self {
            server,
            flags,
            provider_flags,
            username: None,
            stdin_secret: None,
            ca_fingerprint: None,
            rotate: false,
            time_limit: None,
        }
    }

    /// The arguments for `kubecred login`, to show to a user who must log in.
    fn to_arguments(&self) -> Vec<String> {
        let LoginFlags { account, cacerts, skip_verify, .. } = &self.flags;
        let ProviderFlags {
            auth_provider, auth_flow, keep_browser_profile, oidc_client_id, ..
        } = &self.provider_flags;
        let mut arguments = vec![self.server.to_string()];
        let flag = |name: &str, value: &str| [name.to_owned(), value.to_owned()];
        arguments.extend(cacerts.iter().flat_map(|path| flag("--cacerts", path)));
        if account != DEFAULT_ACCOUNT {
            arguments.extend(flag("--account", account));
        }
        arguments.extend((*skip_verify == Some(true)).then(|| "--skip-verify".into()));
        arguments.extend(auth_provider.iter().flat_map(|name| flag("--auth-provider", name)));
        arguments.extend(auth_flow.iter().flat_map(|flow| flag("--auth-flow", &flow.name())));
        arguments.extend(keep_browser_profile.then(|| "--keep-browser-profile".into()));
        arguments.extend(oidc_client_id.iter().flat_map(|id| flag("--oidc-client-id", id)));
        arguments
    }
}
