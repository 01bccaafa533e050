//! Which cluster to ask, and as whom.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use kubecred_protocol::{Call, ClusterInfo, Credential, Key, Problem, Secret, variables};

use super::{Api, parsed};
use crate::{
    Authentication, ClusterApi, Context, Placed, Work, input, kubeconfig_files, kubeconfig_problem,
};

const POD_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const LONGEST_CHAIN: usize = 8;

thread_local! {
    /// The contexts whose exec entries are being read, outermost first, each with its file.
    #[cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "it is const"))]
    static CHAIN: RefCell<Vec<(PathBuf, String)>> = const { RefCell::new(Vec::new()) };
}

/// The flags that choose a cluster and a user.
#[derive(Clone, Debug, clap::Args)]
pub struct Place {
    /// The kubeconfig context to act as [default: the current one, except in an exec entry; else this pod]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The file that holds that context [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Act as this pod's account; FOLDER holds its `token` and `ca.crt`, if not in the usual place
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, require_equals = true, default_missing_value = POD_FOLDER, conflicts_with_all = ["context", "kubeconfig"])]
    in_cluster: Option<PathBuf>,
}

pub struct Access {
    pub cluster: ClusterApi,
    pub authority: Authority,
    /// How messages name the authority.
    pub origin: String,
    /// Tells authorities apart. A file counts by its path, as its token changes by design.
    pub(super) identity: Key,
    pub(super) guessable: bool,
}

pub enum Authority {
    /// What a kubeconfig or a file holds now. An account that renews itself may do without it.
    Fixed(Result<Credential, Problem>),
    Parent(Call),
}

impl Place {
    pub(super) fn is_given(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some() || self.in_cluster.is_some()
    }

    /// The cluster and its user. An exec entry is followed to its end, so a cycle fails here.
    pub fn access(&self, call: &Call) -> Result<Access, Problem> {
        let (context, file, token_file) = match self.find(call)? {
            Found::Pod(folder) => {
                return Ok(Access::by_file(pod_cluster(&folder, call)?, &folder.join("token")));
            }
            Found::Context { context, file, token_file } => (context, file, token_file),
        };
        let (key, mut guessable) = (Key::of("service-account authority"), false);
        let (authority, key) = match context.authentication {
            Authentication::Fixed(credential) => {
                let key = match token_file {
                    Some(path) => key.and("file").and(path.as_os_str().as_encoded_bytes()),
                    None => key.and("fixed").and(Work::hold(&credential).expose()),
                };
                (Authority::Fixed(Ok(credential)), key)
            }
            Authentication::Call(parent) => {
                let order = follow(file, &context.name, &parent)?.order;
                guessable = order.guessable;
                let key = key.and("parent").and(order.key.0).and_maybe(order.trust.as_ref());
                (Authority::Parent(parent), key)
            }
        };
        let origin = format!("context `{}`", context.name);
        Ok(Access {
            cluster: context.cluster,
            authority,
            origin,
            identity: key.finish(),
            guessable,
        })
    }

    /// The cluster alone, for a call that brings its own token.
    pub(super) fn cluster(&self, call: &Call) -> Result<ClusterApi, Problem> {
        match self.find(call)? {
            Found::Pod(folder) => pod_cluster(&folder, call),
            Found::Context { context, .. } => Ok(without_impersonation(&context.cluster)),
        }
    }

    fn find(&self, call: &Call) -> Result<Found, Problem> {
        if let Some(folder) = &self.in_cluster {
            return Ok(Found::Pod(call.path(folder)));
        }
        let config = kubeconfig_files(call, self.kubeconfig.as_deref());
        let has_files = config.as_ref().is_ok_and(|it| it.paths().iter().any(|it| it.exists()));
        if !self.is_given() && !has_files && call.variable(variables::SERVICE_HOST).is_some() {
            return Ok(Found::Pod(POD_FOLDER.into()));
        }
        // The client may be talking to any cluster, and one's token must not reach another.
        if !self.is_given() && call.variable(variables::EXEC_INFO).is_some() {
            return Err(Problem::lasting(
                "this exec entry names no context, and the current one may be another cluster's",
            )
            .hint("add --context NAME to its args, naming a context of the same cluster"));
        }
        let (config, name) = (parsed::load(&config?)?, self.context.as_deref());
        let entries = config.resolve(name).map_err(|error| {
            kubeconfig_problem(&error)
                .hint("name a context with --context, or use --in-cluster in a pod")
        })?;
        Ok(Found::Context {
            context: Box::new(Context::resolve(&config, name, call)?),
            file: entries.context.file.clone(),
            token_file: entries.user.and_then(|user| user.token_file.clone()),
        })
    }
}

enum Found {
    Pod(PathBuf),
    Context { context: Box<Context>, file: PathBuf, token_file: Option<PathBuf> },
}

impl Access {
    pub(super) fn by_file(cluster: ClusterApi, path: &Path) -> Self {
        let identity = Key::of("service-account authority").and("file");
        Self {
            cluster,
            authority: Authority::Fixed(read_token(path).map(Credential::bearer)),
            origin: format!("the token in {}", path.display()),
            identity: identity.and(path.as_os_str().as_encoded_bytes()).finish(),
            guessable: false,
        }
    }

    /// The cluster's URL, as labels have it.
    pub fn server(&self) -> String {
        server_of(&self.cluster)
    }

    /// The API as this authority, given its credential.
    pub fn with(&self, credential: Credential) -> Api {
        Api { cluster: self.cluster.clone(), credential, origin: self.origin.clone() }
    }

    pub(super) async fn open(&self, work: &Work) -> Result<Api, Problem> {
        Ok(self.with(match &self.authority {
            Authority::Fixed(credential) => credential.clone()?,
            Authority::Parent(call) => {
                work.broker.credential(call).await.map_err(|it| it.context(&self.origin))?
            }
        }))
    }

    /// Covers the cluster, how it is trusted, and who asks it.
    pub(super) fn key(&self) -> Key {
        let ClusterApi { route, headers, .. } = &self.cluster;
        let key = Key::of("service-account access").and(self.identity.0).and(self.server());
        let key = key.and(route.trust.canonical()).and_maybe(route.server_name.as_ref());
        let is_system = route.trust == crate::http::Trust::System;
        let roots = [&route.network.cert_file, &route.network.cert_dir];
        let key =
            roots.iter().fold(key, |key, it| key.and_maybe(it.as_ref().filter(|_| is_system)));
        headers.iter().fold(key, |key, (name, value)| key.and(name).and(value)).finish()
    }
}

pub fn server_of(cluster: &ClusterApi) -> String {
    cluster.server.as_str().trim_end_matches('/').to_owned()
}

/// A context's impersonation belongs to its user, not to an account's token.
pub fn without_impersonation(cluster: &ClusterApi) -> ClusterApi {
    ClusterApi { headers: Vec::new(), ..cluster.clone() }
}

pub fn read_token(path: &Path) -> Result<Secret, Problem> {
    let what = format!("the token file {}", path.display());
    let line =
        input::one_line(&input::read_file(path, "the token file")?.expose().trim().into(), &what)?;
    if !line.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Problem::lasting(format!("{what} does not hold a token"))
            .hint("it must hold the token and nothing else"));
    }
    Ok(line)
}

/// Reads a context's exec entry, which comes back here if it names a context in turn.
fn follow(file: PathBuf, name: &str, parent: &Call) -> Result<Placed, Problem> {
    let link = (file, name.to_owned());
    CHAIN.with_borrow_mut(|chain| {
        let cause = match chain.iter().position(|earlier| *earlier == link) {
            Some(start) => (start, "these contexts need each other's credentials in a cycle"),
            None if chain.len() == LONGEST_CHAIN => (0, "this chain of contexts is too long"),
            None => {
                chain.push(link);
                return Ok(());
            }
        };
        let names: Vec<_> = chain[cause.0..].iter().map(|(_, name)| name.as_str()).collect();
        Err(Problem::lasting(format!("{}: {} -> {name}", cause.1, names.join(" -> "))).hint(
            "give `service-account` a --context that has credentials of its own, or --in-cluster",
        ))
    })?;
    let placed = Placed::read(parent);
    CHAIN.with_borrow_mut(Vec::pop);
    placed.unwrap_or_else(|| {
        Placed::require(parent).map_err(|problem| problem.context(format!("context `{name}`")))
    })
}

fn pod_cluster(folder: &Path, call: &Call) -> Result<ClusterApi, Problem> {
    let host = call.variable(variables::SERVICE_HOST).ok_or_else(|| {
        Problem::lasting("this is not a pod: KUBERNETES_SERVICE_HOST is not set")
            .hint("use --context in place of --in-cluster")
    })?;
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let port = call.variable(variables::SERVICE_PORT).unwrap_or("443");
    let cluster = ClusterInfo {
        server: format!("https://{host}:{port}"),
        certificate_authority: Some(folder.join("ca.crt").to_string_lossy().into_owned()),
        ..ClusterInfo::default()
    };
    ClusterApi::new(&cluster, call)
}
