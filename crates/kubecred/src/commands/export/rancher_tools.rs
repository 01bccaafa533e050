//! `export --rancher`: a token for Rancher's API, where Rancher's Terraform provider and CLI look.
//!
//! kubecred reads the provider's variables too. So a `kubernetes` provider in the same run gets
//! tokens that are made with the exported one, and the clean-up revokes those as well.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use kubecred_api::http::Trust;
use kubecred_api::rancher::EXT_PREFIX;
use kubecred_os::write_atomically;
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Error, ExportedLease, Result, Secret, file_error};
use kubecred_sources::{DEFAULT_ACCOUNT, rancher, to_json};
use serde_json::json;
use tokio::process::Command;

use crate::client::RancherAccount;
use crate::config::resolve_server;
use crate::export::cleanup::{Cleanup, Leftover};
use crate::export::credential::{CredentialSource, new_export_id};
use crate::export::warn;
use crate::output;
use crate::supervisor::{Supervisor, command_from, temporary_folder};
use crate::terminal::Terminal;

/// A variable cannot be refreshed, so the token must outlast a long Terraform run.
const DEFAULT_TTL: Duration = Duration::from_hours(4);
/// Servers round lifetimes to seconds.
const TTL_TOLERANCE: Duration = Duration::from_secs(5);
/// The name under which `rancher login` saves a server.
const CLI_SERVER_NAME: &str = "rancherDefault";
/// The provider's variables that may have been set for another login.
const PROVIDER_VARIABLES: [&str; 4] =
    ["RANCHER_ACCESS_KEY", "RANCHER_SECRET_KEY", "RANCHER_CA_CERTS", "RANCHER_INSECURE"];

pub fn run(
    host: &str,
    account: Option<&str>,
    ttl: Option<Duration>,
    command: &[OsString],
) -> Result<ExitCode> {
    let login = RancherAccount::new(resolve_server(host)?, account.unwrap_or(DEFAULT_ACCOUNT));
    let (id, ttl) = (new_export_id(), ttl.unwrap_or(DEFAULT_TTL));
    let arguments = [
        "token".into(),
        format!("--server={}", login.server),
        format!("--account={}", login.account),
    ];
    let source = CredentialSource::new(current_invocation(&arguments), &id, Some(ttl));
    Supervisor::run(|supervisor| {
        let folder = temporary_folder("kubecred-rancher-")?;
        let leftover = Leftover::Folder(folder.path().to_owned());
        let mut cleanup = Cleanup::start(&id, Some(leftover))?;
        let mut command = command_from(command);
        // A kubecred that the command runs would prefer these variables to the exported token, and
        // make tokens that outlive the export.
        if rancher::server_from_variables(&source.invocation).as_ref() == Some(&login.server) {
            for name in rancher::KUBECRED_SECRETS {
                command.env_remove(name).env_remove(format!("{name}_FILE"));
            }
        }
        let exported = supervisor.prepare(move || source.fetch(&Terminal::open()?))?;
        cleanup.stop_renewals()?;
        cleanup.mark_exported();
        let life = exported.lease.expires_at.since(exported.lease.issued_at);
        if life + TTL_TOLERANCE < ttl {
            output::message(&format!(
                "kubecred: the token lasts only {}, not {}; it is limited by the server's settings, \
                 by this machine's policy, by the end of your login, or by `kubecred run`",
                output::duration(life + Duration::from_secs(1)),
                output::duration(ttl)
            ));
        }
        if exported.lease.id.starts_with(EXT_PREFIX) {
            let message = "your login is an ext token, from which Rancher before 2.15 makes only ext \
                           tokens; with those, the rancher2 provider fails to plan changes to clusters";
            warn(&Error::permanent(message).hint("log in with a password or a v3 API key"));
        }
        configure(&mut command, &format!("https://{}", login.server), exported, folder.path())?;
        supervisor.run_command(&mut command)
    })
}

/// Sets the provider's variables, and writes the CLI's configuration into `folder`.
fn configure(
    command: &mut Command,
    url: &str,
    exported: ExportedLease,
    folder: &Path,
) -> Result<()> {
    let trust = exported.trust.map_or(Trust::System, Trust::from);
    let token = exported.lease.credential.token.as_ref().map_or("", Secret::expose);
    let (access_key, secret_key) = token.split_once(':').unwrap_or_default();
    let mut server =
        json!({"url": url, "accessKey": access_key, "secretKey": secret_key, "tokenKey": token});
    for name in PROVIDER_VARIABLES {
        command.env_remove(name);
    }
    match trust {
        Trust::System => {}
        Trust::Unverified => {
            command.env("RANCHER_INSECURE", "true");
        }
        Trust::CaCertificates(pem) => {
            command.env("RANCHER_CA_CERTS", &pem);
            server["cacert"] = pem.into();
        }
    }
    command
        .env("RANCHER_URL", url)
        .env("RANCHER_TOKEN_KEY", token)
        .env("RANCHER_CONFIG_DIR", folder);
    let config = json!({"CurrentServer": CLI_SERVER_NAME, "Servers": {CLI_SERVER_NAME: server}});
    let path = folder.join("cli2.json");
    write_atomically(&path, to_json(&config).expose().as_bytes())
        .map_err(|error| file_error("write", &path, &error))
}
