//! The flags that choose a cluster and a user: a kubeconfig context, or the pod's service account.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kubecred_api::kubernetes::ClusterEndpoint;
use kubecred_kubeconfig::FileList;
use kubecred_protocol::{ClusterInfo, Error, Invocation, Result, variables};

use super::cluster_user::{ClusterUser, UserCredential, identity};
use super::kubeconfig_cache::KubeconfigCache;
use crate::kube_context::{Authentication, KubeContext, cluster_endpoint, kubeconfig_files};
use crate::{ContextId, CredentialRequest, Parent, ParseContext, to_json};

const SERVICE_HOST: &str = "KUBERNETES_SERVICE_HOST";
const SERVICE_PORT: &str = "KUBERNETES_SERVICE_PORT";
const POD_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const MAX_CHAIN_LENGTH: usize = 8;

#[derive(clap::Args)]
pub struct ClusterFlags {
    /// The kubeconfig context to act as; an exec entry must name one [default: the current context, or else this pod]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The file that holds that context [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Act as this pod's service account; FOLDER holds its `token` and `ca.crt`, if they are mounted elsewhere
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, require_equals = true, default_missing_value = POD_FOLDER, conflicts_with_all = ["context", "kubeconfig"])]
    in_cluster: Option<PathBuf>,
}

enum Selected {
    /// The folder of the pod's service account.
    Pod(PathBuf),
    Context {
        context: Box<KubeContext>,
        file: PathBuf,
        token_file: Option<PathBuf>,
    },
}

impl ClusterFlags {
    pub(super) fn is_any_set(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some() || self.in_cluster.is_some()
    }

    /// The cluster and its user. This parses the whole chain of exec entries, so a cycle fails here.
    pub fn user(&self, parse: &ParseContext<'_>, cache: &KubeconfigCache) -> Result<ClusterUser> {
        let (context, file, token_file) = match self.select(parse.invocation, cache)? {
            Selected::Pod(folder) => {
                let cluster = pod_cluster(&folder, parse.invocation)?;
                return Ok(ClusterUser::from_token_file(cluster, &folder.join("token")));
            }
            Selected::Context { context, file, token_file } => (context, file, token_file),
        };
        let KubeContext { name, cluster, authentication, .. } = *context;
        let description = format!("context `{name}`");
        let (credential, key, key_derived_from_password) = match authentication {
            Authentication::Static(credential) => {
                let key = match token_file {
                    Some(path) => identity("file").part(path.as_os_str().as_encoded_bytes()),
                    None => identity("fixed").part(to_json(&credential).expose()),
                };
                (UserCredential::Static(Ok(credential)), key, false)
            }
            Authentication::Exec(invocation) => {
                let request =
                    Arc::new(parse_exec_entry(&ContextId { file, name }, &invocation, parse)?);
                let key = identity("parent").part(request.spec.key.0);
                let key = key.optional_part(request.spec.required_trust.as_ref());
                let parent = Parent {
                    invocation,
                    interactive_login: request.interactive_login(),
                    root: request.root().cloned(),
                    wrapped_plugin: request.wrapped_plugin().cloned(),
                };
                (UserCredential::Parent(parent), key, request.key_derived_from_password)
            }
        };
        Ok(ClusterUser {
            cluster,
            credential,
            description,
            identity: key.finish(),
            key_derived_from_password,
        })
    }

    /// The cluster without its user, for an invocation that has a `--token-file`.
    pub(super) fn cluster(
        &self,
        invocation: &Invocation,
        cache: &KubeconfigCache,
    ) -> Result<ClusterEndpoint> {
        match self.select(invocation, cache)? {
            Selected::Pod(folder) => pod_cluster(&folder, invocation),
            Selected::Context { context, .. } => Ok(context.cluster.without_impersonation()),
        }
    }

    fn select(&self, invocation: &Invocation, cache: &KubeconfigCache) -> Result<Selected> {
        if let Some(folder) = &self.in_cluster {
            return Ok(Selected::Pod(invocation.path(folder)));
        }
        let files = kubeconfig_files(invocation, self.kubeconfig.as_deref());
        let has_kubeconfig = || files.iter().flat_map(FileList::paths).any(|path| path.exists());
        if !self.is_any_set() && invocation.variable(SERVICE_HOST).is_some() && !has_kubeconfig() {
            return Ok(Selected::Pod(POD_FOLDER.into()));
        }
        // The client may be using another context, and must not send it this cluster's token.
        if !self.is_any_set() && invocation.variable(variables::EXEC_INFO).is_some() {
            return Err(Error::permanent(
                "this exec entry names no context, and the current one may be another cluster's",
            )
            .hint("add --context NAME to its args, naming a context of the same cluster"));
        }
        let name = self.context.as_deref();
        let config = cache.load(&files?, name)?;
        let entries = config.resolve(name).map_err(|error| {
            Error::permanent(error.to_string())
                .hint("name a context with --context, or use --in-cluster in a pod")
        })?;
        Ok(Selected::Context {
            context: Box::new(KubeContext::resolve(&config, name, invocation)?),
            file: entries.context.file.clone(),
            token_file: entries.user.and_then(|user| user.token_file.clone()),
        })
    }
}

/// Parses a context's exec entry. This recurses if that entry runs `service-account` too.
fn parse_exec_entry(
    context: &ContextId,
    invocation: &Invocation,
    parse: &ParseContext<'_>,
) -> Result<CredentialRequest> {
    let chain = [parse.visited, std::slice::from_ref(context)].concat();
    let chain_error = |cause: &str, contexts: &[ContextId]| {
        let names: Vec<_> = contexts.iter().map(|context| context.name.as_str()).collect();
        Err(Error::permanent(format!("{cause}: {}", names.join(" -> "))).hint(
            "give `service-account` a --context that has credentials of its own, or --in-cluster",
        ))
    };
    if let Some(start) = parse.visited.iter().position(|earlier| earlier == context) {
        return chain_error(
            "these contexts need each other's credentials in a cycle",
            &chain[start..],
        );
    }
    if chain.len() > MAX_CHAIN_LENGTH {
        return chain_error("this chain of contexts is too long", &chain);
    }
    parse.parser.try_parse(invocation, &chain).unwrap_or_else(|| {
        Err(ParseContext::invalid_arguments().context(format!("context `{}`", context.name)))
    })
}

fn pod_cluster(folder: &Path, invocation: &Invocation) -> Result<ClusterEndpoint> {
    let host = invocation.variable(SERVICE_HOST).ok_or_else(|| {
        Error::permanent(format!("this is not a pod: {SERVICE_HOST} is not set"))
            .hint("use --context instead of --in-cluster")
    })?;
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let port = invocation.variable(SERVICE_PORT).unwrap_or("443");
    let cluster = ClusterInfo {
        server: format!("https://{host}:{port}"),
        certificate_authority: Some(folder.join("ca.crt").to_string_lossy().into_owned()),
        ..ClusterInfo::default()
    };
    cluster_endpoint(&cluster, invocation)
}
