//! A kubeconfig context, as kubecred itself would use it.

use std::ffi::OsStr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_kubeconfig::{Cluster, Exec, FileList, Kubeconfig, PemSource, User};
use kubecred_protocol::{Call, ClusterInfo, Credential, Problem, Secret, variables};
use serde_json::json;

use crate::{ClusterApi, input};

const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub struct Context {
    pub name: String,
    pub namespace: Option<String>,
    pub cluster: ClusterApi,
    pub authentication: Authentication,
}

pub enum Authentication {
    /// What the kubeconfig or its files hold now. Empty for a context with no user.
    Fixed(Credential),
    /// An exec entry, as a call to kubecred. Another program's entry becomes a `wrap`.
    Call(Call),
}

/// Whose command an exec entry runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugin {
    Kubecred,
    /// `rancher token`, which is kubecred too once the shim is installed.
    Rancher,
    Other,
}

impl Plugin {
    pub fn of(exec: &Exec) -> Self {
        let name = exec.command.file_stem().and_then(OsStr::to_str).unwrap_or_default();
        match name.to_lowercase().as_str() {
            "kubecred" | "kubecred-exec" | "kubectl-cred" => Self::Kubecred,
            "rancher" if exec.args.first().is_some_and(|first| first == "token") => Self::Rancher,
            _ => Self::Other,
        }
    }
}

/// The files that kubectl would read for this caller, or the one that `--kubeconfig` names.
pub fn kubeconfig_files(call: &Call, named: Option<&Path>) -> Result<FileList, Problem> {
    let (list, directory) = (call.variable(variables::KUBECONFIG), call.path(""));
    match named {
        Some(path) => Ok(FileList::single(&call.path(path), &directory)),
        None => FileList::new(list.map(OsStr::new), call.home(), &directory)
            .map_err(|error| kubeconfig_problem(&error)),
    }
}

pub fn load_kubeconfig(call: &Call, named: Option<&Path>) -> Result<Kubeconfig, Problem> {
    Kubeconfig::load(&kubeconfig_files(call, named)?).map_err(|error| kubeconfig_problem(&error))
}

pub fn kubeconfig_problem(error: &kubecred_kubeconfig::Error) -> Problem {
    Problem::lasting(error.to_string())
}

impl Context {
    /// The named context, or the current one.
    pub fn resolve(config: &Kubeconfig, name: Option<&str>, call: &Call) -> Result<Self, Problem> {
        let resolved = config.resolve(name).map_err(|error| kubeconfig_problem(&error))?;
        let info = cluster_info(resolved.cluster)?;
        let mut cluster = ClusterApi::new(&info, call)?;
        let mut authentication = Authentication::Fixed(Credential::default());
        if let Some(user) = resolved.user {
            let posing = &user.impersonation;
            let header =
                |name: &str, value: &String| (format!("Impersonate-{name}"), value.clone());
            cluster.headers.extend(posing.user.iter().map(|it| header("User", it)));
            cluster.headers.extend(posing.uid.iter().map(|it| header("Uid", it)));
            cluster.headers.extend(posing.groups.iter().map(|it| header("Group", it)));
            authentication = authentication_of(user, &info, call)?;
        }
        let (name, namespace) = (resolved.context.name.clone(), resolved.context.namespace.clone());
        Ok(Self { name, namespace, cluster, authentication })
    }
}

fn authentication_of(
    user: &User,
    info: &ClusterInfo,
    call: &Call,
) -> Result<Authentication, Problem> {
    let text = |source: &PemSource| input::read_text(&load(source)?[..], "the client's PEM");
    let from_file =
        |path: &Path| input::one_line(&input::read_file(path, "tokenFile")?, "tokenFile");
    let from_file = user.token_file.as_deref().map(from_file).transpose()?;
    let certificate = user.client_certificate.as_ref().map(text).transpose()?;
    let fixed = Credential {
        token: from_file.or(user.token.as_ref().map(|token| token.expose().into())),
        client_certificate_data: certificate.map(|pem| pem.expose().to_owned()),
        client_key_data: user.client_key.as_ref().map(text).transpose()?,
    };
    let unusable = |what: &str| {
        Err(Problem::lasting(format!("user `{}` has {what}", user.name))
            .hint(format!("remove one of them from that user in {}", user.file.display())))
    };
    match &user.exec {
        Some(_) if user.auth_provider.is_some() => {
            unusable("an `auth-provider` beside `exec`, which kubectl refuses")
        }
        _ if user.token.is_some() && (user.username.is_some() || user.password.is_some()) => {
            unusable("a `username` or `password` beside `token`, which kubectl refuses")
        }
        // As in client-go, a token, certificate or user name beside `exec` wins.
        _ if fixed != Credential::default() => Ok(Authentication::Fixed(fixed)),
        Some(_) if user.username.is_some() => {
            unusable("a `username` beside `exec`, so the plugin never runs")
        }
        Some(exec) => Ok(Authentication::Call(exec_call(exec, info, call))),
        None if user.auth_provider.is_some() || user.username.is_some() => Err(Problem::lasting(
            format!("user `{}` has no token, certificate or exec entry", user.name),
        )
        .hint("kubecred cannot use auth-provider or basic authentication")),
        None => Ok(Authentication::Fixed(fixed)),
    }
}

fn exec_call(exec: &Exec, info: &ClusterInfo, call: &Call) -> Call {
    let mut arguments = exec.args.clone();
    if Plugin::of(exec) == Plugin::Other {
        let command = exec.command.to_string_lossy().into_owned();
        arguments.splice(..0, ["wrap".into(), "--".into(), command]);
    }
    let mut spec = json!({"interactive": false});
    if exec.provide_cluster_info {
        spec["cluster"] = json!(info);
    }
    let version = exec.api_version.as_deref().unwrap_or("client.authentication.k8s.io/v1beta1");
    let request = json!({"kind": "ExecCredential", "apiVersion": version, "spec": spec});
    let additions = exec.env.iter().map(|(name, value)| (name.clone(), value.expose().into()));
    let mut derived = call.derive(&arguments, additions.collect());
    derived.variables.insert(variables::EXEC_INFO.into(), request.to_string().into());
    derived
}

fn cluster_info(cluster: &Cluster) -> Result<ClusterInfo, Problem> {
    let authority = cluster.certificate_authority.as_ref().map(load).transpose()?;
    Ok(ClusterInfo {
        server: cluster.server.clone(),
        certificate_authority_data: authority.map(|pem| BASE64_STANDARD.encode(pem)),
        certificate_authority: None,
        insecure_skip_tls_verify: Some(cluster.insecure_skip_tls_verify),
        tls_server_name: cluster.tls_server_name.clone(),
        proxy_url: cluster.proxy_url.as_deref().map(Secret::from),
        config: cluster.extensions.get(EXEC_EXTENSION).cloned().unwrap_or_default(),
    })
}

fn load(source: &PemSource) -> Result<Vec<u8>, Problem> {
    source.load().map_err(|error| kubeconfig_problem(&error))
}
