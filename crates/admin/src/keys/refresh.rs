//! `kubecred keys refresh-legacy`: having legacy Secrets signed again with the current key.

use kubecred_api::kubernetes::LegacySecret;
use kubecred_console::output::{self, count, line, table};
use kubecred_console::runtime::block_on;
use kubecred_os::signals::Signals;
use kubecred_protocol::{Error, Result, Selection};
use kubecred_sources::service_account::{NAME, secret_scope};

use super::rotation::short_id;
use super::snapshot::{ClusterKeyState, SnapshotFlags, namespace_suffix};
use crate::api::{ResignOutcome, Resigner};
use crate::services::Services;

#[derive(clap::Args)]
pub struct Arguments {
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    flags: SnapshotFlags,
}

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<()> {
    let snapshot = arguments.flags.read_key_state(services, true, None)?;
    let ClusterKeyState { client, rotation, .. } = &snapshot;
    let secrets = snapshot.secrets.as_ref().ok_or_else(|| {
        Error::permanent(format!("{} may not list Secrets", client.description))
            .hint("use another --context, or name a --namespace in which it may")
    })?;
    let is_stale = |secret: &&LegacySecret| rotation.is_stale(secret.claims.key_id.as_deref());
    let mut plan: Vec<_> = secrets.iter().filter(is_stale).collect();
    // If this command authenticates with one of these tokens, that token must be replaced last.
    plan.sort_by_key(|secret| secret.token == client.credential.token);
    print_plan(&snapshot, &plan)?;
    if plan.is_empty() || arguments.dry_run {
        return Ok(());
    }
    if !arguments.yes && !services.confirm("Replace these tokens?", "changed")? {
        return line("Nothing was changed.");
    }
    block_on(resign_all(services, &snapshot, &plan))
}

fn print_plan(snapshot: &ClusterKeyState, plan: &[&LegacySecret]) -> Result<()> {
    let (client, signer) = (&snapshot.client, short_id(&snapshot.rotation.signer));
    snapshot.empty_secrets_warning().iter().try_for_each(|warning| line(warning))?;
    if plan.is_empty() {
        let suffix = namespace_suffix(snapshot.namespace.as_deref());
        return line(&format!(
            "No legacy Secret{suffix} needs signing again: the signer is {signer}."
        ));
    }
    let row = |secret: &&LegacySecret| {
        let account = secret.claims.account.as_ref().map_or("unknown", |it| &it.name);
        let key = secret.claims.key_id.as_deref().map_or("unknown".into(), short_id);
        [secret.name.to_string(), account.into(), key]
    };
    table(["SECRET", "ACCOUNT", "KEY"], plan.iter().map(row))?;
    let (number, server) = (count(plan.len(), "Secret"), client.endpoint.address());
    line("")?;
    line(&format!("{number} on {server} would get a new token, signed with {signer}."))?;
    line("Warning: copies of the old tokens kept elsewhere, such as in CI, stop working at once.")?;
    if plan.iter().any(|secret| secret.token == client.credential.token) {
        line(&format!("Warning: {} uses one of these tokens.", client.description))?;
    }
    Ok(())
}

/// Re-signs one Secret at a time, so that a faulty controller manager affects at most one.
async fn resign_all(
    services: &'static dyn Services,
    snapshot: &ClusterKeyState,
    plan: &[&LegacySecret],
) -> Result<()> {
    let mut interruption = Signals::catch_termination()
        .map_err(|error| Error::transient(format!("cannot listen for signals: {error}")))?;
    let interrupted = |state: String| {
        Error::permanent(format!("interrupted: {state}")).hint("run this again to go on")
    };
    output::message("Waiting for the controller manager, up to 30 seconds for each Secret.");
    let mut failures = 0;
    for secret in plan {
        let name = &secret.name;
        if interruption.has_arrived() {
            return Err(interrupted(format!("{name} and any after it were not changed")));
        }
        let outcome = Resigner(&snapshot.client).resign_secret(secret, interruption.wait()).await;
        let dropped = drop_leases(services, secret).await;
        match outcome.map_err(|error| error.context(format!("stopped at {name}")))? {
            ResignOutcome::Signed(Some(key)) if key == snapshot.rotation.signer => {
                line(&format!("Signed {name} again."))?;
            }
            ResignOutcome::Signed(_) => {
                let cause = format!("stopped: {name} was not signed with the API server's key");
                return Err(Error::permanent(cause).hint(
                    "give kube-controller-manager the new --service-account-private-key-file first",
                ));
            }
            ResignOutcome::Restored if interruption.has_arrived() => {
                return Err(interrupted(format!("the old token of {name} was put back")));
            }
            ResignOutcome::Restored => {
                let cause =
                    format!("stopped: {name} got no new token, so its old one was put back");
                return Err(Error::permanent(cause).hint("check that kube-controller-manager runs"));
            }
            ResignOutcome::Failed(error) => {
                failures += 1;
                error.context(name).report().lines().for_each(output::message);
            }
        }
        dropped?;
    }
    if failures > 0 {
        return Err(Error::permanent(format!("{} got no new token", count(failures, "Secret")))
            .hint("fix the errors above, then run this again"));
    }
    Ok(())
}

/// Uses another thread because, with the daemon off, [`Services::drop_leases`] starts an async runtime.
async fn drop_leases(services: &'static dyn Services, secret: &LegacySecret) -> Result<usize> {
    let (source, scope) = (Some(NAME.into()), Some(secret_scope(&secret.name)));
    let selection = Selection { source, scope, ..Selection::default() };
    let dropped = tokio::task::spawn_blocking(|| services.drop_leases(selection)).await;
    dropped.map_err(|error| Error::transient(error.to_string()))?
}
