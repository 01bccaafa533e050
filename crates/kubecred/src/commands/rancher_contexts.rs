//! The kubeconfig's contexts that lead to Rancher clusters. Finding them makes no request.

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::{Kubeconfig, Resolved};
use kubecred_plugin::current_invocation;
use kubecred_sources::kube_context::load_kubeconfig;
use kubecred_sources::{DEFAULT_ACCOUNT, shell_words};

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

impl RancherContext {
    /// Those of the user's kubeconfig, or none if that cannot be read.
    pub fn load_all() -> Vec<Self> {
        Self::all_in(&load_kubeconfig(&current_invocation(&[]), None).unwrap_or_default())
    }

    pub fn all_in(config: &Kubeconfig) -> Vec<Self> {
        config.contexts.keys().filter_map(|name| Self::find(config, Some(name))).collect()
    }

    /// The named context, or else the current one, if it leads to a Rancher cluster.
    pub fn find(config: &Kubeconfig, name: Option<&str>) -> Option<Self> {
        let Resolved { context, cluster, user } = config.resolve(name).ok()?;
        let exec = user.and_then(|user| user.exec.as_ref());
        let exec = exec.filter(|exec| exec.args.first().is_some_and(|first| first == "token"));
        let flag = |name: &str| exec.and_then(|exec| flag_value(&exec.args, name));
        let host = cluster.server.parse::<Server>().ok();
        let proxied = host.and_then(|host| Some((host.proxied_cluster(&cluster.server)?, host)));
        let is_direct = proxied.is_none();
        let (cluster_id, server) = match proxied {
            Some(proxied) => proxied,
            None => (flag("--cluster")?.to_owned(), flag("--server")?.parse().ok()?),
        };
        let marker = cluster.extensions.get("kubecred");
        let cluster_name = match marker {
            Some(marker) => marker["cluster-name"].as_str().map(str::to_owned),
            // Rancher names the entry of its proxy after the cluster.
            None => (!is_direct).then(|| cluster.name.clone()),
        };
        let account = flag("--account").unwrap_or(DEFAULT_ACCOUNT);
        Some(Self {
            name: context.name.clone(),
            is_current: config.current_context.as_ref() == Some(&context.name),
            server,
            account: exec.is_some_and(runs_kubecred).then(|| account.to_owned()),
            cluster_id,
            cluster_name,
            is_synced: marker.is_some(),
            is_direct,
        })
    }
}

/// A cluster as tables show it: `prod (c-m-abc123)`, or only its id.
pub fn name_and_id(name: Option<&str>, id: &str) -> String {
    name.filter(|name| *name != id).map_or_else(|| id.to_owned(), |name| format!("{name} ({id})"))
}

/// `HOST` or `HOST --account NAME`, for a command in a hint.
pub fn login_arguments(server: &str, account: &str) -> String {
    let words = [server, "--account", account].map(str::to_owned);
    // A job's account is chosen by its variables, and is no valid value of the flag.
    let is_named = account != DEFAULT_ACCOUNT && account != kubecred_sources::JOB_ACCOUNT;
    shell_words(if is_named { &words } else { &words[..1] })
}

/// The value in `FLAG=VALUE` or `FLAG VALUE`.
pub fn flag_value<'a>(words: &'a [String], flag: &str) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(index, word)| match word.strip_prefix(flag)? {
        "" => words.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}
