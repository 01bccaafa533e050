//! `run --cluster`: a kubeconfig for one job, which is written only if the job's secret works.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_api::http::Trust;
use kubecred_api::rancher::{Cluster, Server};
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::{GetCredential, Request};
use kubecred_protocol::{
    Capabilities, Connection, Error, ErrorKind, Invocation, Paths, Result, file_error, variables,
};
use kubecred_sources::rancher::{self, ListClusters, Query};
use kubecred_sources::{DEFAULT_ACCOUNT, Sources};
use serde_json::{Value, json};

use crate::client;
use crate::kubeconfig::entries::{exec_entry, plugin_command};

struct Job<'a> {
    paths: &'a Paths,
    server: Server,
    kubeconfig: &'a Path,
}

/// Writes the file in the job's folder, and returns its path. Each name gets a context, and the
/// first is the current one.
pub fn write(paths: &Paths, names: &[String]) -> Result<PathBuf> {
    let caller = current_invocation(&[]);
    let no_secret = || {
        Error::permanent("--cluster needs a Rancher server and a secret in the job's variables")
            .hint("set KUBECRED_RANCHER_SERVER and KUBECRED_RANCHER_TOKEN")
    };
    let server = rancher::server_from_variables(&caller).ok_or_else(no_secret)?;
    if !rancher::uses_job_secret(&server, &caller)? {
        return Err(no_secret());
    }
    let path = paths.root().join("kubeconfig");
    let job = Job { paths, server, kubeconfig: &path };
    let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    // kubectl refuses a file that defines a name twice.
    for name in names.iter().collect::<BTreeSet<_>>() {
        let (cluster, exec) = job.entries(name)?;
        clusters.push(json!({"name": name, "cluster": cluster}));
        users.push(json!({"name": name, "user": {"exec": exec}}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": names.first(),
        "clusters": clusters,
        "users": users,
        "contexts": contexts,
    });
    kubecred_os::open_private_file(&path, File::options().write(true))
        .and_then(|mut file| writeln!(file, "{config:#}"))
        .map_err(|error| file_error("write", &path, &error))?;
    Ok(path)
}

impl Job<'_> {
    /// The cluster entry and the exec entry for a cluster, once it has given a token.
    fn entries(&self, name: &str) -> Result<(Value, Value)> {
        let id = self.find_cluster(name)?;
        let invocation = self.invocation(Some(&id));
        let mut cluster = json!({"server": self.server.url("/k8s/clusters", &[&id]).as_str()});
        let trust = Sources::new().parse(&invocation)?.spec.required_trust;
        if let Some(Trust::CaCertificates(pem)) = trust.map(Trust::from) {
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(pem).into();
        }
        let mut exec = exec_entry(&plugin_command()?, &self.arguments(Some(&id)));
        exec["interactiveMode"] = "Never".into();
        self.send(GetCredential { invocation, capabilities: Capabilities::command(false) })?;
        Ok((cluster, exec))
    }

    /// The id of the cluster with this id or name.
    fn find_cluster(&self, name: &str) -> Result<String> {
        let is_id = |it: char| it.is_ascii_alphanumeric() || it == '-';
        let id =
            (name == "local" || name.starts_with("c-") && name.chars().all(is_id)).then_some(name);
        let (server, account) = (self.server.clone(), DEFAULT_ACCOUNT.to_owned());
        let invocation = self.invocation(id);
        let clusters =
            match self.send(Query { server, account, invocation, operation: ListClusters }) {
                Ok(list) => list.clusters,
                // A key that is scoped to a cluster can list nothing. Its first token checks the id.
                Err(error) if error.kind == ErrorKind::Permanent => {
                    return id.map(str::to_owned).ok_or(error);
                }
                Err(error) => return Err(error),
            };
        if clusters.iter().any(|cluster| cluster.id == name) {
            return Ok(name.to_owned());
        }
        let named: Vec<_> = clusters.iter().filter(|cluster| cluster.name == name).collect();
        let (problem, choices) = match named[..] {
            [only] => return Ok(only.id.clone()),
            [] => ("no cluster", clusters.iter().collect()),
            _ => ("several clusters", named),
        };
        let show = |it: &&Cluster| format!("{} ({})", it.name, it.id);
        let hint = match choices.iter().map(show).collect::<Vec<_>>().join(", ") {
            list if list.is_empty() => "make the job's user a member of a cluster".to_owned(),
            list => format!("give --cluster the name or id of one of these: {list}"),
        };
        Err(Error::permanent(format!("{} has {problem} named {name}", self.server)).hint(hint))
    }

    fn arguments(&self, cluster_id: Option<&str>) -> Vec<String> {
        let start = ["token".to_owned(), format!("--server={}", self.server)];
        start.into_iter().chain(cluster_id.map(|id| format!("--cluster={id}"))).collect()
    }

    /// The call that the job's clients will make.
    fn invocation(&self, cluster_id: Option<&str>) -> Invocation {
        let mut invocation = current_invocation(&self.arguments(cluster_id));
        let kubeconfig = self.kubeconfig.to_string_lossy().into_owned();
        invocation.variables.insert(variables::KUBECONFIG.into(), kubeconfig.into());
        invocation
    }

    fn send<R: Request>(&self, request: R) -> Result<R::Response> {
        let response = Connection::open(self.paths).and_then(|mut it| it.send(request));
        response.map_err(|error| client::connection_error(&error, self.paths))?
    }
}
