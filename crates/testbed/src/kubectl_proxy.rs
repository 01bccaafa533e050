//! Runs `kubectl proxy`, the simplest client-go program that keeps running.

use std::time::{Duration, Instant};

use reqwest::blocking::Client;

use crate::{PATIENCE, Person, Pki, Rancher, Running, Tool, holds_within, tools, wait_until};

pub struct KubectlProxy {
    _process: Running,
    url: String,
    client: Client,
}

impl KubectlProxy {
    /// Returns once a request has worked. `None`, announced as a skip, when kubectl is missing.
    pub fn start(person: &Person, context: &str) -> Option<Self> {
        let kubectl = tools::require(Tool::Kubectl)?;
        let arguments = ["proxy", "--port=0", "--append-server-path", "--context", context];
        Some(Self::attach(person.spawn(kubectl, &arguments)))
    }

    /// Takes a `kubectl proxy --port=0` that the test has started, and waits until it works.
    pub fn attach(process: Running) -> Self {
        wait_until("kubectl's address", PATIENCE, || process.stdout_so_far().ends_with('\n'));
        let address = process.stdout_so_far().replace("Starting to serve on ", "");
        let url = format!("http://{}/version", address.trim());
        let proxy = Self { _process: process, url, client: Pki::generate().client() };
        wait_until("a first request to work", PATIENCE, || proxy.works());
        proxy
    }

    /// Sends one request to the cluster.
    pub fn works(&self) -> bool {
        self.client.get(&self.url).send().is_ok_and(|reply| reply.status() == 200)
    }

    /// Deletes the proxy's token, and returns how long its requests then failed. `None` if they
    /// still fail after `deadline`.
    pub fn time_to_recover(&self, rancher: &Rancher, deadline: Duration) -> Option<Duration> {
        rancher.delete_token(&rancher.last_cluster_token());
        let deleted_at = Instant::now();
        holds_within(deadline, || self.works()).then(|| deleted_at.elapsed())
    }
}
