//! The way to the cluster, and what it says to the credential.

use std::time::Duration;

use kubecred_protocol::{Credential, Kind, Problem};
use kubecred_sources::http::{Method, Response, StatusCode, Trust};
use kubecred_sources::rancher::Bearer;
use kubecred_sources::{Authentication, ClusterApi, shell_words};
use serde_json::{Value, json};

use super::report::{Broken, OrBroken, Report, Step};
use crate::commands::whoami::{Identity, Visit};
use crate::{block_on, output};

/// More than a slow reply and the rounding of `Date` account for.
const NOTABLE_SKEW: Duration = Duration::from_secs(30);
/// Past the leeway that identity providers and API servers give.
const HARMFUL_SKEW: Duration = Duration::from_mins(5);

/// Any answer to a request with no credential shows that the way is open.
pub fn check_route(visit: &Visit, report: &mut Report) -> Result<(), Broken> {
    let cluster = &visit.context.cluster;
    let network = &cluster.route.network;
    let reply = get(cluster, &Credential::default(), "version").map_err(|problem| {
        if problem.kind == Kind::UnknownAuthority {
            let fix = "put the server's CA in the cluster's `certificate-authority-data`; for \
                       Rancher, log in again and run `kubecred kubeconfig sync`";
            Broken(Step::Certificate, problem.hint(fix))
        } else if problem.message.starts_with("TLS") {
            Broken(Step::Certificate, problem)
        } else if problem.message.contains("(proxy ") {
            Broken(Step::Proxy, problem)
        } else {
            Broken(Step::Connection, problem)
        }
    })?;
    if let Some(proxy) = network.proxy_for(&cluster.server) {
        let exceptions = network.no_proxy.as_ref().map(|it| format!(", except for {it}"));
        report.pass(Step::Proxy, format!("{proxy}{}", exceptions.unwrap_or_default()));
    }
    let is_page = reply.header("content-type").is_some_and(|kind| kind.contains("html"));
    if reply.status.is_server_error()
        || reply.status.is_redirection()
        || is_page && reply.status.is_success()
    {
        return Err(Broken(Step::Connection, reply.unexpected()));
    }
    report.pass(Step::Connection, format!("{} answers", cluster.server.authority()));
    match cluster.route.trust {
        Trust::System => report.pass(Step::Certificate, "signed by a CA that the system trusts"),
        Trust::Authorities(_) => report.pass(Step::Certificate, "signed by the kubeconfig's CA"),
        Trust::Unverified => report.warn(
            Step::Certificate,
            Problem::lasting("not verified, so anyone on the network can take the credential")
                .hint("replace `insecure-skip-tls-verify` with the server's CA"),
        ),
    }
    check_clock(&reply, report);
    Ok(())
}

/// A wrong clock does not stop every kind of credential, so the later steps are still taken.
fn check_clock(reply: &Response, report: &mut Report) {
    let Some(server_time) = reply.server_time() else { return };
    let lead = reply.received_at.0 - server_time.as_millisecond();
    let skew = Duration::from_millis(lead.unsigned_abs());
    let side = if lead > 0 { "ahead of" } else { "behind" };
    let problem =
        Problem::lasting(format!("this machine is {} {side} the server", output::span(skew)))
            .hint("turn on time synchronization here; if this clock is right, tell the server's administrator");
    if skew > HARMFUL_SKEW {
        report.fail(Broken(Step::Clock, problem));
    } else if skew > NOTABLE_SKEW {
        report.warn(Step::Clock, problem);
    } else {
        report.pass(Step::Clock, "agrees with the server's");
    }
}

/// The cluster's reply to a credential.
pub struct Answer {
    reply: Response,
    /// Whether the reply is to a `SelfSubjectReview`, which an old cluster lacks.
    is_review: bool,
}

impl Answer {
    pub fn is_refusal(&self) -> bool {
        ClusterApi::refuses(&self.reply)
    }
}

pub fn present(visit: &Visit, credential: &Credential) -> Result<Answer, Problem> {
    let reply = visit.review(credential)?;
    let is_review = reply.status != StatusCode::NOT_FOUND;
    let reply = if is_review { reply } else { get(&visit.context.cluster, credential, "api")? };
    Ok(Answer { reply, is_review })
}

pub fn check_answer(
    visit: &Visit,
    credential: &Credential,
    answer: &Answer,
    report: &mut Report,
) -> Result<(), Broken> {
    let reply = &answer.reply;
    if answer.is_refusal() {
        return Err(refusal(visit, credential, reply));
    }
    if reply.status == StatusCode::FORBIDDEN {
        report.pass(Step::Authentication, "the credential is accepted");
        let fix = "check the cluster's URL, then ask its administrator to make you a member";
        return Err(Broken(Step::Access, reply.unexpected().hint(fix)));
    }
    if !reply.status.is_success() {
        return Err(Broken(Step::Connection, reply.unexpected()));
    }
    let identity = answer.is_review.then(|| Identity::of(reply)).transpose();
    let identity = identity.or_broken(Step::Authentication)?;
    let name = identity.map(|it| format!(" as {}", it.username)).unwrap_or_default();
    report.pass(Step::Authentication, format!("accepted{name}"));
    check_access(visit, credential, report)
}

fn refusal(visit: &Visit, credential: &Credential, reply: &Response) -> Broken {
    let cause = match reply.status {
        StatusCode::FORBIDDEN => "Rancher refuses the token (403, with X-API-Cattle-Auth: false)",
        _ => "the server refuses the credential (401)",
    };
    let is_ranchers =
        credential.token.as_ref().is_some_and(|it| Bearer::parse(it.expose()).is_ok());
    let fix = match (&visit.context.authentication, is_ranchers) {
        (Authentication::Fixed(_), true) => {
            "it has expired or was deleted; run `kubecred kubeconfig convert`, and log in"
        }
        (Authentication::Fixed(_), false) => "it has expired or was revoked; get a new one",
        (Authentication::Call(_), true) => {
            "run `kubecred token delete all` to get a new one; if that is refused too, check the \
             entry's --server and, for a direct context, its --cluster"
        }
        (Authentication::Call(_), false) => {
            "check that the exec entry is for this cluster, and that the cluster trusts its issuer"
        }
    };
    Step::Authentication.broken(cause, fix)
}

fn check_access(visit: &Visit, credential: &Credential, report: &mut Report) -> Result<(), Broken> {
    let namespace = visit.context.namespace.as_deref().unwrap_or("default");
    let spec = Some(json!({"namespace": namespace}));
    let reply = visit.create(credential, "authorization.k8s.io/v1", "SelfSubjectRulesReview", spec);
    let review = reply.or_broken(Step::Access)?.json::<Value>().unwrap_or_default();
    let rules = review["status"]["resourceRules"].as_array().into_iter().flatten();
    let resources = rules.filter_map(|rule| rule["resources"].as_array()).flatten();
    // Everybody may ask about themselves.
    if resources.filter_map(Value::as_str).any(|it| !it.starts_with("selfsubject")) {
        report.pass(Step::Access, format!("you have rights in namespace {namespace}"));
    } else if review["status"]["incomplete"] == false {
        return Err(Step::Access.broken(
            format!("you have no rights in namespace {namespace}"),
            format!(
                "choose another with `kubectl config set-context {} --namespace NAME`, or ask for a role",
                shell_words(std::slice::from_ref(&visit.context.name))
            ),
        ));
    } else {
        report.pass(Step::Access, "the cluster lets you in, but does not list your rights");
    }
    Ok(())
}

fn get(cluster: &ClusterApi, credential: &Credential, path: &str) -> Result<Response, Problem> {
    block_on(cluster.send(credential, Method::GET, cluster.url(path, &[]), None))
}
