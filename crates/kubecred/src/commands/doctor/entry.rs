//! What kubectl would make of a context's user entry.

use std::env;
use std::path::{Path, PathBuf};

use kubecred_kubeconfig::{Exec, PluginPolicy, Resolved, User};
use kubecred_protocol::{Call, Problem};
use kubecred_sources::rancher::{self, Server, UNSCOPED};
use kubecred_sources::{Authentication, Placed, kubeconfig_problem, shell_words};

use super::report::{Broken, OrBroken, Report, Step};
use crate::commands::whoami::{Program, Visit};

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";
const BASIC: &str = "`username` and `password`";

pub fn check(resolved: &Resolved<'_>, visit: &Visit, report: &mut Report) -> Result<(), Broken> {
    let user = resolved.user.ok_or_else(|| {
        let context = shell_words(std::slice::from_ref(&resolved.context.name));
        let fix = format!("run `kubectl config set-context {context} --user NAME`");
        Step::User.broken("the context names no user", fix)
    })?;
    let Some(exec) = check_user(user, report)? else { return Ok(()) };
    check_fields(exec, report)?;
    if let (Authentication::Call(call), false) = (&visit.context.authentication, visit.is_foreign) {
        check_arguments(call, visit, report)?;
    }
    report.pass(Step::Exec, exec.api_version.as_deref().unwrap_or_default());
    let program = Program::find(exec).or_broken(Step::Command)?;
    // A program that kubectl may not run is not run here either.
    let policy = check_kuberc(&exec.command, &program.path);
    if policy.is_ok() {
        program.check_installation().or_broken(Step::Command)?;
    }
    report.pass(Step::Command, program.path.display().to_string());
    if let Some(path) = policy? {
        report.pass(Step::Kuberc, format!("{} allows it", path.display()));
    }
    Ok(())
}

/// Fields that kubectl refuses together, or of which one silences `exec`.
pub fn conflict(user: &User) -> Option<Broken> {
    let is_basic = user.username.is_some() || user.password.is_some();
    let (cause, surplus) = match (&user.exec, fixed_credential(user)) {
        (Some(_), _) if user.auth_provider.is_some() => {
            ("an `auth-provider` beside `exec`, which kubectl refuses".into(), "`auth-provider`")
        }
        (Some(_), Some(what)) => (format!("{what} beside `exec`, so the plugin never runs"), "it"),
        (Some(_), None) if user.username.is_some() => {
            ("a `username` beside `exec`, so the plugin never runs".into(), BASIC)
        }
        _ if is_basic && user.token.is_some() => {
            ("a `username` or `password` beside `token`, which kubectl refuses".into(), BASIC)
        }
        _ => return None,
    };
    Some(Step::User.broken(
        format!("user {} has {cause}", user.name),
        format!("remove {surplus} from that user in {}", user.file.display()),
    ))
}

fn fixed_credential(user: &User) -> Option<&'static str> {
    let fixed = [
        (user.token.is_some(), "a `token`"),
        (user.token_file.is_some(), "a `tokenFile`"),
        (user.client_certificate.is_some(), "a client certificate"),
    ];
    fixed.into_iter().find_map(|(is_set, what)| is_set.then_some(what))
}

fn check_user<'a>(user: &'a User, report: &mut Report) -> Result<Option<&'a Exec>, Broken> {
    conflict(user).map_or(Ok(()), Err)?;
    let (name, file) = (&user.name, user.file.display());
    match (fixed_credential(user), &user.exec) {
        (None, None) => Err(Step::User.broken(
            format!("user {name} has no token, certificate or exec entry"),
            format!("add one in {file}, or run `kubecred kubeconfig sync`"),
        )),
        (fixed, exec) => {
            report.pass(Step::User, format!("{name} has {}", fixed.unwrap_or("an exec entry")));
            Ok(exec.as_ref())
        }
    }
}

fn check_fields(exec: &Exec, report: &mut Report) -> Result<(), Broken> {
    let fix = "set `interactiveMode: IfAvailable` under `exec`";
    match (exec.api_version.as_deref(), exec.interactive_mode.as_deref()) {
        (Some(V1), None) => Err(Step::Exec.broken("v1 needs an `interactiveMode`", fix)),
        (Some(V1 | V1_BETA), None | Some("IfAvailable" | "Never")) => Ok(()),
        (Some(V1 | V1_BETA), Some("Always")) => {
            let cause = "with `interactiveMode: Always`, kubectl fails in scripts and pipes";
            report.warn(Step::Exec, Problem::lasting(cause).hint(fix));
            Ok(())
        }
        (Some(V1 | V1_BETA), Some(mode)) => {
            Err(Step::Exec.broken(format!("`{mode}` is not an `interactiveMode`"), fix))
        }
        (version, _) => Err(Step::Exec.broken(
            version
                .map_or("`apiVersion` is missing".into(), |it| format!("kubectl refuses `{it}`")),
            format!("set `apiVersion: {V1_BETA}` under `exec`"),
        )),
    }
}

fn check_arguments(call: &Call, visit: &Visit, report: &mut Report) -> Result<(), Broken> {
    let order = Placed::require(call).or_broken(Step::Exec)?.order;
    let (label, address) = (&order.label, visit.context.cluster.server.as_str());
    let proxied = address.parse::<Server>().ok().and_then(|it| it.proxied_cluster(address));
    let fix = "run `kubecred kubeconfig convert`";
    match proxied.filter(|id| label.source == rancher::NAME && *id != label.scope) {
        None => Ok(()),
        Some(_) if label.scope == UNSCOPED => {
            let cause = "with no --cluster, its token works everywhere and can create others";
            report.warn(Step::Exec, Problem::lasting(cause).hint(fix));
            Ok(())
        }
        Some(id) => Err(Step::Exec.broken(
            format!("it asks for a token for cluster {}, but the URL is of {id}", label.scope),
            fix,
        )),
    }
}

/// Returns the file whose policy allows the command, if there is one.
fn check_kuberc(command: &Path, program: &Path) -> Result<Option<PathBuf>, Broken> {
    let Some(path) = kuberc_path().filter(|path| path.exists()) else { return Ok(None) };
    let policy = PluginPolicy::load(&path).map_err(|error| kubeconfig_problem(&error));
    let allows = |entry: &String| {
        Path::new(entry) == command || which::which(entry).is_ok_and(|found| found == program)
    };
    let (file, command) = (path.display(), command.display());
    let fix = match policy.or_broken(Step::Kuberc)? {
        PluginPolicy::DenyAll => "set `credentialPluginPolicy: Allowlist`, and add",
        PluginPolicy::Allowlist(entries) if !entries.iter().any(allows) => "add",
        PluginPolicy::Allowlist(_) | PluginPolicy::AllowAll => return Ok(Some(path)),
    };
    Err(Step::Kuberc.broken(
        format!("{file} forbids kubectl 1.35 and later to run `{command}`"),
        format!("{fix} `- name: {command}` to `credentialPluginAllowlist` there"),
    ))
}

/// `None` if kubectl is told to read none.
fn kuberc_path() -> Option<PathBuf> {
    let is_off = env::var("KUBECTL_KUBERC").is_ok_and(|it| it.eq_ignore_ascii_case("false"));
    match env::var_os("KUBERC").filter(|path| !path.is_empty()) {
        _ if is_off => None,
        Some(path) => (path != "off").then(|| path.into()),
        None => Some(Call::here(&[]).home()?.join(".kube").join("kuberc")),
    }
}
