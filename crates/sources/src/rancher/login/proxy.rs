//! Reaching Rancher as the caller's client does: through the `proxy-url` of a cluster entry.
//!
//! A client passes that only if the exec entry sets `provideClusterInfo`, which Rancher's own
//! kubeconfigs do not. The caller's kubeconfig is then searched for clusters at the same server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};
use std::thread;
use std::time::Duration;

use kubecred_api::http::{Route, run_blocking};
use kubecred_api::rancher::Server;
use kubecred_kubeconfig::{FileList, Kubeconfig, MAX_FILE_BYTES};
use kubecred_protocol::{ExecInfo, Invocation, Secret, variables};

use crate::CallerSettings;
use crate::caller::FindProxyUrls;
use crate::file_version::FileVersion;
use crate::kube_context::{kubeconfig_files, may_have_proxy_url};

/// A kubeconfig on a hung network mount must not keep a token from being issued.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
const FIELD: &str = "proxy-url";

type FileVersions = Vec<(PathBuf, FileVersion)>;
/// The distinct pairs of a cluster's server and `proxy-url`, with the current context's first.
type ClusterProxies = Vec<(Server, Option<Secret>)>;

#[derive(Clone, Default)]
pub struct ProxyUrlCache {
    /// The proxies of the last kubeconfig that was read, so that many tasks parse it once.
    last_read: Arc<Mutex<(FileVersions, ClusterProxies)>>,
    /// Each lease keeps its caller's lookup, which takes a kilobyte. Equal lookups share this one.
    last_lookup: Arc<Mutex<Weak<KubeconfigLookup>>>,
}

impl ProxyUrlCache {
    /// A `proxy-url` may hold a password. This does not wait for a thread that is reading a file.
    pub fn clear(&self) {
        if let Ok(mut last_read) = self.last_read.try_lock() {
            *last_read = (Vec::new(), Vec::new());
        }
    }
}

/// The settings of a caller of this server. It reads no file.
pub fn caller_settings(
    server: &Server,
    invocation: &Invocation,
    cache: &ProxyUrlCache,
) -> CallerSettings {
    let mut caller = CallerSettings::of(invocation);
    match passed_proxy_url(server, invocation) {
        Some(url) => caller.network.route = Route::through(url),
        None => caller.proxy_lookup = Some(KubeconfigLookup::shared(server, invocation, cache)),
    }
    caller
}

fn passed_proxy_url(server: &Server, invocation: &Invocation) -> Option<Secret> {
    let text = invocation.variable(variables::EXEC_INFO).filter(|text| text.contains(FIELD))?;
    let info = ExecInfo::parse(Some(text)).ok()?;
    let cluster = info.cluster().filter(|cluster| cluster.server.parse().as_ref() == Ok(server))?;
    cluster.proxy_url.clone().filter(|url| !url.expose().is_empty())
}

struct KubeconfigLookup {
    server: Server,
    /// Only the variables and directory that locate the kubeconfig. The rest of an invocation may
    /// hold a job's password.
    location: Invocation,
    cache: ProxyUrlCache,
}

impl KubeconfigLookup {
    fn shared(server: &Server, invocation: &Invocation, cache: &ProxyUrlCache) -> Arc<Self> {
        let names = variables::USER_HOME.into_iter().chain(variables::WINDOWS_HOME);
        let copy = |name: &str| Some((name.to_owned(), invocation.variables.get(name)?.clone()));
        let location = Invocation {
            variables: names.chain([variables::KUBECONFIG]).filter_map(copy).collect(),
            directory: invocation.directory.clone(),
            ..Invocation::default()
        };
        let is_equal = |last: &Arc<Self>| {
            last.server == *server
                && last.location.variables == location.variables
                && last.location.directory == location.directory
        };
        let mut last = cache.last_lookup.lock().unwrap_or_else(PoisonError::into_inner);
        last.upgrade().filter(is_equal).unwrap_or_else(|| {
            let lookup = Arc::new(Self { server: server.clone(), location, cache: cache.clone() });
            *last = Arc::downgrade(&lookup);
            lookup
        })
    }
}

impl FindProxyUrls for KubeconfigLookup {
    fn proxy_urls(&self) -> Vec<Option<Secret>> {
        let (sender, receiver) = mpsc::channel();
        let location = self.location.clone();
        let cache = self.cache.clone();
        let read = move || sender.send(cluster_proxies(&location, &cache));
        let _ = thread::Builder::new().spawn(read);
        let proxies = run_blocking(|| receiver.recv_timeout(READ_TIMEOUT)).unwrap_or_default();
        let at_server = proxies.into_iter().filter(|(server, _)| *server == self.server);
        let urls: Vec<_> = at_server.map(|(_, url)| url).collect();
        if urls.iter().any(Option::is_some) { urls } else { Vec::new() }
    }
}

fn cluster_proxies(location: &Invocation, cache: &ProxyUrlCache) -> ClusterProxies {
    let Ok(files) = kubeconfig_files(location, None) else { return Vec::new() };
    let version = |path: &PathBuf| {
        // A pipe belongs to the caller, and reading it could block for ever.
        let version = FileVersion::of(path)?;
        (version.length <= MAX_FILE_BYTES as u64).then(|| (path.clone(), version))
    };
    let versions: FileVersions = files.paths().iter().filter_map(version).collect();
    let mut last_read = cache.last_read.lock().unwrap_or_else(PoisonError::into_inner);
    if last_read.0 != versions {
        let proxies = read(&versions).unwrap_or_default();
        *last_read = (versions, proxies);
        kubecred_os::release_free_memory();
    }
    last_read.1.clone()
}

/// `None` if no file has a `proxy-url`, or if kubectl could not read the files either.
fn read(files: &FileVersions) -> Option<ClusterProxies> {
    let paths = || files.iter().map(|(path, ..)| path);
    paths().find(|path| may_have_proxy_url(path))?;
    let list = std::env::join_paths(paths()).ok()?;
    let config = Kubeconfig::load(&FileList::new(Some(&list), None, "".as_ref()).ok()?).ok()?;
    let current = config.resolve(None).ok().map(|context| context.cluster);
    let mut proxies = ClusterProxies::new();
    for cluster in current.into_iter().chain(config.clusters.values()) {
        let Ok(server) = cluster.server.parse() else { continue };
        let pair = (server, cluster.proxy_url.as_deref().map(Secret::from));
        if !proxies.contains(&pair) {
            proxies.push(pair);
        }
    }
    Some(proxies)
}
