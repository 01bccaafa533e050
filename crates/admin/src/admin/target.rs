//! Connecting to the cluster `local`: through Rancher with a login, or through a kubeconfig context.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kubecred_api::http::{ConnectionConfig, HttpPool};
use kubecred_api::kubernetes::{ClusterEndpoint, KubeClient};
use kubecred_api::rancher::{Bearer, TokenRecord};
use kubecred_console::output;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Error, ErrorKind, Result};
use kubecred_sources::rancher::{GetTrust, Query};
use kubecred_sources::{Sources, network_config, shell_words};

use crate::api::{CredentialSource, LocalCluster, ResourceClient};
use crate::services::{AccountFlags, Login, LoginChoice, Services};

/// A shorter `Retry-After` is not worth a message.
const MIN_REPORTED_PAUSE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct TargetFlags {
    /// Use this kubeconfig context, which must reach the cluster `local`, instead of a login
    #[arg(long, value_name = "NAME", conflicts_with_all = ["server", "account"])]
    #[arg(display_order = 890, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// The file of that context [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "context", display_order = 891)]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    login: AccountFlags,
}

pub struct Target {
    pub services: &'static dyn Services,
    pub cluster: LocalCluster,
    /// The server or the context, for messages.
    pub name: String,
    /// The words that name this target again, in a command that is suggested to the user.
    arguments: String,
    credential_ids: Arc<Mutex<Vec<String>>>,
}

impl TargetFlags {
    pub fn names_server(&self) -> bool {
        self.context.is_some() || self.login.server.is_some()
    }

    /// Among several logins, the current context decides.
    pub fn connect_to_read(
        &self,
        services: &'static dyn Services,
        host: Option<&str>,
    ) -> Result<Target> {
        self.connect(
            services,
            &LoginChoice { may_use_current_context: true, ..self.login_choice(host) },
        )
    }

    /// A change never depends on the current context.
    pub fn connect_to_change(
        &self,
        services: &'static dyn Services,
        host: Option<&str>,
    ) -> Result<Target> {
        if host.is_some() && self.names_server() {
            return Err(Error::permanent("the server is named twice")
                .hint("give only one of HOST, --server and --context"));
        }
        self.connect(services, &self.login_choice(host))
    }

    fn login_choice<'a>(&'a self, host: Option<&'a str>) -> LoginChoice<'a> {
        LoginChoice { flags: &self.login, host, may_use_current_context: false }
    }

    fn connect(&self, services: &'static dyn Services, login: &LoginChoice<'_>) -> Result<Target> {
        match &self.context {
            Some(context) => self.connect_by_context(services, context),
            None => connect_by_login(services, services.find_login(login)?),
        }
    }

    fn connect_by_context(&self, services: &'static dyn Services, context: &str) -> Result<Target> {
        let (endpoint, source) = services.open_context(context, self.kubeconfig.as_deref())?;
        let mut words = vec!["--context".to_owned(), context.to_owned()];
        if let Some(file) = &self.kubeconfig {
            words.extend(["--kubeconfig".to_owned(), file.display().to_string()]);
        }
        let name = format!("context {context}");
        let user = format!("the user of {name}");
        Target::new(services, endpoint, source, user, name, shell_words(&words))
    }
}

fn connect_by_login(services: &'static dyn Services, login: Login) -> Result<Target> {
    let Login { server, account, arguments } = login;
    let flags = [format!("--server={server}"), format!("--account={account}")];
    let invocation =
        current_invocation(&[&["token".into()], &flags[..], &["--cluster=local".into()]].concat());
    // With this invocation, a job's key that is scoped to `local` is tried on that cluster.
    let query = Query {
        server: server.clone(),
        account,
        invocation: invocation.clone(),
        operation: GetTrust,
    };
    let trust = services.trust(query)?;
    let network = Sources::new().parse(&invocation)?.caller.apply_to(network_config(&invocation));
    let endpoint = ClusterEndpoint {
        server: server.url("/k8s/clusters/local", &[]),
        connection: ConnectionConfig::new(trust, network),
        headers: Vec::new(),
    };
    let source = move || services.credential(&invocation).map_err(explain_missing_lease);
    Target::new(
        services,
        endpoint,
        Arc::new(source),
        "your Rancher user".into(),
        server.to_string(),
        arguments,
    )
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
        services: &'static dyn Services,
        endpoint: ClusterEndpoint,
        get_credential: CredentialSource,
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
        Ok(Self { services, cluster, name, arguments, credential_ids })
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
