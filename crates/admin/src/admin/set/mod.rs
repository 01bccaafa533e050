//! `admin set`: changing a token setting, or turning token hashing on.

mod api_keys;
mod effects;
mod value;

use kubecred_api::rancher::settings::{self, SESSION_IDLE, SESSION_TTL, Setting, TOKEN_HASHING};
use kubecred_console::output::{self, Format};
use kubecred_console::runtime::block_on;
use kubecred_protocol::{Error, Result};
use serde::Serialize;
use serde_json::json;

use super::lifetimes::{Lifetimes, as_argument};
use super::target::{Target, TargetFlags};
use super::users::UserCount;
use crate::api::{RETENTION_SETTINGS, SettingObject};
use crate::services::Services;

#[derive(clap::Args)]
#[command(
    override_usage = "kubecred admin set [OPTIONS] [HOST] <NAME> <VALUE>",
    after_help = format!("Names:
  {}
  {TOKEN_HASHING}

Examples:
  kubecred admin set kubeconfig-default-token-ttl-minutes 8h
  kubecred admin set rancher.example.com kubeconfig-generate-token false
  kubecred admin set token-hashing true --yes", settings::ALL.join("\n  "))
)]
pub struct Arguments {
    /// A setting and its value: a duration such as 8h, minutes (0 for no limit), true or false
    #[arg(required = true, value_name = "NAME VALUE")]
    words: Vec<String>,
    /// Show the change, and do not make it
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Change<'a> {
    name: &'a str,
    old: String,
    new: &'a str,
    effects: Vec<String>,
    /// Whose API keys have a longer life than a lowered maximum.
    #[serde(skip_serializing_if = "Option::is_none")]
    affected_users: Option<Vec<UserCount>>,
}

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<()> {
    let (host, name, value) = match &arguments.words[..] {
        [name, value] => (None, name, value),
        [name, value, host] if value::is_known(name) => (Some(host), name, value),
        [host, name, value] => (Some(host), name, value),
        _ => {
            return Err(Error::permanent("give one setting's name, and its new value")
                .hint("see `kubecred admin set --help`"));
        }
    };
    let new =
        Setting { id: name.clone(), value: value::parse(name, value)?, default: String::new() };
    let target = arguments.target.connect_to_change(services, host.map(String::as_str))?;
    block_on(async {
        let cluster = &target.cluster;
        if name == TOKEN_HASHING {
            let old = check_hashing(&target, &new).await?;
            let effects = effects::of_hashing();
            let change = Change { name, old, new: &new.value, effects, affected_users: None };
            return arguments.apply(&target, change, cluster.turn_token_hashing_on()).await;
        }
        let lifetimes = Lifetimes(cluster.settings().await?);
        let old = lifetimes.find(name).ok_or_else(|| missing(name))?;
        if old.setting.value != new.value {
            check_setting(&target, &lifetimes, old, &new)?;
        }
        let keys = api_keys::find(&target, &lifetimes, &new).await;
        let change = Change {
            name,
            old: old.setting.value.clone(),
            new: &new.value,
            effects: [effects::of_setting(&target, &lifetimes, &new), keys.effects].concat(),
            affected_users: keys.owners,
        };
        arguments.apply(&target, change, cluster.change_setting(old, &new.value)).await
    })
}

impl Arguments {
    /// Shows the change, asks, and runs `write`.
    async fn apply(
        &self,
        target: &Target,
        mut change: Change<'_>,
        write: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let show = |text: &str| output::line_beside(self.format, text);
        let (name, new) = (change.name, value::describe(change.new));
        let mut is_changed = false;
        if change.old == change.new {
            change.effects.clear();
            show(&format!("{name} is already {new} on {}.", target.name))?;
        } else {
            show(&format!("{name} on {}", target.name))?;
            show(&format!("  old: {}", value::describe(&change.old)))?;
            show(&format!("  new: {new}"))?;
            change.effects.iter().try_for_each(|effect| show(effect))?;
            is_changed =
                !self.dry_run && (self.yes || target.services.confirm("Change it?", "changed")?);
            if is_changed {
                write.await?;
            }
            show(if is_changed { "Changed." } else { "Nothing was changed." })?;
        }
        let mut report = json!(change);
        report["changed"] = is_changed.into();
        if self.format.is_json() { output::json(&report) } else { Ok(()) }
    }
}

/// Returns the feature's present value, if it may be given the new one.
async fn check_hashing(target: &Target, new: &Setting) -> Result<String> {
    let feature = target.cluster.token_hashing().await?.ok_or_else(|| missing(TOKEN_HASHING))?;
    let old = feature.is_on.to_string();
    if old == new.value {
        Ok(old)
    } else if feature.is_on {
        Err(Error::permanent(format!("{TOKEN_HASHING} cannot be turned off"))
            .hint("Rancher no longer has the secrets"))
    } else if feature.is_locked {
        Err(Error::permanent(format!("Rancher has locked {TOKEN_HASHING} to false"))
            .hint("see `status.lockedValue` of that object in features.management.cattle.io"))
    } else {
        Ok(old)
    }
}

/// Refuses what Rancher or its webhook would refuse, and a default above its maximum.
fn check_setting(
    target: &Target,
    lifetimes: &Lifetimes,
    old: &SettingObject,
    new: &Setting,
) -> Result<()> {
    let name = &new.id;
    if old.is_from_environment {
        let variable = format!("CATTLE_{}", name.to_uppercase().replace('-', "_"));
        return Err(Error::permanent(format!("Rancher's environment fixes {name}"))
            .hint(format!("change or remove the variable {variable} in Rancher's deployment")));
    }
    if name == SESSION_IDLE {
        check_idle_time(target, lifetimes, new)?;
    }
    let set = |other: &str| target.command("set", &[other, &as_argument(new.limit())]);
    for found in lifetimes.contradictions(Some(new)) {
        let first_step = if found.setting.id != *name {
            // Rancher accepts a session that is shorter than the idle time.
            if found.ceiling_name != *name || name == SESSION_TTL {
                continue;
            }
            format!("run `{}`", set(&found.setting.id))
        } else if RETENTION_SETTINGS.contains(&found.ceiling_name.as_str()) {
            format!("raise {} in Rancher", found.ceiling_name)
        } else {
            format!("run `{}`", set(&found.ceiling_name))
        };
        return Err(Error::permanent(found.describe("would be"))
            .hint(format!("choose another value, or first {first_step}")));
    }
    Ok(())
}

fn check_idle_time(target: &Target, lifetimes: &Lifetimes, new: &Setting) -> Result<()> {
    if new.limit().is_none() {
        return Err(Error::permanent(format!("Rancher does not accept 0 for {SESSION_IDLE}"))
            .hint(format!("for no idle timeout, give it the value of {SESSION_TTL}")));
    }
    if lifetimes.find(SESSION_TTL).is_some_and(|session| session.setting.value == "0") {
        let command = target.command("set", &[SESSION_TTL, &as_argument(new.limit())]);
        return Err(Error::permanent(format!(
            "Rancher accepts no idle time while {SESSION_TTL} is 0"
        ))
        .hint(format!("first limit sessions, such as with `{command}`")));
    }
    Ok(())
}

fn missing(name: &str) -> Error {
    Error::permanent(format!("this Rancher does not have {name}"))
        .hint("`kubecred settings` lists the settings that it has")
}
