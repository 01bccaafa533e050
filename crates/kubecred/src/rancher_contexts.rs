//! The kubeconfig's contexts that lead to Rancher clusters. Finding them makes no request.

use std::collections::HashMap;

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::{Kubeconfig, Resolved, User};
use kubecred_plugin::current_invocation;
use kubecred_sources::kube_context::{kubeconfig_files, load_kubeconfig};
use kubecred_sources::{DEFAULT_ACCOUNT, JOB_ACCOUNT, shell_words};

use crate::exec_args::TokenEntry;
use crate::exec_plugin::runs_kubecred;

pub struct RancherContext {
    pub name: String,
    pub is_current: bool,
    pub server: Server,
    /// `None` if the context does not get its tokens from kubecred.
    pub account: Option<String>,
    pub cluster_id: String,
    /// The cluster's name in Rancher when the entry was synced or downloaded.
    pub cluster_name: Option<String>,
    /// Whether `sync` wrote the cluster's entry.
    pub is_synced: bool,
    /// Whether the context bypasses Rancher's proxy.
    pub is_direct: bool,
}

/// The current context's entries in the user's kubeconfig, if that can be read.
pub fn load_current_context() -> Option<Kubeconfig> {
    Kubeconfig::load_current_context(&kubeconfig_files(&current_invocation(&[]), None).ok()?).ok()
}

/// Contexts by the server and the id of their cluster.
pub struct ContextsByCluster<'a>(HashMap<(&'a str, &'a str), Vec<&'a RancherContext>>);

impl<'a> ContextsByCluster<'a> {
    pub fn new(contexts: &'a [RancherContext]) -> Self {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for context in contexts {
            let key = (context.server.as_str(), context.cluster_id.as_str());
            groups.entry(key).or_default().push(context);
        }
        Self(groups)
    }

    pub fn of<'s>(&'s self, server: &'s str, cluster_id: &'s str) -> &'s [&'s RancherContext] {
        self.0.get(&(server, cluster_id)).map_or(&[], Vec::as_slice)
    }
}

impl RancherContext {
    /// The Rancher contexts of the user's kubeconfig, or none if it cannot be read.
    pub fn load_all() -> Vec<Self> {
        Self::all_in(&load_kubeconfig(&current_invocation(&[]), None).unwrap_or_default())
    }

    pub fn all_in(config: &Kubeconfig) -> Vec<Self> {
        config.contexts.keys().filter_map(|name| Self::find(config, Some(name))).collect()
    }

    /// The named context, or else the current one, if it leads to a Rancher cluster.
    pub fn find(config: &Kubeconfig, name: Option<&str>) -> Option<Self> {
        let Resolved { context, cluster, user } = config.resolve(name).ok()?;
        // An exec entry that kubectl ignores still says which cluster the context leads to.
        let exec = user.and_then(|user| user.exec.as_ref());
        let entry = exec.and_then(|exec| TokenEntry::parse(&exec.args));
        let account = entry.as_ref().map(|entry| entry.account.to_owned());
        let host = cluster.server.parse::<Server>().ok();
        let proxied = host.and_then(|host| Some((host.proxied_cluster(&cluster.server)?, host)));
        let is_direct = proxied.is_none();
        let (cluster_id, server) = match proxied {
            Some(proxied) => proxied,
            None => entry.and_then(|it| Some((it.cluster?.to_owned(), it.server)))?,
        };
        let marker = cluster.extensions.get("kubecred");
        let cluster_name = match marker {
            Some(marker) => marker["cluster-name"].as_str().map(str::to_owned),
            // Rancher names the entry of its proxy after the cluster.
            None => (!is_direct).then(|| cluster.name.clone()),
        };
        Some(Self {
            name: context.name.clone(),
            is_current: config.current_context.as_ref() == Some(&context.name),
            server,
            account: account
                .filter(|_| user.and_then(User::active_exec).is_some_and(runs_kubecred)),
            cluster_id,
            cluster_name,
            is_synced: marker.is_some(),
            is_direct,
        })
    }
}

/// `HOST` or `HOST --account NAME`, for a command in a hint.
pub fn login_arguments(server: &str, account: &str) -> String {
    let words = [server, "--account", account].map(str::to_owned);
    // A job's account is chosen by its variables, and is no valid value of the flag.
    let is_named = account != DEFAULT_ACCOUNT && account != JOB_ACCOUNT;
    shell_words(if is_named { &words } else { &words[..1] })
}
