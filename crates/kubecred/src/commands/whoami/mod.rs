//! `whoami`, and the steps that `doctor` shares with it.

mod program;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kubecred_kubeconfig::{Cluster, Exec, Kubeconfig};
use kubecred_protocol::{Call, Credential, Problem};
use kubecred_sources::http::{Method, Response, StatusCode};
use kubecred_sources::{
    Authentication, ClusterApi, Context, Plugin, kubeconfig_problem, load_kubeconfig,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::shim::is_ours;
use crate::block_on;
use crate::output::{self, Format};
pub use program::{Program, Prompts};

#[derive(clap::Args)]
pub struct Arguments {
    /// The context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The file that has it [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

/// A context, used as kubectl would use it.
pub struct Visit {
    pub context: Context,
    exec: Option<Exec>,
    /// Whether another program's plugin gives the credential.
    pub is_foreign: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let (config, name) = (arguments.load()?, arguments.context.as_deref());
    let visit = Visit::new(&config, name)?;
    check_trust(config.resolve(name).map_err(|error| kubeconfig_problem(&error))?.cluster)?;
    let reply = visit.review(&visit.credential(Prompts::Allowed)?)?;
    let (context, server) = (&visit.context.name, visit.context.cluster.server.as_str());
    let next = format!(
        "run `kubecred doctor --context {}`",
        kubecred_sources::shell_words(std::slice::from_ref(context))
    );
    if ClusterApi::refuses(&reply) {
        return Err(Problem::lasting(format!("{server} refuses the credential")).hint(next));
    }
    if reply.is_definitely(StatusCode::NOT_FOUND) {
        return Err(Problem::lasting(format!("{server} cannot say who you are"))
            .hint("that takes Kubernetes 1.27 or later"));
    }
    let Identity { username, uid, groups, extra } =
        Identity::of(&reply).map_err(|it| it.hint(next))?;
    if arguments.format.is_json() {
        return output::json(&json!({
            "context": context, "server": server,
            "username": username, "uid": uid, "groups": groups, "extra": extra,
        }));
    }
    let extra: Vec<_> = extra.iter().map(|(key, all)| format!("{key}={}", all.join(","))).collect();
    let lines = [
        ("User:", username),
        ("UID:", uid),
        ("Groups:", groups.join(", ")),
        ("Extra:", extra.join(", ")),
        ("Context:", format!("{context} ({server})")),
    ];
    let mut shown = lines.iter().filter(|(_, value)| !value.is_empty());
    shown.try_for_each(|(label, value)| output::line(&format!("{label:9}{value}")))
}

impl Arguments {
    pub fn load(&self) -> Result<Kubeconfig, Problem> {
        let config = load_kubeconfig(&Call::here(&[]), self.kubeconfig.as_deref())?;
        if let (true, Err(error)) = (config.files.is_empty(), config.resolve(None)) {
            return Err(Problem::lasting(error.to_string().split(';').next().unwrap_or_default())
                .hint("run `kubecred login HOST` to make one, or name one in KUBECONFIG"));
        }
        Ok(config)
    }
}

impl Visit {
    pub fn new(config: &Kubeconfig, name: Option<&str>) -> Result<Self, Problem> {
        // Only a call that may run a plugin has the digest of the environment that one needs.
        let context = Context::resolve(config, name, &Call::here(&["wrap".into()]))?;
        let exec = config.resolve(name).ok().and_then(|it| it.user?.exec.clone());
        let is_foreign = exec.as_ref().is_some_and(|it| !runs_kubecred(it));
        Ok(Self { context, exec, is_foreign })
    }

    pub fn credential(&self, prompts: Prompts) -> Result<Credential, Problem> {
        match (&self.context.authentication, &self.exec) {
            (Authentication::Fixed(credential), _) => Ok(credential.clone()),
            (Authentication::Call(call), Some(exec)) => {
                Program::find(exec)?.credential(call, prompts)
            }
            (Authentication::Call(_), None) => unreachable!("a call is made of an exec entry"),
        }
    }

    /// The value that the entry's `env` gives a variable.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let found = self.exec.as_ref()?.env.iter().rfind(|(it, _)| it == name);
        found.map(|(_, value)| value.expose())
    }

    /// The reply to a `SelfSubjectReview`, which was in beta in Kubernetes 1.27.
    pub fn review(&self, credential: &Credential) -> Result<Response, Problem> {
        let ask = |version| self.create(credential, version, "SelfSubjectReview", None);
        match ask("authentication.k8s.io/v1")? {
            reply if reply.status == StatusCode::NOT_FOUND => ask("authentication.k8s.io/v1beta1"),
            reply => Ok(reply),
        }
    }

    /// Posts one of the API's reviews, which store nothing.
    pub fn create(
        &self,
        credential: &Credential,
        version: &str,
        kind: &str,
        spec: Option<Value>,
    ) -> Result<Response, Problem> {
        let (cluster, mut body) =
            (&self.context.cluster, json!({"apiVersion": version, "kind": kind}));
        if let Some(spec) = spec {
            body["spec"] = spec;
        }
        let url = cluster.url(&format!("apis/{version}/{}s", kind.to_lowercase()), &[]);
        block_on(cluster.send(credential, Method::POST, url, Some(&body)))
    }
}

impl Identity {
    pub fn of(reply: &Response) -> Result<Self, Problem> {
        let identity = Self::deserialize(&reply.json::<Value>()?["status"]["userInfo"]).ok();
        identity.filter(|it| !it.username.is_empty()).ok_or_else(|| reply.unexpected())
    }
}

pub fn check_trust(cluster: &Cluster) -> Result<(), Problem> {
    if !cluster.insecure_skip_tls_verify || cluster.certificate_authority.is_none() {
        return Ok(());
    }
    Err(Problem::lasting(format!(
        "cluster {} has a CA beside `insecure-skip-tls-verify`, which kubectl refuses",
        cluster.name
    ))
    .hint(format!("remove `insecure-skip-tls-verify` from it in {}", cluster.file.display())))
}

/// Whether this entry's command is kubecred, by its own name or as the shim.
fn runs_kubecred(exec: &Exec) -> bool {
    match Plugin::of(exec) {
        Plugin::Kubecred => true,
        Plugin::Rancher => which::which(&exec.command).is_ok_and(|found| is_ours(&found)),
        Plugin::Other => false,
    }
}
