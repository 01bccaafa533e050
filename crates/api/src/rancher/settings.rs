//! The server's token settings.

use std::time::Duration;

use futures_util::future::try_join_all;
use kubecred_protocol::Result;
use serde::{Deserialize, Serialize};

use super::client::RancherClient;

pub const SESSION_TTL: &str = "auth-user-session-ttl-minutes";
pub const SESSION_IDLE: &str = "auth-user-session-idle-ttl-minutes";
pub const KUBECONFIG_TTL: &str = "kubeconfig-default-token-ttl-minutes";
pub const MAX_TTL: &str = "auth-token-max-ttl-minutes";
pub const GENERATE_TOKEN: &str = "kubeconfig-generate-token";

/// Rancher's default. It is assumed if the setting cannot be read, so that a limit still applies.
const DEFAULT_SESSION_TTL: Duration = Duration::from_hours(16);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub id: String,
    pub value: String,
    #[serde(default)]
    pub default: String,
}

impl Setting {
    /// The value of a setting that is in minutes. `None` for 0, which means no limit.
    pub fn limit(&self) -> Option<Duration> {
        let minutes: u32 = self.value.trim().parse().ok().filter(|minutes| *minutes > 0)?;
        Some(Duration::from_mins(minutes.into()))
    }
}

/// The limits of a dashboard session. `None` means no limit.
pub struct SessionLimits {
    pub lifetime: Option<Duration>,
    pub idle: Option<Duration>,
}

impl RancherClient {
    /// The token settings that this version of Rancher has.
    pub async fn settings(&self) -> Result<Vec<Setting>> {
        let names = [KUBECONFIG_TTL, MAX_TTL, SESSION_TTL, SESSION_IDLE, GENERATE_TOKEN];
        let found = try_join_all(names.map(|name| self.setting(name))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    pub async fn session_limits(&self) -> Result<SessionLimits> {
        let (lifetime, idle) =
            tokio::try_join!(self.setting(SESSION_TTL), self.setting(SESSION_IDLE))?;
        let lifetime = match lifetime {
            Some(setting) if setting.value.trim() == "0" => None,
            setting => Some(setting.and_then(|it| it.limit()).unwrap_or(DEFAULT_SESSION_TTL)),
        };
        Ok(SessionLimits { lifetime, idle: idle.and_then(|setting| setting.limit()) })
    }

    /// The lifetime of kubeconfig tokens. Unlike [`MAX_TTL`], Rancher does not apply this to a
    /// token that a client creates.
    pub async fn kubeconfig_ttl(&self) -> Result<Option<Duration>> {
        Ok(self.setting(KUBECONFIG_TTL).await?.and_then(|setting| setting.limit()))
    }

    /// Whether Rancher puts a new token in each kubeconfig that it generates.
    pub(super) async fn embeds_tokens(&self) -> Result<bool> {
        Ok(self.setting(GENERATE_TOKEN).await?.is_none_or(|setting| setting.value != "false"))
    }

    async fn setting(&self, name: &str) -> Result<Option<Setting>> {
        self.find("/v3/settings", name).await
    }
}
