//! Clusters, users and contexts. Paths in them are resolved from the folder of their file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{self, PathBuf};

use serde_json::Value;

use super::fields::Fields;
use super::pem::PemSource;
use crate::Error;

#[derive(Clone, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    /// The file that defines it.
    pub file: PathBuf,
    pub server: String,
    pub certificate_authority: Option<PemSource>,
    pub insecure_skip_tls_verify: bool,
    pub tls_server_name: Option<String>,
    /// May hold a password.
    pub proxy_url: Option<String>,
    pub extensions: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    /// The file that defines it.
    pub file: PathBuf,
    pub token: Option<Secret>,
    pub token_file: Option<PathBuf>,
    pub client_certificate: Option<PemSource>,
    pub client_key: Option<PemSource>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub exec: Option<Exec>,
    /// The name of the legacy `auth-provider`, if there is one.
    pub auth_provider: Option<String>,
    pub impersonation: Impersonation,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Exec {
    /// A bare name is left for a search of `PATH`.
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, Secret)>,
    pub api_version: Option<String>,
    pub interactive_mode: Option<String>,
    pub provide_cluster_info: bool,
}

/// The `as`, `as-uid`, `as-groups` and `as-user-extra` fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Impersonation {
    pub user: Option<String>,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Context {
    pub name: String,
    /// The file that defines it.
    pub file: PathBuf,
    pub cluster: String,
    pub user: Option<String>,
    pub namespace: Option<String>,
}

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Cluster {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, Error> {
        let extension = |item: &Fields<'_>| {
            Ok((item.string("name")?.unwrap_or_default(), item.value["extension"].clone()))
        };
        let extensions = fields.mappings("extensions")?;
        Ok(Self {
            name: fields.name.to_owned(),
            file: fields.file.to_owned(),
            server: fields.string("server")?.unwrap_or_default(),
            certificate_authority: fields.pem("certificate-authority")?,
            insecure_skip_tls_verify: fields.boolean("insecure-skip-tls-verify")?,
            tls_server_name: fields.string("tls-server-name")?,
            proxy_url: fields.string("proxy-url")?,
            extensions: extensions.iter().map(extension).collect::<Result<_, Error>>()?,
        })
    }
}

impl User {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, Error> {
        let provider = fields.mapping("auth-provider")?.map(|provider| provider.string("name"));
        Ok(Self {
            name: fields.name.to_owned(),
            file: fields.file.to_owned(),
            token: fields.string("token")?.map(Secret),
            token_file: fields.path("tokenFile")?,
            client_certificate: fields.pem("client-certificate")?,
            client_key: fields.pem("client-key")?,
            username: fields.string("username")?,
            password: fields.string("password")?.map(Secret),
            exec: fields.mapping("exec")?.as_ref().map(Exec::read).transpose()?,
            auth_provider: provider.transpose()?.map(Option::unwrap_or_default),
            impersonation: Impersonation::read(fields)?,
        })
    }
}

impl Exec {
    fn read(fields: &Fields<'_>) -> Result<Self, Error> {
        let command = fields.string("command")?.unwrap_or_default();
        let variable = |item: &Fields<'_>| {
            let value = Secret(item.string("value")?.unwrap_or_default());
            Ok((item.string("name")?.unwrap_or_default(), value))
        };
        Ok(Self {
            command: if command.contains(path::is_separator) {
                fields.resolve_path(&command)
            } else {
                command.into()
            },
            args: fields.strings("args")?,
            env: fields.mappings("env")?.iter().map(variable).collect::<Result<_, Error>>()?,
            api_version: fields.string("apiVersion")?,
            interactive_mode: fields.string("interactiveMode")?,
            provide_cluster_info: fields.boolean("provideClusterInfo")?,
        })
    }
}

impl Impersonation {
    fn read(fields: &Fields<'_>) -> Result<Self, Error> {
        let mut extra = BTreeMap::new();
        if let Some(lists) = fields.mapping("as-user-extra")? {
            for (key, _) in lists.value.as_object().into_iter().flatten() {
                extra.insert(key.clone(), lists.strings(key)?);
            }
        }
        let (user, uid) = (fields.string("as")?, fields.string("as-uid")?);
        Ok(Self { user, uid, groups: fields.strings("as-groups")?, extra })
    }
}

impl Context {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, Error> {
        Ok(Self {
            name: fields.name.to_owned(),
            file: fields.file.to_owned(),
            cluster: fields.string("cluster")?.unwrap_or_default(),
            user: fields.string("user")?,
            namespace: fields.string("namespace")?,
        })
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Cluster"))
            .field("name", &self.name)
            .field("file", &self.file)
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}

/// Leaves out the arguments, which can hold a client secret.
impl fmt::Debug for Exec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Exec").field("command", &self.command).finish_non_exhaustive()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}
