//! Resolving a kubeconfig context into a cluster to connect to and a way to authenticate.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_api::http::{ConnectionConfig, HttpPool, NetworkConfig, Route, Trust, run_blocking};
use kubecred_api::kubernetes::{ClusterEndpoint, KubeClient};
use kubecred_kubeconfig::{Cluster, Exec, ExecObstacle, FileList, Kubeconfig, PemSource, User};
use kubecred_protocol::{
    ClusterInfo, Credential, Error, Invocation, Result, Secret, Validity, variables,
};
use serde_json::json;
use url::Url;

use crate::{input, network_config};

const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub struct KubeContext {
    pub name: String,
    pub namespace: Option<String>,
    pub cluster: ClusterEndpoint,
    pub authentication: Authentication,
}

pub enum Authentication {
    /// The token or certificate in the kubeconfig or its files. Empty for a context with no user.
    Static(Credential),
    /// An exec entry, as an invocation of kubecred. Another program is run by `kubecred wrap`.
    Exec(Invocation),
}

/// The program that an exec entry runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PluginKind {
    Kubecred,
    /// `rancher token`, which also runs kubecred once the shim is installed.
    Rancher,
    Other,
}

impl PluginKind {
    pub fn of(exec: &Exec) -> Self {
        let name = exec.command.file_stem().and_then(OsStr::to_str).unwrap_or_default();
        match name.to_lowercase().as_str() {
            "kubecred" | "kubecred-exec" | "kubectl-cred" => Self::Kubecred,
            "rancher" if exec.args.first().is_some_and(|first| first == "token") => Self::Rancher,
            _ => Self::Other,
        }
    }
}

impl KubeContext {
    /// Resolves the named context, or else the current one.
    pub fn resolve(
        config: &Kubeconfig,
        name: Option<&str>,
        invocation: &Invocation,
    ) -> Result<Self> {
        let resolved = config.resolve(name).map_err(kubeconfig_error)?;
        let info = cluster_info(resolved.cluster)?;
        let mut cluster = cluster_endpoint(&info, invocation)?;
        let mut authentication = Authentication::Static(Credential::default());
        if let Some(user) = resolved.user {
            let impersonation = &user.impersonation;
            let header = |name, value: &String| (format!("Impersonate-{name}"), value.clone());
            cluster.headers.extend(impersonation.user.iter().map(|name| header("User", name)));
            cluster.headers.extend(impersonation.uid.iter().map(|uid| header("Uid", uid)));
            cluster.headers.extend(impersonation.groups.iter().map(|group| header("Group", group)));
            authentication = user_authentication(user, &info, invocation)?;
        }
        let name = resolved.context.name.clone();
        let namespace = resolved.context.namespace.clone();
        Ok(Self { name, namespace, cluster, authentication })
    }
}

/// The file that `--kubeconfig` names, or else the files that kubectl would read for this caller.
pub fn kubeconfig_files(invocation: &Invocation, flag: Option<&Path>) -> Result<FileList> {
    let list = invocation.variable(variables::KUBECONFIG);
    let directory = invocation.path("");
    match flag {
        Some(path) => Ok(FileList::single(&invocation.path(path), &directory)),
        None => {
            FileList::new(list.map(OsStr::new), kubectl_home(invocation).as_deref(), &directory)
                .map_err(kubeconfig_error)
        }
    }
}

/// The folder that holds the caller's `.kube`.
pub fn kubectl_home(invocation: &Invocation) -> Option<PathBuf> {
    if cfg!(windows) { windows_home(invocation) } else { invocation.home().map(Path::to_owned) }
}

/// client-go's `HomeDir`: the first folder with a kubeconfig, else the first writable one, else the
/// first that exists, else the first that is set. As in client-go, only the search for a kubeconfig
/// tries `HOMEDRIVE` before `USERPROFILE`.
fn windows_home(invocation: &Invocation) -> Option<PathBuf> {
    let [home, profile] =
        ["HOME", "USERPROFILE"].map(|name| invocation.variable(name).map(PathBuf::from));
    let [drive, path] = variables::WINDOWS_HOME.map(|name| invocation.variable(name));
    let on_drive = drive.zip(path).map(|(drive, path)| PathBuf::from(format!("{drive}{path}")));
    let is_writable = |folder: &&PathBuf| {
        folder.metadata().is_ok_and(|entry| entry.is_dir() && !entry.permissions().readonly())
    };
    let others = || [&home, &profile, &on_drive].into_iter().flatten();
    [&home, &on_drive, &profile]
        .into_iter()
        .flatten()
        .find(|folder| folder.join(".kube").join("config").exists())
        .or_else(|| others().find(is_writable))
        .or_else(|| others().find(|folder| folder.exists()))
        .or_else(|| others().next())
        .cloned()
}

pub fn load_kubeconfig(invocation: &Invocation, flag: Option<&Path>) -> Result<Kubeconfig> {
    Kubeconfig::load(&kubeconfig_files(invocation, flag)?).map_err(kubeconfig_error)
}

/// Searching is far cheaper than parsing. A file in UTF-16 cannot be searched, and so may have one.
pub fn may_have_proxy_url(file: &Path) -> bool {
    std::fs::read_to_string(file).map_or(true, |text| text.contains("proxy-url"))
}

pub fn kubeconfig_error(error: impl Borrow<kubecred_kubeconfig::Error>) -> Error {
    Error { hint: error.borrow().hint(), ..Error::permanent(error.borrow().cause()) }
}

/// The endpoint of a cluster. It uses the caller's proxy unless the cluster has a `proxy-url`.
pub fn cluster_endpoint(cluster: &ClusterInfo, invocation: &Invocation) -> Result<ClusterEndpoint> {
    CallerCluster::new(cluster, invocation).build_endpoint()
}

/// The cluster that a caller names. Decoding or reading its CA is left until a check needs it, so
/// that a warm call does neither, and an invalid cluster fails only the check.
pub struct CallerCluster {
    info: ClusterInfo,
    ca_file: Option<PathBuf>,
    network: NetworkConfig,
}

impl CallerCluster {
    pub fn new(info: &ClusterInfo, invocation: &Invocation) -> Self {
        let ca_file = info.certificate_authority.as_ref().map(|path| invocation.path(path));
        Self { info: info.clone(), ca_file, network: network_config(invocation) }
    }

    /// Builds the endpoint inside a task, where reading the CA file must not block the runtime.
    pub fn endpoint(&self) -> Result<ClusterEndpoint> {
        run_blocking(|| self.build_endpoint())
    }

    fn build_endpoint(&self) -> Result<ClusterEndpoint> {
        let cluster = &self.info;
        let address = cluster.server.trim();
        let scheme = if address.contains("://") { "" } else { "https://" };
        let server = Url::parse(&format!("{scheme}{address}")).ok();
        let mut server = server.filter(|url| url.scheme() == "https").ok_or_else(|| {
            Error::permanent("the cluster's server is not an https URL")
                .hint("correct `server` in the kubeconfig")
        })?;
        // The URL appears in labels and messages, so it must not hold a password.
        let _ = server.set_username("");
        let _ = server.set_password(None);
        let trust = match (&cluster.certificate_authority_data, &self.ca_file) {
            _ if cluster.insecure_skip_tls_verify == Some(true) => Trust::Unverified,
            (Some(data), _) => {
                let pem =
                    BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).unwrap_or_default();
                Trust::from_pem(&String::from_utf8_lossy(&pem), "certificate-authority-data")?
            }
            (None, Some(path)) => input::read_ca_file(path)?,
            (None, None) => Trust::System,
        };
        let mut network = self.network.clone();
        if let Some(proxy) = &cluster.proxy_url {
            network.route = Route::through(proxy.clone());
        }
        let server_name = cluster.tls_server_name.clone();
        let connection = ConnectionConfig { server_name, ..ConnectionConfig::new(trust, network) };
        Ok(ClusterEndpoint { server, connection, headers: Vec::new() })
    }
}

/// Asks a cluster whether it still accepts a credential.
pub async fn check_with_cluster(
    http: &HttpPool,
    cluster: &ClusterEndpoint,
    credential: &Credential,
) -> Result<Validity> {
    let client = KubeClient::new(http, cluster.clone(), credential.clone());
    Ok(if client.check_credential().await? { Validity::Valid } else { Validity::Revoked })
}

/// Chooses among a user's credentials as client-go does.
fn user_authentication(
    user: &User,
    info: &ClusterInfo,
    invocation: &Invocation,
) -> Result<Authentication> {
    let conflict = |fields: &str| {
        Err(Error::permanent(format!("user `{}` has {fields}", user.name))
            .hint(format!("remove one of them from that user in {}", user.file.display())))
    };
    if let Some(exec) = user.active_exec() {
        return Ok(Authentication::Exec(exec_invocation(exec, info, invocation)));
    }
    let credential = static_credential(user)?;
    let obstacle = user.exec.as_ref().and(user.exec_obstacle());
    match obstacle {
        Some(obstacle @ ExecObstacle::AuthProvider) => conflict(&obstacle.explain()),
        _ if user.token.is_some() && (user.username.is_some() || user.password.is_some()) => {
            conflict("a `username` or `password` beside `token`, which kubectl refuses")
        }
        _ if credential != Credential::default() => Ok(Authentication::Static(credential)),
        Some(obstacle) => conflict(&obstacle.explain()),
        None if user.auth_provider.is_some() || user.username.is_some() => Err(Error::permanent(
            format!("user `{}` has no token, certificate or exec entry", user.name),
        )
        .hint("kubecred cannot use auth-provider or basic authentication")),
        None => Ok(Authentication::Static(credential)),
    }
}

fn static_credential(user: &User) -> Result<Credential> {
    let read_pem = |source| input::read_pem(&load_pem(source)?[..], "the client's PEM");
    let read_token = |path| input::one_line(&input::read_file(path, "tokenFile")?, "tokenFile");
    let file_token = user.token_file.as_deref().map(read_token).transpose()?;
    let certificate = user.client_certificate.as_ref().map(read_pem).transpose()?;
    Ok(Credential {
        token: file_token.or(user.token.as_ref().map(|token| token.expose().into())),
        client_certificate_data: certificate.map(|pem| pem.expose().to_owned()),
        client_key_data: user.client_key.as_ref().map(read_pem).transpose()?,
    })
}

/// The invocation that a Kubernetes client with no terminal would make for this exec entry.
fn exec_invocation(exec: &Exec, info: &ClusterInfo, caller: &Invocation) -> Invocation {
    let mut arguments = exec.args.clone();
    if PluginKind::of(exec) == PluginKind::Other {
        let command = exec.command.to_string_lossy().into_owned();
        arguments.splice(..0, ["wrap".into(), "--".into(), command]);
    }
    let mut spec = json!({"interactive": false});
    if exec.provide_cluster_info {
        spec["cluster"] = json!(info);
    }
    let version = exec.api_version.as_deref().unwrap_or("client.authentication.k8s.io/v1beta1");
    let exec_info = json!({"kind": "ExecCredential", "apiVersion": version, "spec": spec});
    let env = exec.env.iter().map(|(name, value)| (name.clone(), value.expose().into()));
    let mut invocation = caller.for_exec_entry(&arguments, env.collect());
    invocation.variables.insert(variables::EXEC_INFO.into(), exec_info.to_string().into());
    invocation
}

pub fn cluster_info(cluster: &Cluster) -> Result<ClusterInfo> {
    let ca = cluster.certificate_authority.as_ref().map(load_pem).transpose()?;
    Ok(ClusterInfo {
        server: cluster.server.clone(),
        certificate_authority_data: ca.map(|pem| BASE64_STANDARD.encode(pem)),
        certificate_authority: None,
        insecure_skip_tls_verify: Some(cluster.insecure_skip_tls_verify),
        tls_server_name: cluster.tls_server_name.clone(),
        proxy_url: cluster.proxy_url.as_deref().map(Secret::from),
        config: cluster.extensions.get(EXEC_EXTENSION).cloned().unwrap_or_default(),
    })
}

fn load_pem(source: &PemSource) -> Result<Vec<u8>> {
    if let PemSource::File(path) = source {
        input::check_file(path, "the PEM file")?;
    }
    source.load().map_err(kubeconfig_error)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_windows_home_is_found_in_the_order_of_client_go() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        let variables = [
            ("HOME", format!("{root}/home")),
            ("USERPROFILE", format!("{root}/profile")),
            ("HOMEDRIVE", root.to_owned()),
            ("HOMEPATH", "/drive".to_owned()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.into())).into();
        let invocation = Invocation { variables, ..Invocation::default() };
        for (created, expected) in [
            ("", "home"),
            ("drive", "drive"),
            ("profile", "profile"),
            ("home", "home"),
            ("profile/.kube/config", "profile"),
            ("drive/.kube/config", "drive"),
            ("home/.kube/config", "home"),
        ] {
            fs::create_dir_all(folder.path().join(created)).unwrap();
            assert_eq!(windows_home(&invocation), Some(folder.path().join(expected)), "{created}");
        }
    }
}
