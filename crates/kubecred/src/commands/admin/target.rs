//! Connecting to the cluster `local`: through Rancher with a login, or through a kubeconfig context.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kubecred_api::http::{ConnectionConfig, HttpPool};
use kubecred_api::kubernetes::{ClusterEndpoint, CredentialSource, KubeClient, ResourceClient};
use kubecred_api::rancher::{Bearer, LocalCluster, TokenRecord};
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Credential, Error, ErrorKind, Result};
use kubecred_sources::rancher::{GetTrust, Query};
use kubecred_sources::{Sources, network_config, shell_words};

use crate::client::{self, LoginSelector, RancherAccount};
use crate::commands::rancher_contexts::login_arguments;
use crate::exec_plugin::RunMode;
use crate::output;
use crate::selected_context::{ContextFlags, SelectedContext};

/// A shorter `Retry-After` is not worth a message.
const MIN_REPORTED_PAUSE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct TargetFlags {
    /// Use this kubeconfig context, which must reach the cluster `local`, instead of a login
    #[arg(long, value_name = "NAME", conflicts_with_all = ["server", "account"])]
    #[arg(display_order = 890, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub context: Option<String>,
    /// The file of that context [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "context", display_order = 891)]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub selector: LoginSelector,
}

pub struct Target {
    pub cluster: LocalCluster,
    /// The server or the context, for messages.
    pub name: String,
    /// The words that name this target again, in a command that is suggested to the user.
    arguments: String,
    credential_ids: Arc<Mutex<Vec<String>>>,
}

impl TargetFlags {
    /// Among several logins, the current context decides.
    pub fn connect_to_read(&self, host: Option<&str>) -> Result<Target> {
        self.connect(|| self.selector.resolve_or_current(host))
    }

    /// A change never depends on the current context.
    pub fn connect_to_change(&self, host: Option<&str>) -> Result<Target> {
        if host.is_some() && (self.context.is_some() || self.selector.server.is_some()) {
            return Err(Error::permanent("the server is named twice")
                .hint("give only one of HOST, --server and --context"));
        }
        self.connect(|| self.selector.resolve(host))
    }

    fn connect(&self, login: impl FnOnce() -> Result<RancherAccount>) -> Result<Target> {
        match &self.context {
            Some(context) => self.connect_by_context(context),
            None => connect_by_login(&login()?),
        }
    }

    fn connect_by_context(&self, context: &str) -> Result<Target> {
        let flags =
            ContextFlags { context: Some(context.into()), kubeconfig: self.kubeconfig.clone() };
        let config = flags.load_kubeconfig()?;
        let selected = SelectedContext::new(&config, Some(context))?;
        selected.check_tls_settings()?;
        let endpoint = selected.context.cluster.clone();
        let source = move || {
            SelectedContext::new(&config, flags.context.as_deref())?
                .credential(RunMode::Interactive)
        };
        let mut words = vec!["--context".to_owned(), context.to_owned()];
        if let Some(file) = &self.kubeconfig {
            words.extend(["--kubeconfig".to_owned(), file.display().to_string()]);
        }
        let name = format!("context {context}");
        Target::new(endpoint, source, format!("the user of {name}"), name, shell_words(&words))
    }
}

fn connect_by_login(login: &RancherAccount) -> Result<Target> {
    let (server, account) = (&login.server, &login.account);
    let flags = [format!("--server={server}"), format!("--account={account}")];
    let invocation =
        current_invocation(&[&["token".into()], &flags[..], &["--cluster=local".into()]].concat());
    // With this invocation, a job's key that is scoped to `local` is tried on that cluster.
    let query = Query {
        server: server.clone(),
        account: account.clone(),
        invocation: invocation.clone(),
        operation: GetTrust,
    };
    let trust = client::send(query)?;
    let network = Sources::new().parse(&invocation)?.caller.apply_to(network_config(&invocation));
    let endpoint = ClusterEndpoint {
        server: server.url("/k8s/clusters/local", &[]),
        connection: ConnectionConfig::new(trust, network),
        headers: Vec::new(),
    };
    let source = move || client::credential(&invocation).map_err(explain_missing_lease);
    let arguments = login_arguments(server.as_str(), account);
    Target::new(endpoint, source, "your Rancher user".into(), server.to_string(), arguments)
}

fn explain_missing_lease(error: Error) -> Error {
    match error.kind {
        ErrorKind::Permanent if error.component.is_none() => {
            error.context("cannot get a token for the cluster `local`").hint(
                "use an --account that has access to that cluster, with `list` on \
                 tokens.management.cattle.io",
            )
        }
        ErrorKind::Transient => error.hint(
            "check the server; while Rancher is down, use a --context that reaches its cluster \
             directly",
        ),
        _ => error,
    }
}

impl Target {
    fn new(
        endpoint: ClusterEndpoint,
        get_credential: impl Fn() -> Result<Credential> + Send + Sync + 'static,
        user: String,
        name: String,
        arguments: String,
    ) -> Result<Self> {
        let credential_ids = Arc::<Mutex<Vec<String>>>::default();
        let ids = credential_ids.clone();
        let source: CredentialSource = Arc::new(move || {
            let credential = get_credential()?;
            let bearer = credential.token.as_ref().and_then(|it| Bearer::parse(it.expose()).ok());
            let mut ids = ids.lock().unwrap_or_else(PoisonError::into_inner);
            ids.extend(bearer.map(|bearer| bearer.id().to_owned()));
            Ok(credential)
        });
        let client = KubeClient::new(&HttpPool::default(), endpoint, source()?).described_as(user);
        let cluster = LocalCluster(ResourceClient::new(client, source, report_pause));
        Ok(Self { cluster, name, arguments, credential_ids })
    }

    /// The Rancher tokens that this command has authenticated with.
    pub fn credential_ids(&self) -> Vec<String> {
        self.credential_ids.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A command line for this target, such as `kubecred admin revoke HOST --expired`.
    pub fn command(&self, subcommand: &str, rest: &[&str]) -> String {
        let rest: Vec<_> = rest.iter().map(|&word| word.to_owned()).collect();
        let line = format!("kubecred admin {subcommand} {} {}", self.arguments, shell_words(&rest));
        line.trim_end().to_owned()
    }

    /// [`LocalCluster::visit_tokens`], with a running count on the terminal.
    pub async fn visit_tokens(&self, mut visit: impl FnMut(TokenRecord)) -> Result<Option<Error>> {
        let style =
            ProgressStyle::with_template("Reading tokens: {pos}").expect("the template is valid");
        let counter = ProgressBar::no_length().with_style(style);
        let counter = counter.with_finish(ProgressFinish::AndClear);
        let visit = |token| {
            counter.inc(1);
            visit(token);
        };
        let ext_error = self.cluster.visit_tokens(visit).await?;
        Ok(ext_error.map(|error| error.context("ext tokens may be missing")))
    }
}

fn report_pause(length: Duration) {
    if length >= MIN_REPORTED_PAUSE {
        output::message(&format!("Waiting {}, as the server asks.", output::duration(length)));
    }
}
