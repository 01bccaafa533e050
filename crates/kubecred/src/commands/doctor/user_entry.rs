//! The steps that check a context's user entry, its exec entry and kuberc, as kubectl reads them.

use std::env;
use std::path::{Path, PathBuf};

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::{Exec, ExecObstacle, PluginPolicy, User};
use kubecred_plugin::current_invocation;
use kubecred_sources::kube_context::{kubeconfig_error, kubectl_home};
use kubecred_sources::{Sources, rancher, shell_words};

use super::report::{Report, Step, StepError, StepResult};
use crate::client::wrapped_plugin;
use crate::exec_plugin::{ExecPlugin, runs_kubecred};
use crate::kubeconfig::entries::has_refused_version;
use crate::selected_context::SelectedContext;

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA1: &str = "client.authentication.k8s.io/v1beta1";

pub fn check(selected: &SelectedContext<'_>, report: &mut Report) -> StepResult {
    let Some(user) = selected.entries.user else {
        let context = shell_words(std::slice::from_ref(&selected.context.name));
        let hint = format!("run `kubectl config set-context {context} --user NAME`");
        return Err(Step::User.error("the context names no user", hint));
    };
    check_user(user, report)?;
    let Some(exec) = &user.exec else { return Ok(()) };
    check_exec_fields(exec, report)?;
    check_exec_arguments(selected, report)?;
    report.pass(Step::Exec, exec.api_version.as_deref().unwrap_or_default());
    let plugin = Step::Command.check(ExecPlugin::find(exec))?;
    // Checking the installation runs the plugin, so that is skipped if kuberc forbids it.
    let kuberc = check_kuberc(&exec.command, &plugin.path);
    if kuberc.is_ok() {
        Step::Command.check(plugin.check_installation())?;
    }
    report.pass(Step::Command, plugin.path.display().to_string());
    if let Some(path) = kuberc? {
        report.pass(Step::Kuberc, format!("{} allows it", path.display()));
    }
    Ok(())
}

/// The error for fields that kubectl refuses together, or that make it ignore `exec`.
pub fn field_conflict(user: &User) -> Option<StepError> {
    let basic_auth = "`username` and `password`";
    let (cause, to_remove) = match user.exec.as_ref().and(user.exec_obstacle()) {
        Some(obstacle @ ExecObstacle::AuthProvider) => (obstacle.explain(), "`auth-provider`"),
        Some(obstacle @ ExecObstacle::Username) => (obstacle.explain(), basic_auth),
        Some(obstacle) => (obstacle.explain(), "it"),
        _ if user.token.is_some() && (user.username.is_some() || user.password.is_some()) => {
            ("a `username` or `password` beside `token`, which kubectl refuses".into(), basic_auth)
        }
        _ => return None,
    };
    let hint = format!("remove {to_remove} from that user in {}", user.file.display());
    Some(Step::User.error(format!("user {} has {cause}", user.name), hint))
}

/// Describes the user's token or certificate, if it has one.
fn static_credential(user: &User) -> Option<&'static str> {
    (user.token.as_ref().map(|_| "a `token`"))
        .or(user.token_file.as_ref().map(|_| "a `tokenFile`"))
        .or(user.client_certificate.as_ref().map(|_| "a client certificate"))
}

fn check_user(user: &User, report: &mut Report) -> StepResult {
    field_conflict(user).map_or(Ok(()), Err)?;
    let (name, file) = (&user.name, user.file.display());
    let Some(what) = static_credential(user).or(user.exec.as_ref().map(|_| "an exec entry")) else {
        let cause = format!("user {name} has no token, certificate or exec entry");
        let hint = format!("add one in {file}, or run `kubecred kubeconfig sync`");
        return Err(Step::User.error(cause, hint));
    };
    report.pass(Step::User, format!("{name} has {what}"));
    Ok(())
}

fn check_exec_fields(exec: &Exec, report: &mut Report) -> StepResult {
    let version = exec.api_version.as_deref();
    if !matches!(version, Some(V1 | V1_BETA1)) {
        let cause = version
            .map_or("`apiVersion` is missing".into(), |it| format!("kubectl refuses `{it}`"));
        return Err(Step::Exec.error(cause, format!("set `apiVersion: {V1_BETA1}` under `exec`")));
    }
    let error =
        |cause: &str| Step::Exec.error(cause, "set `interactiveMode: IfAvailable` under `exec`");
    match exec.interactive_mode.as_deref() {
        None if version == Some(V1) => return Err(error("v1 needs an `interactiveMode`")),
        None | Some("IfAvailable" | "Never") => {}
        Some("Always") => {
            report.warn(error("with `interactiveMode: Always`, kubectl fails in scripts"));
        }
        Some(mode) => return Err(error(&format!("`{mode}` is not an `interactiveMode`"))),
    }
    if runs_kubecred(exec) && has_refused_version(version, exec.args.first().map(String::as_str)) {
        let cause =
            "kubectl accepts a v1 entry, but the Java clients, pykube-ng and lightkube fail";
        report.warn(Step::Exec.error(cause, format!("set `apiVersion: {V1_BETA1}` under `exec`")));
    }
    Ok(())
}

/// Checks that kubecred accepts the arguments, and that a Rancher token is for the URL's cluster.
fn check_exec_arguments(selected: &SelectedContext<'_>, report: &mut Report) -> StepResult {
    let Some(invocation) = selected.kubecred_invocation() else { return Ok(()) };
    let request = Step::Exec.check(Sources::new().parse(invocation))?;
    if let Some(plugin) = request.wrapped_plugin()
        && let Err(reason) = wrapped_plugin::key_of(plugin)
    {
        let cause = format!("`{}` runs on every call, as {reason}", plugin.name());
        let hint = "to cache it, name every file and variable that decides its identity: \
            `kubecred-exec wrap --key-file FILE --key-env NAME -- COMMAND`";
        report.warn(Step::Exec.error(cause, hint));
    }
    let label = request.spec.label;
    let url = selected.context.cluster.server.as_str();
    let id = url.parse::<Server>().ok().and_then(|server| server.proxied_cluster(url));
    let Some(id) = id.filter(|id| label.source == rancher::NAME && *id != label.scope) else {
        return Ok(());
    };
    // Only Rancher can resolve a cluster's name. A wrong name fails at a later step.
    if label.scope != rancher::UNSCOPED && !rancher::has_id_form(&label.scope) {
        return Ok(());
    }
    let hint = "run `kubecred kubeconfig convert`";
    if label.scope != rancher::UNSCOPED {
        let cause =
            format!("it asks for a token for cluster {}, but the URL is of {id}", label.scope);
        return Err(Step::Exec.error(cause, hint));
    }
    if id == rancher::LOCAL_CLUSTER {
        return Ok(());
    }
    let cause = "with no --cluster, its token works on all your clusters";
    report.warn(Step::Exec.error(cause, hint));
    Ok(())
}

/// Fails if kuberc forbids the command. Returns the path of kuberc, if there is such a file.
fn check_kuberc(command: &Path, program: &Path) -> StepResult<Option<PathBuf>> {
    let Some(path) = kuberc_path().filter(|path| path.exists()) else { return Ok(None) };
    let allows = |entry: &String| {
        Path::new(entry) == command || which::which(entry).is_ok_and(|found| found == program)
    };
    let action = match Step::Kuberc.check(PluginPolicy::load(&path).map_err(kubeconfig_error))? {
        PluginPolicy::DenyAll => "set `credentialPluginPolicy: Allowlist`, and add",
        PluginPolicy::Allowlist(entries) if !entries.iter().any(allows) => "add",
        PluginPolicy::Allowlist(_) | PluginPolicy::AllowAll => return Ok(Some(path)),
    };
    let (file, command) = (path.display(), command.display());
    Err(Step::Kuberc.error(
        format!("{file} forbids kubectl 1.35 and later to run `{command}`"),
        format!("{action} `- name: {command}` to `credentialPluginAllowlist` there"),
    ))
}

/// `None` if the environment turns kuberc off.
fn kuberc_path() -> Option<PathBuf> {
    let is_off = env::var("KUBECTL_KUBERC").is_ok_and(|it| it.eq_ignore_ascii_case("false"));
    match env::var_os("KUBERC").filter(|path| !path.is_empty()) {
        _ if is_off => None,
        Some(path) => (path != "off").then(|| path.into()),
        None => Some(kubectl_home(&current_invocation(&[]))?.join(".kube").join("kuberc")),
    }
}
