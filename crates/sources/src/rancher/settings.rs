//! The server's token settings.

use std::time::Duration;

use kubecred_protocol::Problem;
use serde::{Deserialize, Serialize};

use super::api::Api;

pub const SESSION_TTL: &str = "auth-user-session-ttl-minutes";
pub const SESSION_IDLE: &str = "auth-user-session-idle-ttl-minutes";
pub const KUBECONFIG_TTL: &str = "kubeconfig-default-token-ttl-minutes";
pub const MAX_TTL: &str = "auth-token-max-ttl-minutes";
pub const GENERATE_TOKEN: &str = "kubeconfig-generate-token";

/// Rancher's default, assumed when the setting cannot be read: a chain must have a limit.
const DEFAULT_SESSION: Duration = Duration::from_hours(16);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub id: String,
    pub value: String,
    #[serde(default)]
    pub default: String,
}

impl Setting {
    /// The limit that a setting in minutes makes. 0 makes none.
    pub fn limit(&self) -> Option<Duration> {
        let minutes: u32 = self.value.trim().parse().ok().filter(|minutes| *minutes > 0)?;
        Some(Duration::from_mins(minutes.into()))
    }
}

/// Where a dashboard session would stop.
pub struct SessionLimits {
    pub life: Option<Duration>,
    pub idle: Option<Duration>,
}

impl Api {
    /// Those of the five that this version of Rancher has.
    pub async fn settings(&self) -> Result<Vec<Setting>, Problem> {
        let mut found = Vec::new();
        for name in [KUBECONFIG_TTL, MAX_TTL, SESSION_TTL, SESSION_IDLE, GENERATE_TOKEN] {
            found.extend(self.setting(name).await?);
        }
        Ok(found)
    }

    pub async fn session_limits(&self) -> Result<SessionLimits, Problem> {
        let (life, idle) = tokio::try_join!(self.setting(SESSION_TTL), self.setting(SESSION_IDLE))?;
        let life = match life {
            Some(setting) if setting.value.trim() == "0" => None,
            setting => Some(setting.and_then(|it| it.limit()).unwrap_or(DEFAULT_SESSION)),
        };
        Ok(SessionLimits { life, idle: idle.and_then(|setting| setting.limit()) })
    }

    /// Rancher applies its maximum to a new token by itself, but not the kubeconfig limit.
    pub async fn lease_limit(&self) -> Result<Option<Duration>, Problem> {
        Ok(self.setting(KUBECONFIG_TTL).await?.and_then(|setting| setting.limit()))
    }

    pub async fn embeds_tokens(&self) -> Result<bool, Problem> {
        Ok(self.setting(GENERATE_TOKEN).await?.is_none_or(|setting| setting.value != "false"))
    }

    async fn setting(&self, name: &str) -> Result<Option<Setting>, Problem> {
        self.find("/v3/settings", name).await
    }
}
