//! kubelogin entries, and with `--wrap` all other exec plugins.

use std::ffi::OsStr;

use kubecred_kubeconfig::{Exec, Section, User};
use kubecred_protocol::Problem;
use kubecred_sources::Plugin;

use super::{Conversion, is_accepted, redirect};
use crate::commands::kubeconfig::path_text;

impl Conversion<'_> {
    pub(super) fn convert_plugin(&mut self, user: &User) -> Result<(), Problem> {
        let Some(exec) = user.exec.as_ref().filter(|it| Plugin::of(it) != Plugin::Kubecred) else {
            return Ok(());
        };
        let oidc = kubelogin_flags(exec).map(|flags| [&["oidc".to_owned()], flags].concat());
        let program = exec.command.file_name().unwrap_or_default().display();
        let (arguments, what) = match oidc {
            _ if user.token.is_some()
                || user.token_file.is_some()
                || user.client_certificate.is_some() =>
            {
                self.leave(user, "its token or certificate wins over its exec entry");
                return Ok(());
            }
            _ if user.username.is_some() || user.auth_provider.is_some() => {
                self.leave(
                    user,
                    "its `username` or `auth-provider` keeps its exec entry from running",
                );
                return Ok(());
            }
            Some(oidc) if is_accepted("oidc", &oidc) => (oidc, "kubelogin to `oidc`".to_owned()),
            Some(_) => {
                (wrapped(exec)?, "kubelogin wrapped, as `oidc` lacks one of its flags".into())
            }
            None if self.arguments.wrap => (wrapped(exec)?, format!("{program} wrapped")),
            None => {
                self.leave(user, &format!("it runs {program}, which --wrap would cache"));
                return Ok(());
            }
        };
        let mut value = self.value_of(Section::Users, &user.name);
        // `provideClusterInfo` stays as it is: some plugins pick an identity by what it sends.
        redirect(&mut value["exec"], &self.command, &arguments);
        self.replace(Section::Users, &user.name, value)?;
        self.summary.changes.push(format!("  convert {}: {what}", user.name));
        Ok(())
    }
}

/// The flags after `get-token`. Azure's kubelogin has that command too, but takes no issuer.
fn kubelogin_flags(exec: &Exec) -> Option<&[String]> {
    let name = exec.command.file_stem().and_then(OsStr::to_str)?.to_lowercase();
    let start: &[&str] = match name.as_str() {
        "kubectl" => &["oidc-login", "get-token"],
        "kubelogin" | "kubectl-oidc_login" => &["get-token"],
        _ => return None,
    };
    let (words, flags) = exec.args.split_at_checked(start.len())?;
    let has_issuer = flags.iter().any(|flag| flag.starts_with("--oidc-issuer-url"));
    (words == start && has_issuer).then_some(flags)
}

/// A relative command is written in full, as only kubectl knows the kubeconfig's folder.
fn wrapped(exec: &Exec) -> Result<Vec<String>, Problem> {
    Ok([&["wrap".into(), "--".into(), path_text(&exec.command)?], exec.args.as_slice()].concat())
}
