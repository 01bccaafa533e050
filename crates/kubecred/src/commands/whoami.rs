//! `whoami`, and the steps that `doctor` shares with it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kubecred_kubeconfig::{Exec, Kubeconfig};
use kubecred_protocol::{Call, Credential, Delivery, ExecCredential, Memory, Problem};
use kubecred_sources::http::{Method, Response, StatusCode};
use kubecred_sources::{
    Authentication, ClusterApi, Context, Person, Placed, Plugin, load_kubeconfig,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::shim::is_ours;
use crate::block_on;
use crate::client::Link;
use crate::output::{self, Format};
use crate::terminal::Terminal;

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
    let visit = Visit::new(&arguments.load()?, arguments.context.as_deref())?;
    let reply = visit.review(&visit.credential(&Terminal::open()?)?)?;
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
        load_kubeconfig(&Call::here(&[]), self.kubeconfig.as_deref())
    }
}

impl Visit {
    pub fn new(config: &Kubeconfig, name: Option<&str>) -> Result<Self, Problem> {
        // Only a call that may run a plugin has the digest of the environment that one needs.
        let mut context = Context::resolve(config, name, &Call::here(&["wrap".into()]))?;
        let exec = config.resolve(name).ok().and_then(|it| it.user?.exec.as_ref());
        let mut is_foreign = false;
        if let (Authentication::Call(call), Some(exec)) = (&mut context.authentication, exec) {
            is_foreign = !runs_kubecred(exec);
            if is_foreign && Plugin::of(exec) == Plugin::Rancher {
                let command = exec.command.to_string_lossy();
                call.arguments.splice(..0, ["wrap", "--", &command].map(Into::into));
            }
        }
        Ok(Self { context, is_foreign })
    }

    pub fn credential(&self, person: &dyn Person) -> Result<Credential, Problem> {
        let call = match &self.context.authentication {
            Authentication::Fixed(credential) => return Ok(credential.clone()),
            Authentication::Call(call) => call,
        };
        let not_one = || {
            Problem::lasting("the exec entry prints no ExecCredential")
                .hint("remove `-o token` from it")
        };
        if self.is_foreign {
            // kubectl would run it afresh, so nothing is cached.
            let Placed { source, order, .. } = Placed::require(call)?;
            return match block_on(source.attend(&order, &Memory::default(), person))? {
                Delivery::Lease(lease) => Ok(lease.credential),
                Delivery::Login(_) => Err(not_one()),
            };
        }
        let (printed, _) = Link::new().obtain(call, person)?;
        let printed = serde_json::from_str::<ExecCredential>(printed.expose());
        printed.map(|it| it.credential().clone()).map_err(|_| not_one())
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

/// Whether this entry's command is kubecred, by its own name or as the shim.
pub fn runs_kubecred(exec: &Exec) -> bool {
    match Plugin::of(exec) {
        Plugin::Kubecred => true,
        Plugin::Rancher => which::which(&exec.command).is_ok_and(|found| is_ours(&found)),
        Plugin::Other => false,
    }
}
