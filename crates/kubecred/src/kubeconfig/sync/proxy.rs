//! Syncing with a Rancher that is reached through a `proxy-url`.

use std::path::Path;

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::FileList;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Invocation, Result, variables};
use kubecred_sources::kube_context::{kubeconfig_files, load_kubeconfig, may_have_proxy_url};
use kubecred_sources::rancher::{Operation, Query};

use crate::client::{self, RancherAccount};

/// This process's invocation, with the file of `--kubeconfig` put first in `KUBECONFIG`. A
/// `proxy-url` is then found in that file as well as in the usual ones.
pub fn invocation_with(kubeconfig: Option<&Path>) -> Invocation {
    let mut invocation = current_invocation(&[]);
    let first = kubeconfig.map(|path| invocation.path(path));
    let usual = kubeconfig_files(&invocation, None).ok();
    // A pipe can be read only once, and the edit needs it.
    let paths =
        first.iter().chain(usual.iter().flat_map(FileList::paths)).filter(|path| path.is_file());
    if let Ok(list) = std::env::join_paths(paths) {
        invocation.variables.insert(variables::KUBECONFIG.into(), (*list.to_string_lossy()).into());
    }
    invocation
}

/// [`RancherAccount::query`], with the proxy settings of this invocation.
pub fn query<O: Operation>(
    login: &RancherAccount,
    invocation: &Invocation,
    operation: O,
) -> Result<O::Response> {
    let (server, account) = (login.server.clone(), login.account.clone());
    client::send(Query { server, account, invocation: invocation.clone(), operation })
}

/// The `proxy-url` that every cluster entry at this server has. A new entry needs it too.
pub fn common_proxy_url(server: &Server, invocation: &Invocation) -> Option<String> {
    let files = kubeconfig_files(invocation, None).ok()?;
    if !files.paths().iter().any(|path| may_have_proxy_url(path)) {
        return None;
    }
    let clusters = load_kubeconfig(invocation, None).ok()?.clusters.into_values();
    let at_server = clusters.filter(|cluster| cluster.server.parse().as_ref() == Ok(server));
    let mut urls = at_server.map(|cluster| cluster.proxy_url);
    let first = urls.next()?;
    urls.all(|url| url == first).then_some(first)?
}
