//! Logging a CI job in, with the secret in its variables. This runs in the daemon.

use async_trait::async_trait;
use kubecred_api::http::{ConnectionConfig, Trust};
use kubecred_api::rancher::{RancherClient, Server};
use kubecred_kubeconfig::FileList;
use kubecred_protocol::{ErrorKind, Invocation, Login, Result};

use super::api_key::{key_login, verify_key};
use super::options::LoginOptions;
use super::providers::{eligible_providers, provider_details, several_providers_error};
use super::session::session_login;
use crate::kube_context::kubeconfig_files;
use crate::rancher::stored_login::StoredRancherLogin;
use crate::rancher::variables::{CACERTS, JobSecret};
use crate::{TaskContext, UnattendedLogin, network_config};

pub struct JobLogin {
    server: Server,
    connection: ConnectionConfig,
    secret: JobSecret,
    /// `--cluster` and the caller's kubeconfig suggest which cluster a scoped API key is for.
    cluster: Option<String>,
    kubeconfig: Option<FileList>,
}

#[async_trait]
impl UnattendedLogin for JobLogin {
    async fn log_in(&self, context: &TaskContext) -> Result<Login> {
        self.log_in_with_secret(context).await.map_err(|error| match error.kind {
            ErrorKind::UnknownCa => {
                error.hint(format!("set {CACERTS} to the file with the server's CA"))
            }
            ErrorKind::PasswordRejected => error.hint(format!(
                "correct the job's user name and password; these are not sent again until \
                 `kubecred logout {}` is run with them",
                self.server
            )),
            _ => error,
        })
    }
}

impl JobLogin {
    pub fn new(
        options: LoginOptions,
        trust: Option<Trust>,
        secret: JobSecret,
        invocation: &Invocation,
    ) -> Self {
        Self {
            server: options.server,
            connection: ConnectionConfig::new(
                trust.unwrap_or(Trust::System),
                network_config(invocation),
            ),
            secret,
            cluster: options.flags.cluster,
            kubeconfig: kubeconfig_files(invocation, None).ok(),
        }
    }

    async fn log_in_with_secret(&self, context: &TaskContext) -> Result<Login> {
        let network = context.network(self.connection.network.clone());
        let connection = ConnectionConfig { network, ..self.connection.clone() };
        let client = RancherClient::new(&context.http, &self.server, connection)?;
        match &self.secret {
            JobSecret::ApiKey(key) => {
                let key =
                    verify_key(&client, key, self.cluster.as_deref(), self.kubeconfig.as_ref());
                let (key, stored) =
                    key.await.map_err(|error| error.context("the job's API key"))?;
                let stored = StoredRancherLogin { bearer: None, ..stored };
                Ok(key_login(&stored, &client, &key))
            }
            JobSecret::Password { username, password, provider } => {
                let providers =
                    eligible_providers(client.providers().await?, provider.as_deref(), true)?;
                let [provider] = providers.as_slice() else {
                    return Err(several_providers_error(&providers));
                };
                let token =
                    client.log_in_with_password(provider, username.expose(), password).await?;
                let details = provider_details(provider);
                session_login(&client, token, details, true, &*context.revocations).await
            }
        }
    }
}
