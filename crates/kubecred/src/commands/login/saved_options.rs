//! The options of `login` that `config.toml` supplies, and that `--alias` saves in it.

use kubecred_api::rancher::Server;
use kubecred_login::Fingerprint;
use kubecred_protocol::{Component, Error, ErrorKind, Login};
use kubecred_sources::rancher::{LoginOptions, ProviderFlags};

use crate::client::AcceptedCa;
use crate::config::{Config, ServerConfig};

/// What the flags say about a login, before the saved options are added.
pub struct GivenOptions {
    server: Server,
    provider_flags: ProviderFlags,
    /// Whether a flag says how to verify the server.
    names_trust: bool,
}

impl GivenOptions {
    pub fn of(options: &LoginOptions) -> Self {
        let names_trust = options.ca_fingerprint.is_some()
            || options.flags.cacerts.is_some()
            || options.flags.skip_verify == Some(true);
        Self {
            server: options.server.clone(),
            provider_flags: options.provider_flags.clone(),
            names_trust,
        }
    }

    /// Fills in the options that no flag gives.
    pub fn complete(&self, options: &mut LoginOptions, saved: ServerConfig) {
        let flags = &mut options.provider_flags;
        flags.auth_provider = flags.auth_provider.take().or(saved.auth_provider);
        flags.auth_flow = flags.auth_flow.or(saved.auth_flow);
        flags.oidc_client_id = flags.oidc_client_id.take().or(saved.oidc_client_id);
        let Some(fingerprint) = saved.ca_fingerprint.filter(|_| !self.names_trust) else { return };
        // A CA that came from a file may be one that the server does not publish.
        let accepted = AcceptedCa::of(options.server.as_str());
        if accepted.read().as_ref().and_then(Fingerprint::of_trust) == Some(fingerprint) {
            options.flags.cacerts = Some(accepted.path.to_string_lossy().into_owned());
        } else {
            options.ca_fingerprint = Some(fingerprint.to_string());
        }
    }

    /// Says where the fingerprint came from, if a saved one may be why a login failed.
    pub fn explain(&self, error: Error, config: &Config, saved: &ServerConfig) -> Error {
        let is_about_ca =
            error.kind == ErrorKind::UnknownCa || error.component == Some(Component::Tls);
        if self.names_trust || saved.ca_fingerprint.is_none() || !is_about_ca {
            return error;
        }
        error.hint(format!(
            "{} has a `ca-fingerprint` for this server; ask your administrator whether it is \
             right, or add --cacerts FILE",
            config.path_of_fingerprint(&self.server).display()
        ))
    }

    /// Records how a login was made. A saved value changes only if a flag gave another.
    pub fn save_to(self, saved: &mut ServerConfig, login: &Login) {
        let ProviderFlags { auth_provider, auth_flow, oidc_client_id, .. } = self.provider_flags;
        saved.auth_provider = auth_provider.or(saved.auth_provider.take());
        saved.auth_flow = auth_flow.or(saved.auth_flow);
        saved.oidc_client_id = oidc_client_id.or(saved.oidc_client_id.take());
        let trust = login.trust.clone().into();
        if self.names_trust {
            saved.ca_fingerprint = Fingerprint::of_trust(&trust).or(saved.ca_fingerprint);
        }
        saved.add_login_choices(&trust, &login.details);
    }
}
