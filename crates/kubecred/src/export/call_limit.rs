//! Limiting the calls that an export makes at once, each of which takes file descriptors.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::contexts::ExportedContext;
use crate::parallel::MAX_PARALLEL;

/// The limit for a whole export. It is a multiple of a group's, so that a slow server leaves calls
/// for the other servers' contexts.
const MAX_CALLS: usize = 3 * MAX_PARALLEL;

/// The limits that one context's calls are under.
pub struct CallLimit {
    group: Arc<Semaphore>,
    all: Arc<Semaphore>,
}

/// Contexts that share a limit of [`MAX_PARALLEL`] calls.
#[derive(PartialEq, Eq, Hash)]
enum Group {
    WrappedPlugins,
    /// A Rancher server, or for other sources the cluster's address.
    Server(String),
}

impl Group {
    fn of(context: &ExportedContext) -> Self {
        if context.source.runs_plugin() {
            return Self::WrappedPlugins;
        }
        Self::Server(context.rancher_server().unwrap_or_else(|| context.cluster.server.clone()))
    }
}

impl CallLimit {
    /// One for each context.
    pub fn for_contexts(contexts: &[ExportedContext]) -> Vec<Self> {
        let (all, mut groups) = (Semaphore::new(MAX_CALLS), HashMap::new());
        let limit = |context: &ExportedContext| {
            let group =
                groups.entry(Group::of(context)).or_insert_with(|| Semaphore::new(MAX_PARALLEL));
            Self { group: group.clone(), all: all.clone() }
        };
        contexts.iter().map(limit).collect()
    }

    pub fn run<T>(&self, call: impl FnOnce() -> T) -> T {
        self.group.run(|| self.all.run(call))
    }
}

struct Semaphore {
    permits: Mutex<usize>,
    released: Condvar,
}

impl Semaphore {
    fn new(permits: usize) -> Arc<Self> {
        Arc::new(Self { permits: Mutex::new(permits), released: Condvar::new() })
    }

    fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let lock = || self.permits.lock().unwrap_or_else(PoisonError::into_inner);
        let permits = self.released.wait_while(lock(), |permits| *permits == 0);
        *permits.unwrap_or_else(PoisonError::into_inner) -= 1;
        let result = work();
        *lock() += 1;
        self.released.notify_one();
        result
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use kubecred_kubeconfig::Kubeconfig;
    use serde_json::json;

    use super::*;

    fn service_account(name: &str, server: &str) -> ExportedContext {
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "kubecred-exec",
            "args": ["service-account", format!("default/{name}"), "--context=admin"],
            "interactiveMode": "Never",
        });
        let config = json!({
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "u", "user": {"exec": exec}}],
        });
        let config = Kubeconfig::parse(&config.to_string(), Path::new("config")).unwrap();
        ExportedContext::new(&config, name, "id", None).unwrap()
    }

    #[test]
    fn the_service_accounts_of_one_cluster_share_a_limit() {
        let limits = CallLimit::for_contexts(&[
            service_account("web", "https://a.test"),
            service_account("jobs", "https://a.test"),
            service_account("other", "https://b.test"),
        ]);
        assert!(Arc::ptr_eq(&limits[0].group, &limits[1].group));
        assert!(!Arc::ptr_eq(&limits[0].group, &limits[2].group));
    }
}
