//! Converting kubelogin entries to `oidc`, and with `--wrap` other known exec plugins to `wrap`.

use std::ffi::OsStr;

use kubecred_kubeconfig::{Exec, Section, User};
use kubecred_plugin::wrap::{NotCacheable, plugin_key};
use kubecred_protocol::Result;
use kubecred_sources::kube_context::PluginKind;

use super::conversion::Conversion;
use crate::exec_args::is_valid_for;
use crate::kubeconfig::entries::path_text;

pub fn convert(conversion: &mut Conversion<'_>, user: &User, wrap_all: bool) -> Result<()> {
    let Some(exec) = user.exec.as_ref().filter(|it| PluginKind::of(it) != PluginKind::Kubecred)
    else {
        return Ok(());
    };
    if let Some(obstacle) = user.exec_obstacle() {
        conversion.skip(user, &format!("it has {}", obstacle.explain()));
        return Ok(());
    }
    let program = exec.command.file_name().unwrap_or_default().display();
    let oidc = kubelogin_flags(exec).map(|flags| [&["oidc".to_owned()], flags].concat());
    let (arguments, description) = match oidc {
        Some(oidc) if is_valid_for("oidc", &oidc) => (oidc, "kubelogin to `oidc`".to_owned()),
        _ if let Some(reason) = reason_not_cached(exec)? => {
            let fix = "to cache it, wrap it by hand with --key-file or --key-env";
            conversion.skip(user, &format!("it runs {program}, and {reason}; {fix}"));
            return Ok(());
        }
        Some(_) => (wrap_args(exec)?, "kubelogin wrapped, as `oidc` lacks one of its flags".into()),
        None if wrap_all => (wrap_args(exec)?, format!("{program} wrapped")),
        None => {
            conversion.skip(user, &format!("it runs {program}, which --wrap would cache"));
            return Ok(());
        }
    };
    let mut entry = conversion.entry(Section::Users, &user.name);
    // `provideClusterInfo` is not turned on: some plugins choose an identity by the cluster.
    conversion.redirect(&mut entry["exec"], &arguments);
    conversion.summary.changes.push(format!("  convert {}: {description}", user.name));
    conversion.replace(Section::Users, &user.name, entry)
}

fn reason_not_cached(exec: &Exec) -> Result<Option<NotCacheable>> {
    let env = exec.env.iter().map(|(name, value)| (name.clone(), value.expose().into()));
    Ok(plugin_key(&wrap_args(exec)?, &env.collect::<Vec<_>>()).err())
}

/// The flags of an OIDC kubelogin entry. Azure's kubelogin has `get-token` too, but no issuer.
fn kubelogin_flags(exec: &Exec) -> Option<&[String]> {
    let name = exec.command.file_stem().and_then(OsStr::to_str)?.to_lowercase();
    let subcommand: &[&str] = match name.as_str() {
        "kubectl" => &["oidc-login", "get-token"],
        "kubelogin" | "kubectl-oidc_login" => &["get-token"],
        _ => return None,
    };
    let (words, flags) = exec.args.split_at_checked(subcommand.len())?;
    let has_issuer = flags.iter().any(|flag| flag.starts_with("--oidc-issuer-url"));
    (words == subcommand && has_issuer).then_some(flags)
}

/// A relative command becomes a full path, since `wrap` does not know the kubeconfig's folder.
fn wrap_args(exec: &Exec) -> Result<Vec<String>> {
    Ok([&["wrap".into(), "--".into(), path_text(&exec.command)?], exec.args.as_slice()].concat())
}
