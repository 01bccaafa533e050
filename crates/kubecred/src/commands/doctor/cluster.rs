//! The steps that contact the cluster: connection, TLS, clock, authentication and authorization.
//! They run on one runtime, which keeps their connection open from one step to the next.

use std::time::Duration;

use kubecred_api::http::{Method, Response, StatusCode, Trust};
use kubecred_api::kubernetes::{KubeClient, is_unauthenticated};
use kubecred_api::oauth::jwt::Jwt;
use kubecred_api::rancher::Bearer;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Component, Credential, Error, ErrorKind, variables};
use kubecred_sources::kube_context::{Authentication, KubeContext};
use kubecred_sources::shell_words;
use tokio::runtime::Runtime;
use url::Url;

use super::report::{Report, Step, StepError, StepResult};
use crate::output;
use crate::reviews::{RulesReview, UserInfo, self_subject_review, self_subject_rules_review};
use crate::selected_context::SelectedContext;

/// A smaller skew may be only a slow response and the rounding of the `Date` header.
const SKEW_WARNING: Duration = Duration::from_secs(30);
/// A larger skew exceeds the leeway that identity providers and API servers allow.
const MAX_SKEW: Duration = Duration::from_mins(5);

const DISCOVERY_PATHS: [&str; 2] = ["api", "apis"];

/// What the cluster says to a credential.
pub enum AuthOutcome {
    /// With the cause to report.
    Refused(String),
    /// The credential is accepted, but its user may not even send the review.
    Forbidden(Error),
    /// With the user's name, if the cluster can tell it.
    Accepted(Option<String>),
}

/// Sends a request with no credential. Any response from the API, even a 401, passes.
pub fn check_connection(
    runtime: &Runtime,
    selected: &SelectedContext<'_>,
    report: &mut Report,
) -> StepResult {
    Step::Certificate.check(selected.check_tls_settings())?;
    if let Some(proxy) = &selected.entries.cluster.proxy_url
        && !["http://", "https://", "socks5://"]
            .iter()
            .any(|it| proxy.to_lowercase().starts_with(it))
    {
        let hint = "start it with http://, https:// or socks5://";
        return Err(Step::Proxy.error("kubectl refuses the cluster's `proxy-url`", hint));
    }
    let client = selected.client(Credential::default());
    let response = runtime.block_on(client.get("version")).map_err(connection_error)?;
    let (server, connection) = (&client.endpoint.server, &client.endpoint.connection);
    report_proxy(selected, response.proxy.as_deref(), report);
    let status = response.status;
    let is_html = response.header("content-type").is_some_and(|kind| kind.contains("html"));
    if status.is_server_error() || status.is_redirection() || is_html && status.is_success() {
        return Err(StepError(Step::Connection, response.to_error()));
    }
    report.pass(Step::Connection, format!("{} answers", server.authority()));
    match connection.trust {
        Trust::System => report.pass(Step::Certificate, "signed by a CA that the system trusts"),
        Trust::CaCertificates(_) => report.pass(Step::Certificate, "signed by the kubeconfig's CA"),
        Trust::Unverified => report.warn(Step::Certificate.error(
            "not verified, so anyone on the network can take the credential",
            "replace `insecure-skip-tls-verify` with the server's CA",
        )),
    }
    check_clock(&response, report);
    Ok(())
}

/// Says which setting chose the proxy that the reply came through, or why none was used.
fn report_proxy(selected: &SelectedContext<'_>, used: Option<&str>, report: &mut Report) {
    let has_variable = current_invocation(&[]).first_variable(&variables::HTTPS_PROXY).is_some();
    let detail = match used {
        Some(proxy) if selected.entries.cluster.proxy_url.is_some() => {
            format!("{proxy}, from the cluster's `proxy-url`")
        }
        Some(proxy) if has_variable => format!("{proxy}, from HTTPS_PROXY"),
        Some(proxy) => {
            return report.warn(Step::Proxy.error(
                format!("{proxy} is from ALL_PROXY, which kubectl ignores"),
                "if kubectl needs this proxy, set HTTPS_PROXY or the cluster's `proxy-url`",
            ));
        }
        None if has_variable => "none, as the server is on loopback or in NO_PROXY".into(),
        None => return,
    };
    report.pass(Step::Proxy, detail);
}

fn connection_error(error: Error) -> StepError {
    let ca_hint = "put the server's CA in the cluster's `certificate-authority-data`; for \
                   Rancher, log in again and run `kubecred kubeconfig sync`";
    match (error.kind, error.component) {
        (ErrorKind::UnknownCa, _) => StepError(Step::Certificate, error.hint(ca_hint)),
        (_, Some(Component::Tls)) => StepError(Step::Certificate, error),
        (_, Some(Component::Proxy)) => StepError(Step::Proxy, error),
        _ => StepError(Step::Connection, error),
    }
}

/// Some credentials work despite a wrong clock, so a failure here does not stop the later steps.
fn check_clock(response: &Response, report: &mut Report) {
    let Some(server_time) = response.server_time() else { return };
    let offset = response.received_at.0 - server_time.as_millisecond();
    let skew = Duration::from_millis(offset.unsigned_abs());
    let direction = if offset > 0 { "ahead of" } else { "behind" };
    let error = Step::Clock.error(
        format!("this machine is {} {direction} the server", output::duration(skew)),
        "turn on time synchronization here; if this clock is right, the server's needs it",
    );
    if skew > MAX_SKEW {
        report.fail(error);
    } else if skew > SKEW_WARNING {
        report.warn(error);
    } else {
        report.pass(Step::Clock, "agrees with the server's");
    }
}

/// Sends the discovery requests with which kubectl starts. They can fail while other paths work.
pub fn check_discovery(
    runtime: &Runtime,
    selected: &SelectedContext<'_>,
    credential: &Credential,
) -> StepResult {
    let step = Step::Authentication;
    for path in DISCOVERY_PATHS {
        let client = selected.client(credential.clone());
        let mut response = step.check(runtime.block_on(client.get(path)))?;
        let mut request = format!("{}/{path}", client.endpoint.address());
        if let Some(target) = redirect_within(&client.endpoint.server, &response) {
            request = format!("{request}, redirected to {}", target.path());
            response =
                step.check(runtime.block_on(client.send(Method::GET, target, |request| request)))?;
        }
        let attempt = format!("kubectl's discovery fails at {request}");
        if is_unauthenticated(&response) {
            let cause = refusal_cause(response.status, credential);
            let hint = "Rancher's cluster `local` needs a token with no scope; log in with \
                        `kubecred login`, and run `kubecred kubeconfig sync`";
            return Err(step.error(format!("{attempt}: {cause}"), hint));
        }
        if !response.status.is_success() {
            let is_forbidden = response.status == StatusCode::FORBIDDEN;
            let step = if is_forbidden { Step::Authorization } else { Step::Connection };
            return Err(StepError(step, response.to_error().context(attempt)));
        }
    }
    Ok(())
}

/// Where a response redirects to, if that is on the same server. A credential goes nowhere else.
fn redirect_within(server: &Url, response: &Response) -> Option<Url> {
    let target = server.join(response.header("location")?).ok()?;
    (response.status.is_redirection() && target.origin() == server.origin()).then_some(target)
}

/// Sends a `SelfSubjectReview`, or `GET /api` to a cluster that is too old to have that.
pub fn authenticate(runtime: &Runtime, client: &KubeClient) -> StepResult<AuthOutcome> {
    let mut response = Step::Authentication.check(runtime.block_on(self_subject_review(client)))?;
    let has_review = response.status != StatusCode::NOT_FOUND;
    if !has_review {
        response = Step::Authentication.check(runtime.block_on(client.get("api")))?;
    }
    match response.status {
        status if is_unauthenticated(&response) => {
            Ok(AuthOutcome::Refused(refusal_cause(status, &client.credential)))
        }
        StatusCode::FORBIDDEN => Ok(AuthOutcome::Forbidden(response.to_error())),
        status if !status.is_success() => Err(StepError(Step::Connection, response.to_error())),
        _ => {
            let user = has_review.then(|| UserInfo::from_review(&response)).transpose();
            Ok(AuthOutcome::Accepted(Step::Authentication.check(user)?.map(|user| user.username)))
        }
    }
}

/// A cluster never says why it refuses a token, so this names the claims that it must be set up for.
fn refusal_cause(status: StatusCode, credential: &Credential) -> String {
    let refusal = if status == StatusCode::FORBIDDEN {
        "Rancher refuses the token (403, with X-API-Cattle-Auth: false)"
    } else {
        "the server refuses the credential (401)"
    };
    let jwt = credential.token.as_ref().and_then(Jwt::parse);
    let Some(Jwt { claims, .. }) = jwt.filter(|it| it.claims["iss"].is_string()) else {
        return refusal.into();
    };
    let audience = match &claims["aud"] {
        serde_json::Value::Null => "with no audience".to_owned(),
        audience => format!("for audience {audience}"),
    };
    format!("{refusal}; it is a token from issuer {}, {audience}", claims["iss"])
}

pub fn report_outcome(outcome: AuthOutcome, refusal_hint: &str, report: &mut Report) -> StepResult {
    let cause = match outcome {
        AuthOutcome::Accepted(username) => {
            let suffix = username.map(|name| format!(" as {name}")).unwrap_or_default();
            report.pass(Step::Authentication, format!("accepted{suffix}"));
            return Ok(());
        }
        AuthOutcome::Forbidden(error) => {
            report.pass(Step::Authentication, "the credential is accepted");
            let hint = "check the cluster's URL, then ask its administrator to make you a member";
            return Err(StepError(Step::Authorization, error.hint(hint)));
        }
        AuthOutcome::Refused(cause) => cause,
    };
    Err(Step::Authentication.error(cause, refusal_hint))
}

pub fn refusal_hint(context: &KubeContext, credential: &Credential) -> &'static str {
    let is_rancher = credential.token.as_ref().is_some_and(|it| Bearer::parse(it.expose()).is_ok());
    match context.authentication {
        Authentication::Static(_) if is_rancher => {
            "it has expired or was deleted; run `kubecred kubeconfig convert`, and log in"
        }
        Authentication::Static(_) => "it has expired or was revoked; get a new one",
        Authentication::Exec(_) if is_rancher => {
            "run `kubecred token delete all` to get a new one; if that is refused too, check the \
             entry's --server and, for a direct context, its --cluster"
        }
        Authentication::Exec(_) => {
            "check that the exec entry is for this cluster, and that the cluster trusts its issuer \
             and accepts its audience"
        }
    }
}

/// Returns what to report if the user may have rights in the context's namespace.
pub fn check_authorization(
    runtime: &Runtime,
    context: &KubeContext,
    client: &KubeClient,
) -> StepResult<String> {
    let step = Step::Authorization;
    let namespace = context.namespace.as_deref().unwrap_or("default");
    match step.check(runtime.block_on(self_subject_rules_review(client, namespace)))? {
        RulesReview::HasPermissions => Ok(format!("you have rights in namespace {namespace}")),
        RulesReview::Incomplete => Ok("the cluster lets you in, but does not list rights".into()),
        RulesReview::NoPermissions => {
            let name = shell_words(std::slice::from_ref(&context.name));
            let command = format!("kubectl config set-context {name} --namespace NAME");
            let hint = format!("choose another with `{command}`, or ask for a role");
            Err(step.error(format!("you have no rights in namespace {namespace}"), hint))
        }
    }
}
