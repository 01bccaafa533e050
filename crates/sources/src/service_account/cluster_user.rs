//! The Kubernetes user that requests a service account's token or reads its Secret.

use std::path::Path;

use kubecred_api::http::Trust;
use kubecred_api::kubernetes::{ClusterEndpoint, KubeClient, NamespacedName, TokenClaims};
use kubecred_protocol::{Credential, Error, Key, KeyBuilder, Result, Secret};

use crate::{Parent, TaskContext, input, to_json};

pub struct ClusterUser {
    pub cluster: ClusterEndpoint,
    pub credential: UserCredential,
    /// How messages name the user.
    pub description: String,
    /// Tells users apart. For a token file it covers the path, because the token is rotated.
    pub(super) identity: Key,
    pub(super) key_derived_from_password: bool,
}

pub enum UserCredential {
    /// From a kubeconfig or a token file. An unreadable file is an error only when it is needed,
    /// because an account that renews itself needs the file only for its first token.
    Static(Result<Credential>),
    /// From a kubeconfig's exec entry.
    Parent(Parent),
}

impl ClusterUser {
    pub(super) fn from_token_file(cluster: ClusterEndpoint, path: &Path) -> Self {
        Self {
            cluster,
            credential: UserCredential::Static(read_token_file(path).map(Credential::bearer)),
            description: format!("the token in {}", path.display()),
            identity: identity("file").part(path.as_os_str().as_encoded_bytes()).finish(),
            key_derived_from_password: false,
        }
    }

    pub(super) async fn client(&self, context: &TaskContext) -> Result<KubeClient> {
        let credential = match &self.credential {
            UserCredential::Static(credential) => credential.clone()?,
            UserCredential::Parent(parent) => {
                let credential = context.parents.credential(&parent.invocation).await;
                credential.map_err(|error| error.context(&self.description))?
            }
        };
        let client = KubeClient::new(&context.http, self.cluster.clone(), credential);
        Ok(client.described_as(&self.description))
    }

    /// A client for this user's cluster that sends a service account's token instead.
    pub(super) fn client_with(&self, context: &TaskContext, token: &Credential) -> KubeClient {
        KubeClient::new(&context.http, self.cluster.without_impersonation(), token.clone())
    }

    /// Whether this user is the service account itself. An unreadable token file is assumed to
    /// have held the account's first token, so that the account's login outlives the file.
    pub(super) fn is_account(&self, account: &NamespacedName) -> bool {
        match &self.credential {
            UserCredential::Static(Ok(credential)) if self.cluster.headers.is_empty() => {
                let claims = credential.token.as_ref().map(TokenClaims::parse);
                claims.is_some_and(|claims| claims.account.as_ref() == Some(account))
            }
            UserCredential::Static(Err(_)) => true,
            _ => false,
        }
    }

    /// Covers the user, the cluster, and how the cluster's certificate is verified.
    pub(super) fn key(&self) -> Key {
        let ClusterEndpoint { connection, headers, .. } = &self.cluster;
        let (cert_file, cert_dir) = match connection.trust {
            Trust::System => (&connection.network.cert_file, &connection.network.cert_dir),
            _ => (&None, &None),
        };
        let key = Key::builder("service-account access")
            .part(self.identity.0)
            .part(self.cluster.address())
            .part(connection.trust.canonical())
            .optional_part(connection.server_name.as_ref())
            .optional_part(cert_file.as_ref())
            .optional_part(cert_dir.as_ref());
        headers.iter().fold(key, |key, (name, value)| key.part(name).part(value)).finish()
    }

    /// Adds a static credential to a lease's key. A token file may come to hold another user's
    /// token, and that user must not be served the previous user's lease.
    pub(super) fn add_credential_to(&self, key: KeyBuilder) -> Result<KeyBuilder> {
        let UserCredential::Static(credential) = &self.credential else { return Ok(key) };
        Ok(key.part(to_json(&credential.clone()?).expose()))
    }
}

/// Starts a [`ClusterUser::identity`] for one kind of credential.
pub fn identity(kind: &str) -> KeyBuilder {
    Key::builder("service-account authority").part(kind)
}

pub fn read_token_file(path: &Path) -> Result<Secret> {
    let what = format!("the token file {}", path.display());
    let text = input::read_file(path, "the token file")?;
    let token = input::one_line(&text.expose().trim().into(), &what)?;
    if !token.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::permanent(format!("{what} does not hold a token"))
            .hint("it must hold the token and nothing else"));
    }
    Ok(token)
}
