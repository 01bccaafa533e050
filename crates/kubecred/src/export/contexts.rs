//! Choosing the contexts of an export, and refusing those that would spread a static secret.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use kubecred_api::http::Trust;
use kubecred_api::kubernetes::ClusterEndpoint;
use kubecred_api::rancher::Server;
use kubecred_kubeconfig::{Cluster, Impersonation, Kubeconfig};
use kubecred_protocol::{Credential, Error, Result, matches_glob};
use kubecred_sources::kube_context::{Authentication, PluginKind, kubeconfig_error};
use kubecred_sources::parse_duration;
use url::Url;

use super::credential::{CredentialSource, new_export_id};
use crate::exec_args::{TokenEntry, override_flag};
use crate::output;
use crate::selected_context::{ContextFlags, SelectedContext};

const MAX_NAMES_SHOWN: usize = 3;

/// The flags that `export` and `ssh` share.
#[derive(clap::Args)]
pub struct ContextSelector {
    /// A context to export; `*` and `?` are wildcards. Can be repeated [default: the current one]
    #[arg(long = "context", value_name = "CTX", allow_hyphen_values = true)]
    contexts: Vec<String>,
    /// The kubeconfig file [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How long each token should last [default: the context's, usually 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub ttl: Option<Duration>,
    /// Do not ask if the receiver could reach other clusters, or keep its access after the export
    #[arg(long)]
    allow_wider_access: bool,
}

pub struct Export {
    pub id: String,
    pub contexts: Vec<ExportedContext>,
    pub current_context: String,
    pub allows_wider_access: bool,
}

pub struct ExportedContext {
    pub name: String,
    pub namespace: Option<String>,
    /// The cluster's `server` has no user name or password.
    pub cluster: Cluster,
    /// Only the certificates of the context's CA file, which may also hold a private key.
    pub ca: Option<String>,
    /// How this machine reaches the cluster, with no impersonation.
    pub endpoint: ClusterEndpoint,
    pub impersonation: Impersonation,
    pub source: CredentialSource,
}

impl ContextSelector {
    pub fn select(&self) -> Result<Export> {
        let flags = ContextFlags { context: None, kubeconfig: self.kubeconfig.clone() };
        let mut config = flags.load_kubeconfig()?;
        provide_cluster_info(&mut config);
        let (id, names) = (new_export_id(), self.names(&config)?);
        let context = |name: &String| {
            ExportedContext::new(&config, name, &id, self.ttl).map_err(|it| cannot_export(it, name))
        };
        let contexts = names.iter().map(context).collect::<Result<_>>()?;
        let current = config.current_context.filter(|name| names.contains(name));
        let current_context = current.unwrap_or_else(|| names[0].clone());
        Ok(Export { id, contexts, current_context, allows_wider_access: self.allow_wider_access })
    }

    /// At least one name. A pattern that is some context's exact name selects only that context.
    fn names(&self, config: &Kubeconfig) -> Result<Vec<String>> {
        if self.contexts.is_empty() {
            return Ok(vec![config.resolve(None).map_err(kubeconfig_error)?.context.name.clone()]);
        }
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for pattern in &self.contexts {
            let matching: Vec<_> = if config.contexts.contains_key(pattern) {
                vec![pattern]
            } else {
                config.contexts.keys().filter(|name| matches_glob(pattern, name)).collect()
            };
            if matching.is_empty() {
                return Err(Error::permanent(format!("no context matches `{pattern}`"))
                    .hint("`kubectl config get-contexts` lists your contexts"));
            }
            names.extend(matching.into_iter().filter(|name| seen.insert(*name)).cloned());
        }
        Ok(names)
    }
}

impl Export {
    /// The contexts, for a message.
    pub fn names(&self) -> String {
        list_names(&self.contexts.iter().map(|context| context.name.as_str()).collect::<Vec<_>>())
    }
}

/// The names of some contexts, or their number if they are many.
pub fn list_names(names: &[&str]) -> String {
    if names.len() > MAX_NAMES_SHOWN {
        return output::count(names.len(), "context");
    }
    names.join(", ")
}

impl ExportedContext {
    /// The Rancher server, or else the context's name. Contexts with one origin fail together.
    pub fn origin(&self) -> String {
        self.rancher_server().unwrap_or_else(|| self.name.clone())
    }

    /// The Rancher server that issues the context's tokens, if one does.
    pub fn rancher_server(&self) -> Option<String> {
        TokenEntry::parse(&self.source.arguments()).map(|entry| entry.server.to_string())
    }

    pub(super) fn new(
        config: &Kubeconfig,
        name: &str,
        id: &str,
        ttl: Option<Duration>,
    ) -> Result<Self> {
        let selected = SelectedContext::new(config, Some(name))?;
        selected.check_tls_settings()?;
        let SelectedContext { entries, context, .. } = selected;
        let invocation = match context.authentication {
            Authentication::Exec(invocation) => invocation,
            Authentication::Static(credential) if credential == Credential::default() => {
                return Err(Error::permanent("it has no credential")
                    .hint("choose a context whose user has an exec entry"));
            }
            Authentication::Static(_) => {
                return Err(Error::permanent("its token or client key is a static secret").hint(
                    "choose a context that runs a plugin; for a Rancher token, `kubecred \
                     kubeconfig convert` makes one",
                ));
            }
        };
        let proxy = entries.cluster.proxy_url.as_deref().and_then(|url| Url::parse(url).ok());
        if proxy.is_some_and(|url| url.password().is_some()) {
            return Err(Error::permanent("the password in its `proxy-url` is a static secret")
                .hint("remove `proxy-url`, and set HTTPS_PROXY wherever the proxy is needed"));
        }
        let cluster =
            Cluster { server: context.cluster.address().into(), ..entries.cluster.clone() };
        let mut source = CredentialSource::new(invocation, id, ttl);
        scope_to_cluster(&mut source, &cluster.server)?;
        let mut endpoint = context.cluster.clone();
        endpoint.headers.clear();
        let ca = match context.cluster.connection.trust {
            Trust::CaCertificates(pem) => Some(pem),
            Trust::System | Trust::Unverified => None,
        };
        Ok(Self {
            name: context.name,
            namespace: context.namespace,
            ca,
            cluster,
            endpoint,
            impersonation: entries.user.map(|it| it.impersonation.clone()).unwrap_or_default(),
            source,
        })
    }
}

pub fn cannot_export(error: Error, context: &str) -> Error {
    error.context(format!("cannot export context {context}"))
}

/// Limits a Rancher token to the cluster in the context's address. Most downloaded kubeconfigs have
/// no `--cluster`, and their unscoped token could create other tokens.
fn scope_to_cluster(source: &mut CredentialSource, address: &str) -> Result<()> {
    let arguments = source.arguments();
    let Some(entry) = TokenEntry::parse(&arguments) else { return Ok(()) };
    match address.parse::<Server>().ok().and_then(|it| it.proxied_cluster(address)) {
        Some(id) => override_flag(&mut source.invocation.arguments, &["--cluster"], &id),
        None if entry.cluster.is_some() => {}
        None => {
            return Err(Error::permanent("it names no Rancher cluster to limit the token to")
                .hint(
                    "add --cluster to its exec entry; for Rancher's own API, use `kubecred export \
                     --rancher`",
                ));
        }
    }
    Ok(())
}

/// The daemon can notice that an OIDC token or another plugin's token was revoked only if it knows
/// which cluster to ask.
fn provide_cluster_info(config: &mut Kubeconfig) {
    for exec in config.users.values_mut().filter_map(|user| user.exec.as_mut()) {
        exec.provide_cluster_info |= PluginKind::of(exec) == PluginKind::Other
            || exec.args.first().is_some_and(|command| command == "wrap" || command == "oidc");
    }
}
